package executor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/internal/plan"
)

// KernelNames returns what to call each kernel in a message, as in `kernel map_1f of layer "relu"`.
func KernelNames(p *plan.Plan) []string {
	names := make([]string, len(p.Kernels))
	for i, k := range p.Kernels {
		names[i] = "kernel " + k.Symbol
	}
	named := make([]bool, len(names))
	for _, launch := range p.Launches {
		if k := launch.Kernel; !named[k] {
			names[k], named[k] = names[k]+ofLayers(launch.Layers), true
		}
	}
	return names
}

// LargestTensors returns the end of a message about memory, which tells the user what to make smaller.
func LargestTensors(p *plan.Plan) string {
	const shown = 3
	// A tensor belongs to the layers that first write it, or else to those that first read it.
	layers := make([][]string, len(p.Buffers))
	for _, writing := range []bool{true, false} {
		for _, launch := range p.Launches {
			for n, arg := range launch.Args {
				if arg >= 0 && arg < len(layers) && layers[arg] == nil && writing == (n < launch.Writes) {
					layers[arg] = launch.Layers
				}
			}
		}
	}
	bySize := make([]int, len(p.Buffers))
	for i := range bySize {
		bySize[i] = i
	}
	slices.SortStableFunc(bySize, func(i, j int) int { return cmp.Compare(p.Buffers[j].Bytes, p.Buffers[i].Bytes) })
	var text strings.Builder
	for n, i := range bySize[:min(shown, len(bySize))] {
		if n == 0 {
			text.WriteString("\nIts largest tensors are:")
		}
		b := &p.Buffers[i]
		fmt.Fprintf(&text, "\n  %s for %q (%s)%s", message.Bytes(b.Bytes), b.Name, message.Shape(b.Shape), ofLayers(layers[i]))
	}
	return text.String()
}

func ofLayers(layers []string) string {
	switch len(layers) {
	case 0:
		return ""
	case 1:
		return " of layer " + message.List(layers)
	}
	return " of layers " + message.List(layers)
}
