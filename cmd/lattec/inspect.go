package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/message"
)

func inspectCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "inspect MODEL", Short: "Print a model's inputs, outputs, operators and weights, without compiling it"}
	model, all := c.addModel(cmd), cmd.Flags().Bool("all", false, "list every weight, and not only the largest")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		net, err := model.load(args[0])
		if err != nil {
			return err
		}
		o, err := net.Inspect()
		if err != nil {
			return err
		}
		return c.report(o, func(p *page) {
			printPorts(p, "INPUT", o.Inputs)
			printPorts(p, "OUTPUT", o.Outputs)
			printOperators(p, o.Operators)
			printWeights(p, o.Weights, *all)
		})
	}
	return cmd
}

func printPorts(p *page, heading string, ports []latte.Input) {
	p.row(heading, "TYPE", "SHAPE")
	for _, port := range ports {
		p.row(port.Name, port.DType, portShape(port))
	}
	p.linef("")
}

// portShape writes a shape as in "batch x 3 x ? x ?".
func portShape(port latte.Input) string {
	if port.Shape == nil {
		return "unknown"
	}
	sizes := make([]string, len(port.Shape))
	for d, size := range port.Shape {
		if sizes[d] = "?"; size >= 0 {
			sizes[d] = strconv.Itoa(size)
		} else if port.Axes != nil {
			sizes[d] = cmp.Or(port.Axes[d], "?")
		}
	}
	return cmp.Or(strings.Join(sizes, " x "), "scalar")
}

func printOperators(p *page, counts map[string]int) {
	if len(counts) == 0 {
		return
	}
	p.row("OPERATOR", "COUNT")
	for _, name := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		p.row(name, counts[name])
	}
	p.linef("")
}

func printWeights(p *page, weights []latte.Weight, all bool) {
	const shown = 10
	var numbers, bytes int64
	for _, w := range weights {
		count := int64(1)
		for _, size := range w.Shape {
			count *= int64(size)
		}
		numbers, bytes = numbers+count, bytes+w.Bytes
	}
	total := fmt.Sprintf("%d weights, with %d numbers in %s", len(weights), numbers, message.Bytes(bytes))
	if !all && len(weights) > shown {
		weights = slices.SortedStableFunc(slices.Values(weights), func(a, b latte.Weight) int { return cmp.Compare(b.Bytes, a.Bytes) })[:shown]
		total += "; --all lists the rest"
	}
	if len(weights) > 0 {
		p.row("WEIGHT", "TYPE", "SHAPE", "SIZE")
	}
	for _, w := range weights {
		p.row(w.Name, w.Type, message.Shape(w.Shape), message.Bytes(w.Bytes))
	}
	p.linef("%s", total)
}
