package engine

import (
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/serve"
)

func TestAllBatchSizesTakeAHandfulOfVariants(t *testing.T) {
	for name, layers := range map[string]string{
		"convolutional": "{type: reshape, shape: [2, 4, 4]}, {type: conv, filters: 4, kernel: 3, pad: 1, groups: 2}, {type: batch_norm}, " +
			"{type: max_pool, kernel: 2}, {type: dropout, rate: 0.5}, {type: dense, units: 3}, {type: softmax}",
		"recurrent": "{type: lstm, units: 3}, {type: gru, units: 2}, {type: layer_norm}",
		"attention": "{type: attention, heads: 2}",
	} {
		net, err := Open(testenv.Write(t, t.TempDir(), "net.yaml", "inputs: {x: [4, 8]}\nlayers: ["+layers+"]"), OpenOptions{})
		if err != nil {
			t.Fatal(err)
		}
		job, err := NewJob(net, Settings{})
		if err != nil {
			t.Fatal(err)
		}
		source, used := job.Source(), map[string]bool{}
		var route *serve.Route
		for items := 1; items <= 100; items++ {
			inputs := serve.Tensors{"x": serve.Tensor(array.New(ir.F32, items, 4, 8))}
			if route != nil && len(route.Sizes) > 0 && route.Takes(inputs) == nil {
				continue // A model asks only for a route that it lacks.
			}
			if route, err = source.Route(inputs); err != nil {
				t.Fatal(err)
			}
			for _, part := range route.Parts {
				used[part.Variant] = true
			}
		}
		if len(used) != 5 {
			t.Errorf("%s: the variants are %v, want one for the range 1..64, and parts of 64, 16, 4 and 1", name, used)
		}
	}
}
