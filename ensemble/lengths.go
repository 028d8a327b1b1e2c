package ensemble

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// This file lets a request's Lengths override those that a net writes out. The net is first lowered as it is
// written. A number in a later layer that repeats the written length of its source then follows that source:
//
//	x: {shape: [1024, 64]}                                      is asked for as [n, 64]
//	{shape: {t: 1024, d: 64}, connect: {a: "x[t-1, d]"}}        so t is below n

// asWritten returns the request with the net's own lengths, and whether that differs.
func (s *source) asWritten(request frontend.Request) (written frontend.Request, overridden bool) {
	request.Lengths = maps.Clone(request.Lengths)
	for _, node := range s.inputs {
		if shape := slices.Clone(request.Lengths[node.name]); len(shape) == len(node.shape)+1 {
			for d, n := range ir.Dims(node.shape...) {
				if node.shape[d] != -1 && !n.Equal(shape[d+1]) {
					shape[d+1], overridden = n, true
				}
			}
			request.Lengths[node.name] = shape
		}
	}
	return request, overridden
}

func (s *source) lowerOverriding(request, asWritten frontend.Request) (*frontend.Graph, error) {
	written, err := s.lower(asWritten, nil)
	if err != nil {
		return nil, err
	}
	l, err := s.lower(request, written)
	if err != nil {
		return nil, err
	}
	for _, p := range written.graph.Params {
		name, shape := p.Tensor.Name(), p.Tensor.Lengths()
		if now := l.params[name]; now != nil && !now.Tensor.Lengths().Equal(shape) {
			return nil, fmt.Errorf("the shape of the parameter %q, %v, depends on a length that the net's inputs write out, so that cannot change", name, shape)
		}
	}
	return l.graph, nil
}

// writtenItem returns the shape that the items of x have at the net's own lengths.
func (l *lowering) writtenItem(x *ir.Tensor) ir.Shape {
	if l.written != nil {
		for name, value := range l.values {
			if value == x && l.written.values[name].Rank() == x.Rank() {
				return item(l.written.values[name])
			}
		}
	}
	return item(x)
}

// batch returns the batch of the inputs that the request gives no shape.
func (s *source) batch(request frontend.Request) ir.Index {
	for _, node := range s.inputs {
		if shape := request.Lengths[node.name]; len(shape) > 0 {
			return shape[0]
		}
	}
	return ir.Fixed(cmp.Or(request.Batch, 1))
}

// onlyScores reports whether a layer is a loss or a metric that no output needs.
// Inference at other lengths leaves it out, since its labels keep the written ones.
func (s *source) onlyScores(node *Node) bool {
	_, scores := node.layer.(scorer)
	return (scores || node.lossWeight != nil) && s.feedsOnlyScores(node)
}

func (s *source) feedsOnlyScores(node *Node) bool {
	return !slices.ContainsFunc(s.outputs, func(o output) bool { return o.from == node.name }) &&
		!slices.ContainsFunc(s.layers, func(reader *Node) bool {
			return slices.Contains(reader.from, node.name) && (reader.isEnsemble() || !s.onlyScores(reader))
		})
}

// isLabel reports whether only such layers read an input.
func (s *source) isLabel(input *Node) bool {
	return slices.ContainsFunc(s.layers, func(reader *Node) bool { return slices.Contains(reader.from, input.name) }) && s.feedsOnlyScores(input)
}

// lacksLabel reports whether an input is a label of open sizes, which a request for the outputs alone does without.
func (s *source) lacksLabel(request frontend.Request, input *Node) bool {
	_, given := request.ShapeOf(input.name)
	return request.Unscored && !given && slices.Contains(input.shape, -1) && s.isLabel(input)
}

// scorer is a built-in loss or metric.
type scorer interface{ scores() }

func (SoftmaxLoss) scores()     {}
func (SigmoidLoss) scores()     {}
func (MSELoss) scores()         {}
func (EuclideanLoss) scores()   {}
func (TripletLoss) scores()     {}
func (ContrastiveLoss) scores() {}
func (Accuracy) scores()        {}
