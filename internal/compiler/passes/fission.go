package passes

import "github.com/latte/latte/internal/ir"

// Fission gives each cycle in a loop a loop of its own. What is on no cycle leaves, and is done for all steps at once.
//
//	loop t:                                      z[t, i] = sum(k) x[t, k] * w[i, k]
//	  z[t, i] = sum(k) x[t, k] * w[i, k]         loop t:
//	  h[t, i] = tanh(h[t-1, i] + z[t, i])   =>     h[t, i] = tanh(h[t-1, i] + z[t, i])
//	  y[t] = sum(i) h[t, i]                      y[t] = sum(i) h[t, i]
func Fission(p *ir.Program) {
	var stages []*ir.Stage
	for _, run := range ir.Runs(p.Stages) {
		if run[0].Loop == nil {
			stages = append(stages, run...)
			continue
		}
		for _, group := range ir.Components(run, (*ir.Stage).Operands) {
			if !ir.IsCycle(group) {
				stages = append(stages, group[0].Unlooped())
				continue
			}
			loop := *run[0].Loop
			for _, s := range group {
				moved := *s
				moved.Loop = &loop
				stages = append(stages, &moved)
			}
		}
	}
	p.Stages = stages
}
