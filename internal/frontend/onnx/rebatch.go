package onnx

import (
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// rebatching lets a model run on another batch size than exporters wrote into its Reshape nodes.
// A trial at the file's own size shows which of them keep the batch and only reshape each item.
type rebatching struct {
	from, to  int
	recording bool
	reshapes  map[*nodeProto][]itemReshape

	// The model at the file's size, and at the new one unless that is a failure.
	original, trial *frontend.Graph
	failure         error
}

type itemReshape struct{ before, after ir.Shape }

// lowerRebatched lowers a model for another batch than the file's. Where changing its Reshape nodes
// is not enough, the model is run on each part of the batch that has the file's size.
func lowerRebatched(b *ir.Builder, m *modelProto, r request, from, to int) (*frontend.Graph, error) {
	batch, err := tryRebatching(b.Float(), m, r, from, to)
	if err != nil {
		return nil, err
	}
	// Statistics of the batch would become those of a part.
	statistics := len(batch.original.Program.Updates) > 0
	if statistics && batch.failure == nil {
		running := r
		running.Training = false // Only then does no node mix the items on purpose.
		if inference, err := tryRebatching(b.Float(), m, running, from, to); err == nil && inference.mixesItems() {
			batch.failure = errors.New("its items might not stay apart")
		}
	}
	switch {
	case !statistics && batch.areBatched(r.Inputs, batch.original.Outputs) && (batch.failure != nil || batch.mixesItems()):
		return lowerInParts(b, m, r, from)
	case batch.failure != nil:
		return nil, fmt.Errorf("%w (the file was made for a batch of %d, not %d: export it with a dynamic first axis)", batch.failure, from, to)
	}
	return lower(b, m, r, batch)
}

// tryRebatching lowers a model at both sizes, into programs of their own. Its error is that of the file's own size.
func tryRebatching(float ir.DType, m *modelProto, r request, from, to int) (batch *rebatching, err error) {
	batch = &rebatching{from: from, to: to, recording: true, reshapes: map[*nodeProto][]itemReshape{}}
	if batch.original, err = lower(ir.NewBuilder(&ir.Program{}, float), m, r.withBatch(from), batch); err != nil {
		return nil, err
	}
	batch.recording = false
	if batch.trial, batch.failure = lower(ir.NewBuilder(&ir.Program{}, float), m, r.withBatch(to), batch); batch.failure == nil {
		batch.failure = batch.checkOutputs(batch.original.Outputs, batch.trial.Outputs)
	}
	return batch, nil
}

// mixesItems reports whether items that are apart at the file's size may not be at the new one.
func (r *rebatching) mixesItems() bool {
	return r.failure == nil && !keepsItemsApart(r.trial, r.to) && keepsItemsApart(r.original, r.from)
}

// keepsItemsApart reports whether each item's outputs provably depend on no other item. A model made for one
// item may sum over the batch's axis with the rest, or reshape it away, and its shapes need not show that.
func keepsItemsApart(g *frontend.Graph, items int) bool {
	p := &ir.Program{Outputs: g.Outputs}
	for _, s := range g.Program.Stages {
		p.Stages = append(p.Stages, s.Rewrite(func(e *ir.Expr) *ir.Expr {
			if isRandom(e) {
				return ir.Const(e.DType(), 0.5) // Its counter uses the item's position, but reads no other item.
			}
			return e
		}))
	}
	_, proved := frontend.NewItemProver().Prove(p, g.Inputs, items)
	return proved
}

// fileBatch returns the batch that the file was made for, and the inputs' own. It reports whether they differ.
func (r request) fileBatch() (from, to int, differ bool) {
	for i, t := range r.Inputs {
		if dims := r.Declared[i].Dims; len(dims) > 0 && dims[0].Size > 0 && dims[0].Size != t.Dim(0) {
			return dims[0].Size, t.Dim(0), true
		}
	}
	return 0, 0, false
}

// withBatch returns the request with new inputs, of another batch.
func (r request) withBatch(size int) request {
	r.Inputs = slices.Clone(r.Inputs)
	for i, t := range r.Inputs {
		if t.Rank() > 0 {
			r.Inputs[i] = ir.NewShaped(ir.Input, t.Name(), t.DType(), with(t.Lengths(), 0, ir.Fixed(size)))
		}
	}
	return r
}

// checkOutputs refuses an output whose items have changed their shape, as they do if a Reshape moved the batch into them.
func (r *rebatching) checkOutputs(original, rebatched []ir.Output) error {
	for i, o := range original {
		before, after := o.Tensor.Shape(), rebatched[i].Tensor.Shape()
		if len(before) > 0 && before[0] == r.from && !slices.Equal(after, with(before, 0, r.to)) {
			return fmt.Errorf("output %q would have shape %v in place of %v", o.Name, after, with(before, 0, r.to))
		}
	}
	return nil
}

// areBatched reports whether every input, and every output of the original, starts with its batch.
func (r *rebatching) areBatched(inputs []*ir.Tensor, original []ir.Output) bool {
	return !slices.ContainsFunc(inputs, func(t *ir.Tensor) bool { return t.Rank() == 0 || t.Dim(0) != r.to }) &&
		!slices.ContainsFunc(original, func(o ir.Output) bool { return o.Tensor.Rank() == 0 || o.Tensor.Dim(0) != r.from })
}

// reshape returns the shape that a Reshape gives a tensor. asked works out the one that the file asks for.
func (r *rebatching) reshape(n *nodeProto, before ir.Shape, asked func() ir.Shape) ir.Shape {
	if r == nil || len(before) == 0 {
		return asked()
	}
	if from, to := ir.Fixed(r.from), ir.Fixed(r.to); r.recording {
		after := asked()
		if len(after) > 0 && before[0].Equal(from) && after[0].Equal(from) {
			r.reshapes[n] = append(r.reshapes[n], itemReshape{with(before, 0, to), with(after, 0, to)})
		}
		return after
	}
	for _, seen := range r.reshapes[n] {
		if seen.before.Equal(before) {
			return seen.after
		}
	}
	return asked()
}

// lowerInParts runs the model on each part of the batch that has the given size. A short last part is filled up with the first items.
func lowerInParts(b *ir.Builder, m *modelProto, r request, size int) (*frontend.Graph, error) {
	p, batch, part := b.Program(), r.Inputs[0].Dim(0), r.withBatch(size)
	rep := replicator{parts: ir.Fixed(ceilDiv(batch, size)), size: size, stacks: map[*ir.Tensor]stack{}}
	for k, x := range r.Inputs {
		filled := b.Map(x.Name(), with(x.Lengths(), 0, rep.parts.Times(size)), func(i []ir.Index) *ir.Expr {
			return x.At(with(i, 0, i[0].Mod(batch))...)
		})
		rep.stacks[part.Inputs[k]] = stack{tensor: filled, extent: size}
	}
	firstStage, firstCheck := len(p.Stages), len(p.Checks)
	g, err := lower(b, m, part, nil)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(p.Stages[firstStage:], isCount) {
		return nil, fmt.Errorf("the file was made for a batch of %d, not %d, and a shape depends on its results: export it with a dynamic first axis", size, batch)
	}
	rep.replicate(p.Stages[firstStage:])
	for k := firstCheck; k < len(p.Checks); k++ {
		p.Checks[k].Tensor = rep.whole(p.Checks[k].Tensor)
	}
	for k, o := range g.Outputs {
		g.Outputs[k].Tensor = b.Map(o.Name, with(o.Tensor.Lengths(), 0, ir.Fixed(batch)), func(i []ir.Index) *ir.Expr {
			return rep.read(o.Tensor.At(with(i, 0, i[0].Mod(size))...), i[0].Div(size))
		})
	}
	return g, nil
}
