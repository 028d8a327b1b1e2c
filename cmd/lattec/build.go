package main

import (
	"github.com/spf13/cobra"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/text"
)

func buildCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "build MODEL", Short: "Compile a model and print its layers, kernels and memory, or write a bundle or a module for PyTorch"}
	model, mode, bundle := c.addModel(cmd), addMode(cmd), c.addBundle(cmd)
	language := model.addContext(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if bundle.dir != "" && !bundle.torch && mode() == latte.Infer && len(model.shapes) == 0 && isTextModel(args[0]) {
			if bundle.positions > 0 {
				return usagef("the bound on a text model's positions is --context")
			}
			options := append(language.options(), text.With(bundle.options()...))
			return bundle.report(text.WriteBundle(cmd.Context(), args[0], bundle.dir, options...))
		} else if language.context > 0 {
			return usagef("--context is for the bundle of a text model, with -o and no --shape")
		}
		net, err := model.load(args[0])
		if err != nil {
			return err
		}
		if bundle.given() {
			return bundle.write(cmd.Context(), net, mode())
		}
		summary, err := net.Build(cmd.Context(), mode())
		if err != nil {
			return err
		}
		return c.report(summary, func(p *page) { printSummary(p, summary) })
	}
	return cmd
}

func printHeading(p *page, s *latte.Summary) {
	p.linef("%s: %s, batch %d, %s on %s (%s)", printable(s.Name), s.Mode, s.Batch, s.Precision, s.Backend, s.Hardware)
}

func printSummary(p *page, s *latte.Summary) {
	printHeading(p, s)
	p.linef("")
	p.row("LAYER", "TYPE", "SHAPE", "PARAMETERS", "FLOPS")
	for _, input := range s.Inputs {
		p.row(input.Name, input.DType.String()+" input", message.Shape(input.Shape), "", "")
	}
	for _, layer := range s.Layers {
		p.row(layer.Name, layer.Type, message.Shape(layer.Shape), layer.Parameters, message.Scaled(float64(layer.FLOPs), ""))
	}
	m := s.Memory
	p.linef("")
	p.row("parameters", s.Parameters)
	p.row("FLOPs a step", message.Scaled(float64(s.FLOPs), ""))
	p.linef("kernels\t%d, in %d launches", s.Kernels, s.Launches)
	p.linef("memory\t%s: weights %s, packed %s, work %s, data %s",
		message.Bytes(m.Total), message.Bytes(m.Weights), message.Bytes(m.Packed), message.Bytes(m.Work), message.Bytes(m.Data))
}
