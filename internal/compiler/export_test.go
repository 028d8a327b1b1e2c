package compiler

import "github.com/latte/latte/internal/ir"

// Optimise returns p after the passes over stages.
func Optimise(p *ir.Program, backend Backend) (*ir.Program, error) {
	c, err := optimise(p, backend, Options{Verify: true})
	if err != nil {
		return nil, err
	}
	return c.program, nil
}
