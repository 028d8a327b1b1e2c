package kernel

import (
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Verify reports the first way in which the unit is not well formed.
func (u *Unit) Verify() error {
	v := verifier{Unit: u, stored: map[*ir.Tensor]*Kernel{}, closed: map[*ir.Loop]bool{}}
	for _, setup := range []bool{true, false} {
		previous := &Kernel{}
		for n, k := range u.Kernels {
			if u.IsSetup(k) != setup {
				continue
			}
			if err := v.launch(n, previous); err != nil {
				return fmt.Errorf("layers %q: %w, in\n%s", k.Layers, err, k)
			}
			previous = k
		}
	}
	for t := range u.plain {
		if v.stored[t] == nil && t.Len() > 0 {
			return fmt.Errorf("no kernel stores the output %q", t.Name())
		}
	}
	return nil
}

type verifier struct {
	*Unit
	stored map[*ir.Tensor]*Kernel
	closed map[*ir.Loop]bool
}

// launch checks the n'th kernel, which runs after the previous one.
func (v *verifier) launch(n int, previous *Kernel) error {
	k := v.Kernels[n]
	if k.Loop != previous.Loop {
		v.closed[previous.Loop] = previous.Loop != nil
		if v.closed[k.Loop] {
			return errors.New("its loop's kernels are not consecutive")
		}
		v.noteCarried(v.Kernels[n:])
	}
	if k.Loop == nil {
		v.noteCarried(k.parts()) // one launch may stand for a whole loop
	}
	if k.Phase < previous.Phase && !v.IsSetup(k) {
		return errors.New("its phase is before the previous kernel's")
	}
	for _, part := range k.parts() {
		if err := errors.Join(part.verifyForm(), part.verifyScope(), v.accesses(part)); err != nil {
			return err
		}
		for _, s := range part.Stores {
			v.stored[s.Tensor] = k
		}
	}
	return nil
}

// noteCarried counts as stored what the recurrent loop that starts the kernels leaves for its next step.
func (v *verifier) noteCarried(kernels []*Kernel) {
	loop := kernels[0].Loop
	for _, k := range kernels {
		if loop == nil || v.Parallel[loop] || k.Loop != loop {
			return
		}
		for _, s := range k.Stores {
			if len(s.At) > 0 && s.At[0].Equal(loop.Step.Index()) {
				v.stored[s.Tensor] = k
			}
		}
	}
}

func (k *Kernel) verifyForm() error {
	switch {
	case len(k.Stores) == 0:
		return errors.New("it stores nothing")
	case k.Kind == ir.Streamed:
		if len(k.Stream.Inner) == 0 || len(k.Reductions) == 0 || slices.ContainsFunc(k.Reductions, k.IsRescaled) && k.Reductions[0].Reducer != ir.Max {
			return errors.New("it streams no scores, or rescales by no maximum")
		}
		return nil
	case k.Kind == ir.Sweep:
		return k.verifySweep()
	case (k.Kind == ir.Reduce) != (len(k.Reductions) > 0), k.Kind == ir.Map && len(k.Over) > 0:
		return errors.New("its reductions do not suit its kind")
	case k.Kind.IsOrdered() && len(k.Stores) != 1, (k.Kind == ir.Scan || k.Kind == ir.Sort) && len(k.Over) != 1:
		return errors.New("it is ordered, but has several stores or lines")
	}
	for _, r := range k.Reductions {
		if r.Body.Contains(k.IsResult) {
			return errors.New("a reduction reads the result of one")
		}
	}
	for _, s := range k.Stores {
		if k.Kind != ir.Sort && s.Value.DType() != s.Tensor.DType() {
			return fmt.Errorf("a %s value is stored in %q, of %s", s.Value.DType(), s.Tensor.Name(), s.Tensor.DType())
		}
	}
	return nil
}

func (k *Kernel) verifyScope() error {
	inner, outer := k.Vars(), slices.Clone(k.Axes)
	for n, variable := range inner {
		if slices.Contains(inner[:n], variable) {
			return fmt.Errorf("it runs over %s twice", k.NameOf(variable))
		}
	}
	if k.Loop != nil {
		inner, outer = append(inner, k.Loop.Step), append(outer, k.Loop.Step)
	}
	if k.Kind.IsOrdered() && k.Stream == nil {
		outer = inner
	}
	var unbound []*ir.Var
	for _, r := range k.Reductions {
		unbound = append(unbound, Without(slices.Concat(r.Body.Vars(), r.Position.Vars()), inner...)...)
	}
	stores := k.Stores
	if s := k.Crossed(); s != nil {
		stores, unbound = stores[:len(stores)-1], append(unbound, Without(s.Value.Mul(s.Tensor.At(s.At...)).Vars(), inner...)...)
	}
	for _, s := range stores {
		unbound = append(unbound, Without(s.Value.Vars(), outer...)...)
		for _, i := range s.At {
			unbound = append(unbound, Without(i.Vars(), outer...)...)
		}
		if slices.ContainsFunc(k.points(), func(v *ir.Var) bool {
			return v.Extent() > 1 && !s.Access().Uses(v) && (k.Stream == nil || v != k.Stream.Column)
		}) {
			return fmt.Errorf("several of its points store one element of %q", s.Tensor.Name())
		}
	}
	if len(unbound) > 0 {
		return fmt.Errorf("variable %s has no loop where it is used", unbound[0].Name())
	}
	return nil
}

func (v *verifier) accesses(k *Kernel) error {
	for _, size := range k.Sizes() {
		if t := size.Tensor(); v.IsSetup(k) || t.Role() == ir.Computed && v.stored[t] == nil {
			return fmt.Errorf("it runs before the size %s is known", size.Name())
		}
	}
	for n, a := range k.Accesses() {
		t, isRead := a.Tensor, n >= len(k.Stores)
		switch writer := v.stored[v.Memory(t)]; {
		case len(a.At) != t.Rank():
			return fmt.Errorf("%q has %d subscripts for shape %v", t.Name(), len(a.At), t.Shape())
		case !v.Layout(t).separates(t, v.overlaid[t]):
			return fmt.Errorf("elements of %q overlap or lie outside its memory", t.Name())
		case !isRead && (t.Role() == ir.Input || t.Role() == ir.Constant):
			return fmt.Errorf("it stores to %q, which is read-only", t.Name())
		case isRead && t.Role() == ir.Computed && writer == nil:
			return fmt.Errorf("no earlier kernel stores %q", t.Name())
		case isRead && v.IsSetup(k) && !v.IsConstant(t):
			return fmt.Errorf("it runs once, but reads %q, which varies", t.Name())
		case v.Local[t] && (!v.Parallel[k.Loop] || writer != nil && writer.Loop != k.Loop):
			return fmt.Errorf("%q is used outside its pipeline", t.Name())
		}
	}
	return nil
}

// separates reports whether the layout gives each element of t a place of its own, within its size. If it is overlaid, only one step counts.
func (l Layout) separates(t *ir.Tensor, overlaid bool) bool {
	if t.Len() == 0 {
		return true
	}
	axes, end := Innermost(t, -1), max(l.Block, 1)
	if overlaid {
		axes = axes[1:]
	}
	slices.SortFunc(axes, func(a, b int) int { return l.Strides[a] - l.Strides[b] })
	for _, d := range axes {
		size := t.Dim(d)
		if l.Block > 1 && d == l.Blocked {
			size = CeilDiv(size, l.Block)
		}
		if size > 1 && l.Strides[d] < end {
			return false
		}
		end += (size - 1) * l.Strides[d]
	}
	return end <= l.Size
}
