package tune

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// Parameter is one dimension of a [Space]. Its first value is the default.
type Parameter struct {
	name   string
	values []any
}

func parameter[T any](name string, values []T) Parameter {
	p := Parameter{name: name}
	for _, v := range values {
		p.values = append(p.values, v)
	}
	return p
}

// Int returns a parameter that takes one of the values.
func Int(name string, values ...int) Parameter { return parameter(name, values) }

// Bool returns a parameter that is on or off.
func Bool(name string, initial bool) Parameter { return parameter(name, []bool{initial, !initial}) }

// Enum returns a parameter that takes one of the words.
func Enum(name string, words ...string) Parameter { return parameter(name, words) }

// Config gives each parameter of a space an int, a bool or a string, by its name. It can serve as a jit.Holes.
type Config = map[string]any

// Space is every combination of some parameters' values that meets its constraints.
type Space struct {
	parameters  []Parameter
	constraints []func(Config) bool
}

// NewSpace returns the space of the parameters, with no constraint.
func NewSpace(parameters ...Parameter) Space { return Space{parameters: slices.Clone(parameters)} }

// Where returns the part of s that allows accepts.
func (s Space) Where(allows func(Config) bool) Space {
	s.constraints = append(slices.Clip(s.constraints), allows)
	return s
}

// Contains reports whether c gives each parameter one of its values, and meets the constraints.
func (s Space) Contains(c Config) bool {
	return len(c) == len(s.parameters) &&
		!slices.ContainsFunc(s.parameters, func(p Parameter) bool { return !slices.Contains(p.values, c[p.name]) }) &&
		!slices.ContainsFunc(s.constraints, func(allows func(Config) bool) bool { return !allows(c) })
}

// All yields each configuration, with the last parameter changing fastest. The first is the space's default.
func (s Space) All() iter.Seq[Config] {
	return func(yield func(Config) bool) {
		if s.check() != nil {
			return
		}
		for digits, more := make([]int, len(s.parameters)), true; more; more = s.advance(digits) {
			c := Config{}
			for n, p := range s.parameters {
				c[p.name] = p.values[digits[n]]
			}
			if s.Contains(c) && !yield(c) {
				return
			}
		}
	}
}

func (s Space) advance(digits []int) bool {
	for n := len(digits) - 1; n >= 0; n-- {
		if digits[n] = (digits[n] + 1) % len(s.parameters[n].values); digits[n] > 0 {
			return true
		}
	}
	return false
}

func (s Space) check() error {
	for n, p := range s.parameters {
		if len(p.values) == 0 {
			return fmt.Errorf("parameter %q has no values", p.name)
		}
		if slices.ContainsFunc(s.parameters[:n], func(other Parameter) bool { return other.name == p.name }) {
			return fmt.Errorf("two parameters are named %q", p.name)
		}
	}
	return nil
}

func (s Space) initial() (Config, error) {
	for c := range s.All() {
		return c, nil
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	return nil, errors.New("no configuration meets the constraints")
}

// text writes c as its records hold it.
func (s Space) text(c Config) string {
	words := make([]string, len(s.parameters))
	for n, p := range s.parameters {
		words[n] = p.word(c[p.name])
	}
	return strings.Join(words, "")
}

func (p Parameter) word(value any) string { return fmt.Sprintf("%s=%#v;", p.name, value) }

// parse undoes text, for a configuration that is still in the space.
func (s Space) parse(text string) (Config, bool) {
	c := Config{}
	for _, p := range s.parameters {
		n := slices.IndexFunc(p.values, func(v any) bool { return strings.HasPrefix(text, p.word(v)) })
		if n < 0 {
			return nil, false
		}
		c[p.name], text = p.values[n], text[len(p.word(p.values[n])):]
	}
	return c, text == "" && s.Contains(c)
}
