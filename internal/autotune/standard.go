package autotune

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// standard is what a candidate's results must match: all of the reference plan's, and the evaluator's points.
type standard struct {
	Tolerance Tolerance
	Points    []point

	want    map[result]array.Array
	allowed map[result]float64
}

// noiseMargin is how many times further than a nudge of the inputs a candidate may move a result.
const noiseMargin = 4

// calibrate keeps the reference's results. Another order of rounding rightly flips a relu here and there, and
// changes all of a gradient that cancels to zero. So it also sees how far each result moves when the inputs
// are nudged by about a rounding error. doubt says how the reference differs from the evaluator, if it does.
func (s *standard) calibrate(reference *slot) (doubt string, err error) {
	data := reference.data
	if err := reference.step(data.checked); err != nil {
		return "", err
	}
	s.want, s.allowed = map[result]array.Array{}, map[result]float64{}
	for name, a := range data.written {
		a.Data = bytes.Clone(a.Data)
		s.want[name] = a
	}
	if err := reference.step(nudged(reference.plan, data.checked, s.Tolerance.Outputs/10)); err != nil {
		return "", err
	}
	for name, want := range s.want {
		size, _ := furthest(want, array.Array{}, true)
		noise, _ := furthest(want, data.written[name], true)
		if s.allowed[name] = s.Tolerance.Outputs*size + noiseMargin*noise; name.Updated {
			change, _ := furthest(want, data.checked[name.Name], true)
			s.allowed[name] = s.Tolerance.Updates*change + noiseMargin*noise + size*rounding(want.DType)
		}
	}
	if err := s.checkPoints(s.want); err != nil {
		s.Points, doubt = nil, err.Error()
	}
	return doubt, nil
}

// rounding is the relative error of a few operations.
func rounding(dtype ir.DType) float64 {
	return map[ir.DType]float64{ir.F32: 0x1p-21, ir.F64: 0x1p-50}[dtype]
}

// nudged moves the plan's inputs by up to a share of their size. It spares scalars, and whole numbers, which may be labels.
func nudged(p *plan.Plan, values arrays, share float64) arrays {
	random, moved := rand.New(rand.NewPCG(1, 1)), maps.Clone(values)
	for _, b := range p.Buffers {
		if a := values[b.Name]; b.Space == plan.Input && a.Len() > 1 {
			a.Data = bytes.Clone(a.Data)
			for n := range a.Len() {
				if x := a.At(n); x != math.Trunc(x) {
					a.Set(n, x*(1+share*(2*random.Float64()-1)))
				}
			}
			moved[b.Name] = a
		}
	}
	return moved
}

func (s *standard) check(candidate *slot) error {
	if err := candidate.step(candidate.data.checked); err != nil {
		return err
	}
	for name, want := range s.want {
		got := candidate.data.written[name]
		if distance, at := furthest(want, got, false); distance > s.allowed[name] {
			return fmt.Errorf("element %d of %q is %g, but the default schedule gives %g", at, name.Name, got.At(at), want.At(at))
		}
	}
	return s.checkPoints(candidate.data.written)
}

func (s *standard) checkPoints(results map[result]array.Array) error {
	for _, p := range s.Points {
		if a, has := results[p.Of]; has && gap(a.At(p.At), p.Want) > 2*s.allowed[p.Of] {
			return fmt.Errorf("element %d of %q is %g, but the evaluator gives %g", p.At, p.Of.Name, a.At(p.At), p.Want)
		}
	}
	return nil
}

// gap is infinite if only one of two numbers is NaN.
func gap(a, b float64) float64 {
	switch d := math.Abs(a - b); {
	case !math.IsNaN(d):
		return d
	case a == b || math.IsNaN(a) && math.IsNaN(b):
		return 0
	}
	return math.Inf(1)
}

// furthest returns the largest gap between two arrays, or the largest finite one, and where it is. With no data, b is zeros.
func furthest(a, b array.Array, finite bool) (distance float64, at int) {
	first, second := reader(a), reader(b)
	for n := range a.Len() {
		if d := gap(first(n), second(n)); d > distance && (!finite || !math.IsInf(d, 0)) {
			distance, at = d, n
		}
	}
	return distance, at
}

// reader is a.At, but quicker for the type that large models have.
func reader(a array.Array) func(int) float64 {
	switch {
	case a.Data == nil:
		return func(int) float64 { return 0 }
	case a.DType == ir.F32:
		values := array.View[float32](a)
		return func(n int) float64 { return float64(values[n]) }
	}
	return a.At
}
