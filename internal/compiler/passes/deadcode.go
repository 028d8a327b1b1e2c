package passes

import "github.com/latte/latte/internal/ir"

// DeadCode drops the stages that no result needs.
//
//	a[i] = exp(x[i])
//	y[i] = 2 * x[i]        =>    y[i] = 2 * x[i]
//	output y                     output y
func DeadCode(p *ir.Program) {
	needed := Needed(p)
	p.Stages = keep(p.Stages, func(s *ir.Stage) bool { return needed[s.Out] })
}

// Needed returns the tensors, of any role, that p's outputs and updates depend on.
func Needed(p *ir.Program) map[*ir.Tensor]bool {
	needed, definitions := make(map[*ir.Tensor]bool, len(p.Stages)), p.Definitions()
	for pending := results(p); len(pending) > 0; {
		t := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if s := definitions[t]; s != nil && !needed[t] {
			pending = append(pending, s.Operands()...)
		}
		needed[t] = true
	}
	return needed
}
