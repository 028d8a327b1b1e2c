package operators

import (
	"slices"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/onnx/pb"
)

// rebatching lets a model run on another batch size than exporters wrote into its Reshape nodes.
// A trial at the file's own size shows which of them keep the batch and only reshape each item.
type rebatching struct {
	from, to  int
	recording bool
	itemwise  map[*pb.Node][]itemReshape
}

type itemReshape struct{ before, after []int }

// newRebatching returns nil if the batch is the file's own.
func newRebatching(float ir.DType, m *pb.Model, r Request) *rebatching {
	var batch *rebatching
	r.Inputs = slices.Clone(r.Inputs)
	for i, t := range r.Inputs {
		if dims := r.Declared[i].Dims; len(dims) > 0 && dims[0].Size > 0 && dims[0].Size != t.Dim(0) {
			batch = &rebatching{from: dims[0].Size, to: t.Dim(0), recording: true, itemwise: map[*pb.Node][]itemReshape{}}
			r.Inputs[i] = ir.NewTensor(ir.Input, t.Name(), t.DType(), with(t.Shape(), 0, batch.from)...)
		}
	}
	if batch != nil {
		_, _ = lower(ir.NewBuilder(&ir.Program{}, float), m, r, batch) // The real lowering reports what is wrong.
		batch.recording = false
	}
	return batch
}

// reshape returns the shape that a Reshape gives a tensor. asked works out the one that the file asks for.
func (r *rebatching) reshape(n *pb.Node, before []int, asked func() []int) []int {
	if r == nil || len(before) == 0 {
		return asked()
	}
	if r.recording {
		after := asked()
		if len(after) > 0 && before[0] == r.from && after[0] == r.from {
			r.itemwise[n] = append(r.itemwise[n], itemReshape{with(before, 0, r.to), with(after, 0, r.to)})
		}
		return after
	}
	for _, seen := range r.itemwise[n] {
		if slices.Equal(seen.before, before) {
			return seen.after
		}
	}
	return asked()
}
