package autotune

import (
	"bytes"
	"errors"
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
	Tolerance
	points []point
	// rerun runs the reference on other values.
	rerun func(arrays) (*slot, error)

	values            arrays
	reference, nudged *slot
	known             map[result]float64 // see tolerated
}

// noiseMargin is how many times further than a nudge of the inputs a candidate may move a result.
const noiseMargin = 4

// adopt takes a plan that has run on the values for the reference. doubt says how that differs from the evaluator, if it does.
func (s *standard) adopt(reference *slot, values arrays) (doubt string, err error) {
	s.reference, s.values, s.known = reference, values, map[result]float64{}
	if doubt, err = s.missedPoint(reference); doubt != "" {
		s.points = nil
	}
	return doubt, err
}

func (s *standard) check(candidate *slot) error {
	for name, expected := range s.reference.results {
		result, has := candidate.results[name]
		if !has {
			return fmt.Errorf("it does not compute %q", name.Name)
		}
		if bytes.Equal(expected.memory, result.memory) {
			continue
		}
		want, got := expected.values(), result.values()
		distance, at := furthest(want, got, false)
		if allowed, err := s.allows(name, distance); err != nil {
			return err
		} else if !allowed {
			return fmt.Errorf("element %d of %q is %g, but the schedule before gives %g", at, name.Name, got.At(at), want.At(at))
		}
	}
	miss, err := s.missedPoint(candidate)
	if miss != "" {
		return errors.New(miss)
	}
	return err
}

func (s *standard) missedPoint(candidate *slot) (miss string, err error) {
	for _, p := range s.points {
		result, has := candidate.results[p.Of]
		if !has {
			continue
		}
		got := result.values().At(p.At)
		if allowed, err := s.allows(p.Of, gap(got, p.Want)/2); err != nil {
			return "", err
		} else if !allowed {
			return fmt.Sprintf("element %d of %q is %g, but the evaluator gives %g", p.At, p.Of.Name, got, p.Want), nil
		}
	}
	return "", nil
}

// allows reports whether a result may be so far from the reference's. Another order of rounding rightly flips a relu
// here and there, and changes all of a gradient that cancels to zero. So before it refuses, it sees how far
// the result moves when the inputs are nudged by about a rounding error.
func (s *standard) allows(name result, distance float64) (_ bool, err error) {
	tolerated := s.tolerated(name)
	if distance <= tolerated {
		return true, nil
	}
	if s.nudged == nil {
		if s.nudged, err = s.rerun(nudged(s.reference.plan, s.values, s.Outputs/10)); err != nil {
			return false, err
		}
	}
	noise, _ := furthest(s.reference.results[name].values(), s.nudged.results[name].values(), true)
	return distance <= tolerated+noiseMargin*noise, nil
}

// tolerated returns the error that the Tolerance allows in a result.
func (s *standard) tolerated(name result) float64 {
	if known, has := s.known[name]; has {
		return known
	}
	want := s.reference.results[name].values()
	size, _ := furthest(want, array.Array{}, true)
	if s.known[name] = s.Outputs * size; name.Updated {
		change, _ := furthest(want, s.values[name.Name], true)
		s.known[name] = s.Updates*change + size*rounding(want.DType)
	}
	return s.known[name]
}

// rounding is the relative error of a few operations.
func rounding(dtype ir.DType) float64 {
	return map[ir.DType]float64{ir.F32: 0x1p-21, ir.F64: 0x1p-50}[dtype]
}

// nudged moves the plan's inputs by up to a share of their size. It spares scalars, and whole numbers, which may be labels.
func nudged(p *plan.Plan, values arrays, share float64) arrays {
	moved := maps.Clone(values)
	for _, b := range p.Buffers {
		if a := values[b.Name]; b.Space == plan.Input && a.Len() > 1 && !b.BF16 {
			a.Data = bytes.Clone(a.Data)
			switch moved[b.Name] = a; a.DType {
			case ir.F32:
				nudge(array.View[float32](a), share)
			case ir.F64:
				nudge(array.View[float64](a), share)
			}
		}
	}
	return moved
}

func nudge[T float32 | float64](values []T, share float64) {
	random := rand.NewPCG(1, 1)
	for n, x := range values {
		if x != T(int64(x)) {
			values[n] += x * T(share*0x1p-63*float64(int64(random.Uint64())))
		}
	}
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
	switch {
	case a.DType == ir.F32:
		return furthestOf(array.View[float32](a), array.View[float32](b), finite)
	case b.Data == nil:
		return furthestOf(a.Floats(), nil, finite)
	}
	return furthestOf(a.Floats(), b.Floats(), finite)
}

func furthestOf[T float32 | float64](a, b []T, finite bool) (distance float64, at int) {
	for n, x := range a {
		var y T
		if n < len(b) {
			y = b[n]
		}
		if math.Abs(float64(x-y)) <= distance {
			continue
		}
		if d := gap(float64(x), float64(y)); d > distance && (!finite || !math.IsInf(d, 0)) {
			distance, at = d, n
		}
	}
	return distance, at
}
