package kernel

import "github.com/latte/latte/internal/ir"

// CountSteps puts before each loop that has a limit a kernel that works the limit out, for the device to read.
//
//	loop t<n/2: ...    =>    steps = max(n/2, 0)
//	                         loop t<steps: ...
func (u *Unit) CountSteps() {
	u.Steps = map[*ir.Loop]*ir.Tensor{}
	u.Rebuild(func(k *Kernel) []*Kernel {
		if k.Loop == nil || !k.Loop.Step.IsLimited() || u.Steps[k.Loop] != nil {
			return []*Kernel{k}
		}
		steps := ir.NewTensor(ir.Computed, "steps", ir.I64)
		u.Steps[k.Loop] = steps
		return []*Kernel{{Stores: []Store{{steps, nil, ir.Value(k.Loop.Step.Size().Max(ir.Index{}))}}, Phase: k.Phase, Layers: k.Layers}, k}
	})
}
