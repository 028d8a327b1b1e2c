package kernel

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Unit is a program as kernels, with the layouts of its tensors.
type Unit struct {
	Kernels []*Kernel
	// Parallel holds the loops whose steps are independent, and Local the tensors that live for one such step.
	Parallel map[*ir.Loop]bool
	Local    map[*ir.Tensor]bool
	// Bases holds the state whose memory each result of an ir.Append has.
	Bases map[*ir.Tensor]*ir.Tensor
	// Steps holds, for the loops that CountSteps has seen to, the scalar with their number of steps.
	Steps map[*ir.Loop]*ir.Tensor

	layouts   map[*ir.Tensor]Layout
	encodings map[*ir.Tensor]Encoding
	plain     map[*ir.Tensor]bool // the program's outputs
	constant  func(*ir.Tensor) bool
	derived   map[*ir.Tensor]bool       // constants that a back end made
	overlaid  map[*ir.Tensor]bool       // see OverlaySteps
	viewed    map[*ir.Tensor]*ir.Tensor // see Memory
	pipelined map[*ir.Tensor]*ir.Loop   // the parallel loop that stores each a block at a time
}

func newUnit(constant func(*ir.Tensor) bool) *Unit {
	return &Unit{
		Parallel: map[*ir.Loop]bool{}, Local: map[*ir.Tensor]bool{}, Bases: map[*ir.Tensor]*ir.Tensor{}, layouts: map[*ir.Tensor]Layout{}, constant: constant,
		encodings: map[*ir.Tensor]Encoding{}, plain: map[*ir.Tensor]bool{}, derived: map[*ir.Tensor]bool{}, pipelined: map[*ir.Tensor]*ir.Loop{},
		viewed: map[*ir.Tensor]*ir.Tensor{}, overlaid: map[*ir.Tensor]bool{},
	}
}

// Layout returns the layout of t, which is row-major until SetLayout.
func (u *Unit) Layout(t *ir.Tensor) Layout {
	if l, ok := u.layouts[t]; ok {
		return l
	}
	l := Arrange(t, Arrangement{Order: Innermost(t, -1)})
	if t.IsLimited() && (t.Role() == ir.Input || u.plain[t]) && !t.Lengths()[1:].IsFixed() {
		l.Dense = t.Lengths()
	}
	return l
}

// IsFree reports whether t may have any layout. Inputs, outputs, parameters and constants are row-major.
func (u *Unit) IsFree(t *ir.Tensor) bool { return t.Role() == ir.Computed && !u.plain[t] }

// SetLayout arranges t, if it is free.
func (u *Unit) SetLayout(t *ir.Tensor, a Arrangement) {
	if u.IsFree(t) {
		u.layouts[t] = Arrange(t, a)
	}
}

// Overread gives the memory of t, which is free, room for a kernel to load so many of its elements beyond the last.
func (u *Unit) Overread(t *ir.Tensor, elements int) {
	memory := u.Memory(t)
	l := u.Layout(memory)
	l.Size += elements * t.DType().Size() / memory.DType().Size()
	u.layouts[memory] = l
}

// Address returns the position in memory of an access.
func (u *Unit) Address(a Access) ir.Index { return u.Layout(a.Tensor).Address(a.At) }

// IsConstant reports whether t has the same value in every run.
func (u *Unit) IsConstant(t *ir.Tensor) bool { return u.derived[t] || u.constant(t) }

// ReadsConstants reports whether e reads nothing but constants, and needs no size.
func (u *Unit) ReadsConstants(e *ir.Expr) bool {
	return len(e.Sizes()) == 0 && !e.Contains(func(node *ir.Expr) bool { return node.Op() == ir.OpRead && !u.IsConstant(node.Tensor()) })
}

// IsSetup reports whether k needs to run only once.
func (u *Unit) IsSetup(k *Kernel) bool {
	return !slices.ContainsFunc(k.Stores, func(s Store) bool { return !u.IsConstant(s.Tensor) })
}

// Rebuild offers each kernel to replace, which returns the kernels that stand
// in for it. Those that have left their loop are moved in front of it.
func (u *Unit) Rebuild(replace func(*Kernel) []*Kernel) {
	var kernels []*Kernel
	var loop *ir.Loop
	start := 0
	for _, old := range u.Kernels {
		if old.Loop != loop {
			loop, start = old.Loop, len(kernels)
		}
		for _, k := range replace(old) {
			if k.Loop == loop {
				kernels = append(kernels, k)
			} else {
				kernels, start = slices.Insert(kernels, start, k), start+1
			}
		}
	}
	u.Kernels = kernels
}

// Readers counts the distinct reads of each tensor.
func (u *Unit) Readers() map[*ir.Tensor]int {
	readers := map[*ir.Tensor]int{}
	for _, k := range u.Kernels {
		for _, read := range k.Reads() {
			readers[u.Memory(read.Tensor())]++
		}
	}
	return readers
}

// Each returns a pass that rebuilds the kernels whose schedules are of one type.
func Each[S fmt.Stringer](u *Unit, replace func(S) []*Kernel) func() {
	return func() {
		u.Rebuild(func(k *Kernel) []*Kernel {
			if s, ok := k.Schedule.(S); ok {
				return replace(s)
			}
			return []*Kernel{k}
		})
	}
}

// EachUnscheduled returns a pass that rebuilds the kernels that have no schedule yet.
func (u *Unit) EachUnscheduled(replace func(*Kernel) []*Kernel) func() {
	return func() {
		u.Rebuild(func(k *Kernel) []*Kernel {
			if k.Schedule == nil {
				return replace(k)
			}
			return []*Kernel{k}
		})
	}
}
