package ensemble

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/neuron"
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
	reference, err := s.lower(asWritten, nil)
	if err != nil {
		return nil, err
	}
	written := map[string]ir.Shape{}
	for _, t := range reference.Inputs {
		written[t.Name()] = t.Lengths()
	}
	for _, layer := range reference.Layers {
		written[layer.Name] = layer.Value.Lengths()
	}
	g, err := s.lower(request, written)
	if err != nil {
		return nil, err
	}
	for n, p := range g.Params[:min(len(g.Params), len(reference.Params))] {
		if want := reference.Params[n].Tensor; p.Tensor.Name() == want.Name() && !p.Tensor.Lengths().Equal(want.Lengths()) {
			return nil, fmt.Errorf("the shape of the parameter %q, %v, depends on a length that the net's inputs write out, so that cannot change", want.Name(), want.Lengths())
		}
	}
	return g, nil
}

// writtenItem returns the shape that the items of x have at the net's own lengths.
func (l *lowering) writtenItem(x *ir.Tensor) ir.Shape {
	for name, shape := range l.written {
		if l.values[name] == x && len(shape) == x.Rank() {
			return shape[1:]
		}
	}
	return item(x)
}

// follow gives the axes of an ensemble that repeat the written length of what they index the length that it has now.
// It refuses a connection that relies on a written length in any other way, since it would read the wrong elements.
func (e Ensemble) follow(l *lowering, w wiring, scope neuron.Scope, in []*ir.Tensor, written ir.Shape) (ir.Shape, error) {
	axes, shape := ir.NewVars("i", written), slices.Clone(written)
	scope.Axes = map[string]ir.Index{}
	for a, v := range axes {
		scope.Axes[e.Shape[a].Name] = v.Index()
	}
	uses, err := e.changedAxes(l, w, scope, in)
	if err != nil {
		return nil, err
	}
	adapts := func(a int) bool { return len(w.sizes[a].Sources) > 0 || !shape[a].Equal(written[a]) }
	for _, u := range uses {
		for a, v := range axes {
			if len(w.sizes[a].Sources) > 0 || !u.advances(v) || !written[a].Equal(u.written) {
				continue
			}
			if !adapts(a) {
				shape[a] = u.now
			} else if !l.builder.Same(shape[a], u.now) {
				return nil, u.connection.wrap(fmt.Errorf("%s has size %v here, but %v in an earlier connection", e.Shape[a].Name, u.now, shape[a]))
			}
		}
	}
	for _, u := range uses {
		moves, follows := false, false
		for a, v := range axes {
			moves, follows = moves || u.advances(v), follows || u.advances(v) && adapts(a)
		}
		if moves && !follows || !moves && u.namesEnd {
			return nil, u.connection.wrap(fmt.Errorf("axis %d of its source now has the length %v, but the ensemble is written for %v: use %s.shape[%[1]d] in place of the number",
				u.axis, u.now, u.written, u.source))
		}
	}
	return shape, nil
}

// changedAxis is a subscript on an axis that does not have its written length.
type changedAxis struct {
	neuron.Span
	connection   Connection
	source       string
	axis         int
	written, now ir.Index
	namesEnd     bool // it has the last written position as a number
}

func (u changedAxis) advances(v *ir.Var) bool {
	return u.Start.Uses(v) && u.Start.Scale(v) >= 0 || u.Size.Uses(v)
}

func (e Ensemble) changedAxes(l *lowering, w wiring, scope neuron.Scope, in []*ir.Tensor) (uses []changedAxis, err error) {
	before := scope
	before.Shapes = map[string]ir.Shape{}
	for n, x := range in {
		if x != nil {
			before.Shapes[w.sources[n]] = l.writtenItem(x)
		}
	}
	for n, f := range w.connections {
		if slices.ContainsFunc(f.Sources, func(source string) bool { return scope.Shapes[source] == nil }) {
			continue
		}
		spans, err := f.Spans(scope)
		old, oldErr := f.Spans(before)
		if err = cmp.Or(err, oldErr); err != nil {
			return nil, e.Connect[n].wrap(err)
		}
		for d, span := range spans {
			u := changedAxis{span, e.Connect[n], f.Sources[0], d, before.Shapes[f.Sources[0]][d], scope.Shapes[f.Sources[0]][d], false}
			if span.Start.Equal(old[d].Start) && span.Size.Equal(old[d].Size) {
				end := span.Start.Offset() + max(0, (span.Size.Offset()-1)*span.Step)
				u.namesEnd = end > 0 && u.written.Equal(ir.Fixed(end+1))
			}
			if !u.written.Equal(u.now) {
				uses = append(uses, u)
			}
		}
	}
	return uses, nil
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
	if _, scores := node.layer.(scorer); !scores && node.lossWeight == nil {
		return false
	}
	return !slices.ContainsFunc(s.outputs, func(o output) bool { return o.from == node.name }) &&
		!slices.ContainsFunc(s.layers, func(reader *Node) bool {
			return slices.Contains(reader.from, node.name) && (reader.isEnsemble() || !s.onlyScores(reader))
		})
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
