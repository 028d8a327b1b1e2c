package neuron

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// gradientAdd is one place in a backward method that adds to a gradient.
type gradientAdd struct {
	tensor *ir.Tensor
	over   []*ir.Var
	target []ir.Index
	value  *ir.Expr
}

// values returns every expression that the add depends on.
func (add gradientAdd) values() []*ir.Expr {
	values := []*ir.Expr{add.value}
	for _, i := range add.target {
		values = append(values, ir.Value(i))
	}
	return values
}

// AddGradient adds to the gradient of an element of a window, in a backward method.
// An add outside the window, or to integers, is dropped.
func (t *Trace) AddGradient(w *Window, at []ir.Index, value *ir.Expr) {
	source, inside := w.locate(at)
	value = ir.Select(t.path.And(inside), value.Cast(w.tensor.DType()), ir.Const(w.tensor.DType(), 0))
	if w.tensor.DType().IsFloat() && !value.Is(0) && !w.tensor.Inside(w.fold(source)).Is(0) {
		t.adds = append(t.adds, gradientAdd{w.tensor, slices.Concat(t.vars, t.loops), w.fold(source), value})
	}
}

// Backward is a hand-written gradient. From the neuron's value and its gradient, it calls AddGradient on the given trace.
type Backward func(t *Trace, value, grad *ir.Expr) error

// SetBackward replaces the derived gradient of the tensor that Store defined.
// It runs backward at once to find its mistakes, and again for each training program.
func (t *Trace) SetBackward(out *ir.Tensor, backward Backward) error {
	trial := t.fork()
	unknownGrad := ir.NewShaped(ir.Computed, "grad", out.DType(), out.Lengths())
	if err := backward(trial, t.Own(out), t.Own(unknownGrad)); err != nil {
		return err
	}
	var inputs []*ir.Tensor
	for _, add := range trial.adds {
		if !slices.Contains(inputs, add.tensor) {
			inputs = append(inputs, add.tensor)
		}
	}
	t.builder.SetGradient(out, ir.Gradient{Inputs: inputs, Build: func(b *ir.Builder, grad *ir.Tensor) []*ir.Tensor {
		run := t.fork()
		_ = backward(run, t.Own(out), t.Own(grad)) // it passed the trial
		gradients := make([]*ir.Tensor, len(inputs))
		for n, input := range inputs {
			gradients[n] = run.gradientOf(b, input)
		}
		return gradients
	}})
	return nil
}

// gradientOf adds a Scatter for each add to the tensor's gradient, and returns their sum.
func (t *Trace) gradientOf(b *ir.Builder, tensor *ir.Tensor) *ir.Tensor {
	name := tensor.Name() + ".grad"
	var parts []*ir.Tensor
	for _, add := range t.adds {
		if add.tensor == tensor {
			out := ir.NewShaped(ir.Computed, name, tensor.DType(), tensor.Lengths())
			t.drafts[out] = draft{stage: &ir.Stage{Kind: ir.Scatter, Reducer: ir.Sum, Out: out, Over: add.over, Target: add.target, Body: add.value}}
			t.emit(b, out)
			parts = append(parts, out)
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return b.Map(name, tensor.Lengths(), func(i []ir.Index) *ir.Expr {
		sum := ir.Const(tensor.DType(), 0)
		for _, part := range parts {
			sum = sum.Add(part.At(i...))
		}
		return sum
	})
}
