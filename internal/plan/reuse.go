package plan

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"slices"
)

// This file lets plans that have the same parameters pack them once.
//
// A Derived buffer is known by how the setup computes it. If one plan has
//
//	p = pack(w)    q = transpose(v)
//
// and a later one has
//
//	t = cast(v)    r = pack(t)    s = pack(w)
//
// with the same kernel for the packing of w, then s is p. The later plan reads p's memory, and runs only its first two launches.

// Digest identifies the content of a Derived buffer, among plans whose parameters have the same values.
type Digest [sha256.Size]byte

// Adopter is an Executable that can read the Derived buffers of others, in place of filling its own.
type Adopter interface {
	// Adopt comes before the only Setup. The others must have been set up, once, with the same values of the
	// parameters, and may be closed at any time. It returns the plan as Remainder leaves it.
	Adopt(others []Adopter) *Plan
	// Closed reports whether it has nothing more to lend.
	Closed() bool
}

// SetupSteps yields each launch of the setup, or each loop of them, that is not Done.
func (p *Plan) SetupSteps() iter.Seq[Range] {
	return func(yield func(Range) bool) {
		for next := 0; next < p.Setup; {
			step := p.LoopOf(next).Range
			if !p.Launches[next].Done && !yield(step) {
				return
			}
			next = step.End
		}
	}
}

// Digests returns those of the Derived buffers.
func (p *Plan) Digests() map[int]Digest {
	digests := map[int]Digest{}
	for step := range p.SetupSteps() {
		loop, sum := p.LoopOf(step.First), sha256.New()
		var met, written []int // The position in met names a buffer, whatever its index in this plan.
		for _, launch := range p.Launches[step.First:step.End] {
			k := &p.Kernels[launch.Kernel]
			_, _ = fmt.Fprintln(sum, k.Symbol, k.Source, k.Tasks, loop.Count, loop.Reverse)
			for _, arg := range launch.Args {
				if !slices.Contains(met, arg) {
					met = append(met, arg)
				}
				b := &p.Buffers[arg]
				_, _ = fmt.Fprintln(sum, slices.Index(met, arg), b.Bytes, digests[arg], len(b.Data))
				if _, _ = sum.Write(b.Data); b.Space == Param {
					_, _ = fmt.Fprintf(sum, "%q %v %v\n", b.Name, b.DType, b.Shape)
				}
			}
			written = append(written, launch.Args[:launch.Writes]...)
		}
		for _, buffer := range written {
			digests[buffer] = sha256.Sum256(fmt.Append(sum.Sum(nil), slices.Index(met, buffer)))
		}
	}
	maps.DeleteFunc(digests, func(buffer int, _ Digest) bool { return p.Buffers[buffer].Space != Derived })
	return digests
}

// Remainder returns a copy of p for when the Derived buffers in held are at hand: they take no room in it, and the
// launches that served only them are Done. It deletes from held those that a launch which must still run would write.
func Remainder[T any](p *Plan, held map[int]T) *Plan {
	if len(held) == 0 {
		return p
	}
	rest := *p
	for before := -1; before != len(held); {
		before, rest.Launches = len(held), pending(p, held)
	}
	rest.Buffers, rest.DerivedBytes = slices.Clone(p.Buffers), 0
	for i := range rest.Buffers {
		if b := &rest.Buffers[i]; b.Space == Derived {
			if _, atHand := held[i]; atHand {
				b.Bytes = 0
			}
			b.Offset, rest.DerivedBytes = rest.DerivedBytes, rest.DerivedBytes+(b.Bytes+Align-1)/Align*Align
		}
	}
	return &rest
}

// pending goes backwards through the setup, and marks the steps whose results no one needs.
func pending[T any](p *Plan, held map[int]T) []Launch {
	launches, read := slices.Clone(p.Launches), map[int]bool{}
	needed := func(buffer int) bool {
		_, atHand := held[buffer]
		return !atHand && (read[buffer] || p.Buffers[buffer].Space < Arena)
	}
	for _, step := range slices.Backward(slices.Collect(p.SetupSteps())) {
		group := launches[step.First:step.End]
		runs := slices.ContainsFunc(group, func(l Launch) bool { return slices.ContainsFunc(l.Args[:l.Writes], needed) })
		for i, launch := range group {
			if !runs {
				group[i] = Launch{Kernel: launch.Kernel, Done: true}
			}
			for n, arg := range group[i].Args {
				if read[arg] = true; n < launch.Writes {
					delete(held, arg)
				}
			}
		}
	}
	return launches
}
