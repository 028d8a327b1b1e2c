package tune

import (
	"iter"
	"maps"
	"slices"
)

// A Driver yields the configurations to try. It may ask at any time for the best so far.
// The search passes over those that it has tried, or that are outside the space.
type Driver func(s Space, best func() Config) iter.Seq[Config]

// Constant tries the given configurations and no others.
func Constant(configs ...Config) Driver {
	return func(Space, func() Config) iter.Seq[Config] { return slices.Values(configs) }
}

// Exhaustive tries the whole space, in order.
func Exhaustive(s Space, _ func() Config) iter.Seq[Config] { return s.All() }

// Guided climbs from the best configuration. It changes one parameter at a time while that helps, and then
// two at a time, which gets past constraints and parameters that pay only together. It ends when neither helps.
func Guided(s Space, best func() Config) iter.Seq[Config] {
	return func(yield func(Config) bool) {
		for changes := 1; changes <= 2; changes++ {
			from := best()
			for c := range neighbours(from, s.parameters, changes) {
				if !yield(c) {
					return
				}
				if !maps.Equal(best(), from) {
					changes = 0
					break
				}
			}
		}
	}
}

// neighbours yields the configurations that differ from c in so many of the parameters.
func neighbours(c Config, parameters []Parameter, changes int) iter.Seq[Config] {
	return func(yield func(Config) bool) {
		if changes == 0 {
			yield(c)
			return
		}
		for n, p := range parameters {
			for _, value := range p.values {
				if value == c[p.name] {
					continue
				}
				changed := maps.Clone(c)
				changed[p.name] = value
				for neighbour := range neighbours(changed, parameters[n+1:], changes-1) {
					if !yield(neighbour) {
						return
					}
				}
			}
		}
	}
}
