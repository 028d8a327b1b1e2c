package ensemble

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// takes checks that a layer has a source for each role, and that each has a batch axis.
func takes(in []*ir.Tensor, roles ...string) error {
	if len(in) != len(roles) {
		return fmt.Errorf("it takes from: [%s], but is given %d", strings.Join(roles, ", "), len(in))
	}
	return batched(in)
}

func batched(in []*ir.Tensor) error {
	if slices.ContainsFunc(in, func(x *ir.Tensor) bool { return x.Rank() == 0 }) {
		return errors.New("it reads a single number, such as a loss, where it needs a batch of items")
	}
	return nil
}

// sole returns the only source of a layer as floats. Its items must have at least the given axes.
func sole(s *Scope, in []*ir.Tensor, axes ...string) (*ir.Tensor, error) {
	if err := takes(in, "one source"); err != nil {
		return nil, err
	}
	if len(item(in[0])) < len(axes) {
		return nil, misshapen(in[0], axes...)
	}
	return ops.Floating(s.builder, in[0]), nil
}

func misshapen(x *ir.Tensor, axes ...string) error {
	return fmt.Errorf("it needs items of shape [%s], but they have shape %v", strings.Join(axes, ", "), item(x))
}

// item returns the shape of one item of a batch.
func item(x *ir.Tensor) ir.Shape { return x.Lengths()[1:] }

// itemAxis returns the axis of x that an axis of its items is.
func itemAxis(x *ir.Tensor, axis int) (int, error) {
	counted, err := ops.Axis(axis, x.Rank()-1)
	if err != nil {
		return 0, fmt.Errorf("items of shape %v have no axis %d", item(x), axis)
	}
	return counted + 1, nil
}

// flatten makes each item a vector.
func flatten(s *Scope, x *ir.Tensor) (*ir.Tensor, error) {
	return ops.Reshape(s.builder, x, ir.Shape{x.Length(0), item(x).Len()})
}

// checkIndices demands that x holds integers from 0 up to count.
func checkIndices(s *Scope, x *ir.Tensor, count int, what string) error {
	if x.DType().IsFloat() {
		return fmt.Errorf("each %s must be an integer, but %q is %s: give the input dtype: int64", what, x.Name(), x.DType())
	}
	s.Check(x, 0, count-1, what)
	return nil
}

// soleAlong is sole, and itemAxis of its result.
func soleAlong(s *Scope, in []*ir.Tensor, axis int) (*ir.Tensor, int, error) {
	x, err := sole(s, in)
	if err != nil {
		return nil, 0, err
	}
	axis, err = itemAxis(x, axis)
	return x, axis, err
}
