package engine

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/serve"
)

// SignatureOf describes the calls that a finished graph takes. An input is needed for its values, or for a size that no other has.
func SignatureOf(g *frontend.Graph) (signature serve.Signature, _ error) {
	needed := passes.Needed(g.Program)
	sizes, requirements := liveSizes(g, needed)
	for _, size := range sizes {
		gives := func(t *ir.Tensor) bool { return slices.ContainsFunc(t.Lengths(), size.Index().Equal) }
		if first := slices.IndexFunc(g.Inputs, gives); first >= 0 { // or else it is a count
			if !slices.ContainsFunc(g.Inputs, func(t *ir.Tensor) bool { return needed[t] && gives(t) }) {
				needed[g.Inputs[first]] = true
			}
		}
	}
	sizes = nil
	for _, t := range g.Inputs {
		if needed[t] {
			spec, err := serve.Describe(t.Name(), t)
			if err != nil {
				return signature, err
			}
			signature.Inputs, sizes = append(signature.Inputs, spec), ir.UniteSizes(sizes, t.Sizes())
		}
	}
	for _, size := range sizes {
		least, most := size.Index().Bounds()
		signature.Sizes = append(signature.Sizes, serve.Size{
			Name: size.Tensor().Name(), Range: serve.Range{Least: least, Most: most}, Typical: size.Index().Typical().Offset(),
		})
	}
	for _, output := range g.Program.Outputs {
		spec, err := serve.Describe(output.Name, output.Tensor)
		if err != nil {
			return signature, err
		}
		signature.Outputs = append(signature.Outputs, spec)
	}
	for _, r := range requirements {
		margin, err := serve.FormulaOf(r.Margin)
		if err != nil {
			return signature, err
		}
		if r.Layer != "" {
			r.What = fmt.Sprintf("%s in layer %q", r.What, r.Layer)
		}
		signature.Requirements = append(signature.Requirements, serve.Requirement{Margin: margin, Text: r.What})
	}
	return signature, nil
}

// liveSizes returns the sizes that a run depends on, and the requirements apart from those of idle layers on other sizes.
func liveSizes(g *frontend.Graph, needed map[*ir.Tensor]bool) (sizes []*ir.Size, requirements []ir.Requirement) {
	idle := map[string]bool{}
	for _, s := range g.Program.Stages {
		if was, met := idle[s.Layer]; !met || was {
			idle[s.Layer] = !needed[s.Out]
		}
		if needed[s.Out] {
			sizes = ir.UniteSizes(sizes, s.Sizes())
		}
	}
	for _, t := range g.Inputs {
		if needed[t] {
			sizes = ir.UniteSizes(sizes, t.Sizes())
		}
	}
	for _, r := range g.Program.Requirements {
		if with := ir.UniteSizes(sizes, r.Margin.Sizes()); !idle[r.Layer] || len(with) == len(sizes) {
			sizes, requirements = with, append(requirements, r)
		}
	}
	return sizes, requirements
}

// HasCounts reports whether a program computes any of its own sizes.
func HasCounts(p *ir.Program) bool {
	return slices.ContainsFunc(p.Stages, func(s *ir.Stage) bool { return s.Out.Holds() != nil })
}
