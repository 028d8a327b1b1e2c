package compiler_test

import (
	"slices"
	"testing"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

// tiled is a back end that takes Winograd's algorithm with one size of tile wherever it can.
type tiled struct {
	compiler.Backend
	tile int
}

func (b tiled) Algorithms(p *ir.Program, _ func(*ir.Tensor) bool, _ kernel.Chooser) {
	passes.Winograd(p, func(c passes.Convolution) int { return min(b.tile, c.MaxTile()) })
}

// optimised returns p after the passes over stages, having checked that its outputs stay the same.
func optimised(t *testing.T, p *ir.Program, values judge.Values, tile int) *ir.Program {
	t.Helper()
	q, err := compiler.Optimise(p, tiled{tile: tile})
	if err != nil {
		t.Fatal(err)
	}
	judge.Equivalent(t, p, q, values)
	return q
}

func TestPassesKeepResults(t *testing.T) {
	for n, c := range slices.Concat(judge.Forms(), judge.Nets(100, 10), judge.Programs(100, 40), judge.Steps(100, 12), judge.Exact(100, 40), judge.Corners(), judge.Windows()) {
		t.Run(c.Name, func(t *testing.T) {
			p, values := c.Build(t, ir.F64)
			optimised(t, p, values, 1+n%4)
		})
	}
}

func TestStridedGradientWastesNoTerms(t *testing.T) {
	b := ir.NewBuilder(&ir.Program{}, ir.F64)
	x, w := ir.NewTensor(ir.Input, "x", ir.F64, 2, 20), ir.NewTensor(ir.Input, "w", ir.F64, 16, 2, 3)
	y := b.Reduce("y", ir.Sum, ir.Dims(16, 10), ir.Dims(2, 3), func(i, k []ir.Index) *ir.Expr {
		return x.At(k[0], i[1].Times(2).Add(k[1]).Plus(-1)).Mul(w.At(i[0], k[0], k[1]))
	})
	p, err := judge.WithGradients(b.Program(), y, []*ir.Tensor{x})
	if err != nil {
		t.Fatal(err)
	}
	p.Outputs = p.Outputs[1:]
	terms := 0
	for _, s := range optimised(t, p, judge.Random(1, x, w), 1).Stages {
		if s.Kind == ir.Reduce {
			terms += ir.Volume(s.Vars())
		}
	}
	if forward := 16 * 10 * 2 * 3; terms != forward {
		t.Errorf("the gradient sums %d terms, and the convolution %d", terms, forward)
	}
}

func TestBroadcastIsNeverStored(t *testing.T) {
	b := ir.NewBuilder(&ir.Program{}, ir.F64)
	x, w := ir.NewTensor(ir.Input, "x", ir.F64, 24, 19), ir.NewTensor(ir.Param, "w", ir.F64, 28, 19)
	difference := b.Map("difference", ir.Dims(24, 28, 19), func(i []ir.Index) *ir.Expr { return x.At(i[0], i[2]).Sub(w.At(i[1], i[2])) })
	size := b.Map("size", difference.Lengths(), func(i []ir.Index) *ir.Expr { return difference.At(i...).Abs() })
	y := b.Reduce("y", ir.Sum, ir.Dims(24, 28), ir.Dims(19), func(i, k []ir.Index) *ir.Expr { return size.At(i[0], i[1], k[0]) })
	p, err := judge.WithGradients(b.Program(), y, []*ir.Tensor{x, w})
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range optimised(t, p, judge.Random(1, x, w), 1).Stages {
		if s.Out.Len() > y.Len() {
			t.Errorf("stored: %s", s)
		}
	}
}

func (tiled) Multiplier(kernel.Chooser) passes.Multiplier { return passes.Multiplier{Op: ir.OpDot} }

func (tiled) Streams(passes.Attention, kernel.Chooser) bool { return true }

func TestAttentionsStoreNoScores(t *testing.T) {
	for _, c := range judge.Attentions(0, 20) {
		t.Run(c.Name, func(t *testing.T) {
			p, values := c.Build(t, ir.F64)
			q, streams := optimised(t, p, values, 1), map[*ir.Stream]bool{}
			for _, s := range q.Stages {
				streams[s.Stream] = true
			}
			// Forward, and the gradients of queries, keys, values and a table. Keys and values of one width share a stream.
			if count := len(streams) - 1; count < 3 || count > 5 {
				t.Errorf("%d streams in\n%s", count, q)
			}
		})
	}
}
