package compiler

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

type assembler struct {
	plan    *plan.Plan
	unit    *kernel.Unit
	buffers map[*ir.Tensor]int
	named   map[bufferName]int
	kernels map[string]int // by source
}

type bufferName struct {
	space plan.Space
	name  string
}

// assemble lists the unit's kernels and buffers as a plan, with the setup first.
func assemble(p *ir.Program, u *kernel.Unit, code []plan.Kernel) (*plan.Plan, error) {
	a := &assembler{plan: &plan.Plan{}, unit: u, buffers: map[*ir.Tensor]int{}, named: map[bufferName]int{}, kernels: map[string]int{}}
	for _, output := range p.Outputs {
		if err := a.declare(output.Tensor, output.Name, plan.Output); err != nil {
			return nil, err
		}
	}
	for _, n := range setupOrder(u) {
		if err := a.launch(u.Kernels[n], code[n], true); err != nil {
			return nil, err
		}
	}
	a.plan.Setup = len(a.plan.Launches)
	var previous *ir.Loop
	for n, k := range u.Kernels {
		if u.IsSetup(k) {
			continue
		}
		a.mark(k, previous)
		if err := a.launch(k, code[n], false); err != nil {
			return nil, err
		}
		previous = k.Loop
	}
	planMemory(a.plan)
	return a.plan, nil
}

// setupOrder numbers the setup's kernels so that each follows the last one that it needs. One layer's
// weights are then rounded and packed before the next's are begun, and their temporaries can share memory.
func setupOrder(u *kernel.Unit) (order []int) {
	writers, followers, waits := map[*ir.Tensor]int{}, map[int][]int{}, map[int]int{}
	var first []int
	for n, k := range u.Kernels {
		if !u.IsSetup(k) {
			continue
		}
		tensors, writes := k.Arguments()
		for position, t := range tensors {
			if writer, ok := writers[u.Memory(t)]; ok && writer != n {
				followers[writer] = append(followers[writer], n)
				waits[n]++
			}
			if position < writes {
				writers[u.Memory(t)] = n
			}
		}
		if waits[n] == 0 {
			first = append(first, n)
		}
	}
	var visit func(n int)
	visit = func(n int) {
		order = append(order, n)
		for _, follower := range followers[n] {
			if waits[follower]--; waits[follower] == 0 {
				visit(follower)
			}
		}
	}
	for _, n := range first {
		visit(n)
	}
	return order
}

// mark notes the phases and the loop that start or go on with the next launch.
func (a *assembler) mark(k *kernel.Kernel, previous *ir.Loop) {
	p, next := a.plan, len(a.plan.Launches)
	for len(p.Phases) <= k.Phase {
		p.Phases = append(p.Phases, next)
	}
	if k.Loop == nil {
		return
	}
	if k.Loop != previous {
		loop := plan.Loop{Count: k.Loop.Step.Extent(), Reverse: k.Loop.Reverse, Parallel: a.unit.Parallel[k.Loop]}
		if loop.First = next; a.unit.Steps[k.Loop] != nil {
			loop.Limit = new(a.buffers[a.unit.Steps[k.Loop]])
		}
		p.Loops = append(p.Loops, loop)
	}
	p.Loops[len(p.Loops)-1].End = next + 1
}

func (a *assembler) launch(k *kernel.Kernel, code plan.Kernel, setup bool) error {
	if _, ok := a.kernels[code.Source]; !ok {
		a.kernels[code.Source], a.plan.Kernels = len(a.plan.Kernels), append(a.plan.Kernels, code)
	}
	tensors, writes := k.Arguments()
	launch := plan.Launch{Kernel: a.kernels[code.Source], Writes: writes, Layers: slices.Clone(k.Layers), Decisions: k.Decisions}
	for _, t := range tensors {
		t = a.unit.Memory(t)
		if _, ok := a.buffers[t]; !ok {
			if err := a.declare(t, t.Name(), a.spaceOf(t)); err != nil {
				return err
			}
		}
		// A constant stays in the arena if only the setup needs it.
		if buffer := &a.plan.Buffers[a.buffers[t]]; !setup && buffer.Space == plan.Arena && a.unit.IsConstant(t) {
			buffer.Space = plan.Derived
		}
		launch.Args = append(launch.Args, a.buffers[t])
	}
	a.plan.Launches = append(a.plan.Launches, launch)
	return nil
}

func (a *assembler) spaceOf(t *ir.Tensor) plan.Space {
	if a.unit.Local[t] {
		return plan.Local
	}
	if t.Role() == ir.State || a.unit.Bases[t] != nil {
		return plan.State
	}
	return map[ir.Role]plan.Space{ir.Computed: plan.Arena, ir.Input: plan.Input, ir.Param: plan.Param, ir.Constant: plan.Constant}[t.Role()]
}

func (a *assembler) declare(t *ir.Tensor, name string, space plan.Space) error {
	buffer := plan.Buffer{
		Name: name, DType: t.DType(), Shape: t.Shape(), Limited: t.IsLimited(), Space: space, Data: t.Data(),
		Bytes:  int64(a.unit.Layout(t).Size) * int64(a.unit.ElementBytes(t)),
		Layout: fmt.Sprint(a.unit.Layout(t), a.unit.Encoding(t)), BF16: a.unit.Encoding(t) == kernel.BF16,
	}
	if t.DType() == ir.U16 {
		buffer.DType, buffer.BF16 = ir.F32, true
	}
	if space == plan.Input || space == plan.Output || space == plan.Param || space == plan.State {
		if n, taken := a.named[bufferName{space, name}]; taken {
			// Builders that share a program each make their own tensor for a scalar such as the seed. State has one for before a run, and one for after.
			if other := a.plan.Buffers[n]; space != plan.Input && space != plan.State || other.DType != buffer.DType || !slices.Equal(other.Shape, buffer.Shape) {
				return fmt.Errorf("two different tensors are named %q", name)
			}
			a.buffers[t] = n
			return nil
		}
		a.named[bufferName{space, name}] = len(a.plan.Buffers)
	}
	a.buffers[t], a.plan.Buffers = len(a.plan.Buffers), append(a.plan.Buffers, buffer)
	return nil
}
