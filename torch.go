package latte

import (
	"context"

	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/engine/export"
)

// WriteTorch compiles the net's outputs and their gradients, and writes to dir a Python package that needs only
// PyTorch. Its class Net is a torch.nn.Module, whose parameters start from the net's weights.
//
// dir and [WithTargets] are as for [Net.WriteBundle], and the result has no Prefix. The module is fastest at the batch size
// of training, and takes any other if its items are provably independent.
func (n *Net) WriteTorch(ctx context.Context, dir string, options ...Option) (*Bundle, error) {
	return n.export(options, func(job *engine.Job, _ *settings, targets export.Targets) (*export.Written, error) {
		return export.WriteTorch(ctx, job, dir, targets)
	})
}
