package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latte/latte"
)

// bundleFlags are those with which build writes a bundle.
type bundleFlags struct {
	cli         *cli
	dir, prefix string
	targets     []string
	torch       bool
	streams     bool
	positions   count
}

func (c *cli) addBundle(cmd *cobra.Command) *bundleFlags {
	b, flags, targets := &bundleFlags{cli: c}, cmd.Flags(), append([]string{"host"}, latte.Targets()...)
	flags.StringVarP(&b.dir, "output", "o", "", "write a bundle to `DIR`: C sources, a library, the weights and a manifest")
	flags.StringSliceVar(&b.targets, "target", nil, "build the bundle for each of `TARGETS`: "+strings.Join(targets, ", ")+" (default host)")
	flags.StringVar(&b.prefix, "prefix", "", "start the bundle's C names with `WORD` (default: the model's name)")
	flags.BoolVar(&b.torch, "torch", false, "write a Python package with a torch.nn.Module, in place of a bundle")
	flags.BoolVar(&b.streams, "streams", false, "add the steps that run a causal net as a stream")
	flags.Var(&b.positions, "positions", "bound the positions of a stream; it implies --streams")
	_ = cmd.MarkFlagDirname("output")
	_ = cmd.RegisterFlagCompletionFunc("target", cobra.FixedCompletions(targets, cobra.ShellCompDirectiveNoFileComp))
	return b
}

func (b *bundleFlags) given() bool {
	return b.dir != "" || b.prefix != "" || b.targets != nil || b.torch || b.streams || b.positions > 0
}

func (b *bundleFlags) write(ctx context.Context, net *latte.Net, mode latte.Mode) error {
	switch {
	case b.torch:
		return b.writeTorch(ctx, net)
	case b.dir == "":
		return usagef("--target, --prefix and --streams are for a bundle: add -o DIR")
	case mode != latte.Infer:
		return usagef("a bundle is for inference: leave out -o or --mode %s", mode)
	}
	return b.report(net.WriteBundle(ctx, b.dir, b.options()...))
}

func (b *bundleFlags) options() []latte.Option {
	options := []latte.Option{latte.WithTargets(b.targets...), latte.WithPrefix(b.prefix)}
	if b.streams || b.positions > 0 {
		options = append(options, latte.WithStreams(latte.Streams{Positions: int(b.positions)}))
	}
	return options
}

func (b *bundleFlags) report(written *latte.Bundle, err error) error {
	if err != nil {
		return err
	}
	result := struct {
		*latte.Summary
		Bundle object `json:"bundle"`
	}{written.Summary, object{"dir": b.dir, "prefix": written.Prefix, "targets": written.Targets}}
	return b.cli.report(result, func(p *page) {
		printSummary(p, written.Summary)
		p.linef("bundle\t%s, whose C header is %s.h", printable(b.dir), written.Prefix)
	})
}

func (b *bundleFlags) writeTorch(ctx context.Context, net *latte.Net) error {
	switch {
	case b.dir == "":
		return usagef("--torch needs -o DIR, whose name is the one that Python imports")
	case b.streams || b.positions > 0:
		return usagef("--streams is for a bundle, and not for --torch")
	case b.prefix != "":
		return usagef("--prefix is for a bundle, and not for --torch")
	}
	written, err := net.WriteTorch(ctx, b.dir, latte.WithTargets(b.targets...))
	if err != nil {
		return err
	}
	result := struct {
		*latte.Summary
		Torch object `json:"torch"`
	}{written.Summary, object{"dir": b.dir, "targets": written.Targets}}
	return b.cli.report(result, func(p *page) {
		printSummary(p, written.Summary)
		p.linef("package\t%s, whose class Net is a torch.nn.Module", printable(b.dir))
	})
}
