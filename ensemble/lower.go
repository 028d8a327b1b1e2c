package ensemble

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// lowering is the state of one call of Lower.
type lowering struct {
	builder *ir.Builder
	request frontend.Request
	graph   *frontend.Graph
	values  map[string]*ir.Tensor
	params  map[string]*frontend.Param
	result  ir.Output           // the last value that is neither a loss nor a metric
	losses  []ir.Output         // the mean of each loss that is not a metric too
	onCycle map[*ir.Tensor]bool // the values of the cycle that is being lowered
	written *lowering           // the net at the lengths that it writes out, if the request overrides one
	units   map[*Node][]int     // the axes of each ensemble along which a parameter differs
}

// Lower implements frontend.Source.
func (s *source) Lower(request frontend.Request) (*frontend.Graph, error) {
	if written, overridden := s.asWritten(request); overridden {
		return s.lowerOverriding(request, written)
	}
	l, err := s.lower(request, nil)
	if err != nil {
		return nil, err
	}
	return l.graph, nil
}

func (s *source) lower(request frontend.Request, written *lowering) (*lowering, error) {
	g := &frontend.Graph{Program: &ir.Program{}}
	l := &lowering{
		builder: ir.NewBuilder(g.Program, request.Float), request: request, graph: g,
		values: map[string]*ir.Tensor{}, params: map[string]*frontend.Param{}, units: map[*Node][]int{}, written: written,
	}
	scored := len(request.Lengths) == 0
	for _, node := range s.inputs {
		absent := s.lacksLabel(request, node)
		scored = scored && !absent
		t, err := l.input(node, s.batch(request), absent)
		if err != nil {
			return nil, node.errorf("%w", err)
		}
		l.values[node.name], g.Inputs = t, append(g.Inputs, t)
	}
	for _, group := range s.groups {
		var err error
		if isCycle(group) {
			err = l.cycle(group)
		} else if scored || !s.onlyScores(group[0]) {
			err = l.layer(group[0])
		}
		if err != nil {
			return nil, err
		}
	}
	if len(l.losses) > 1 {
		g.Metrics = append(g.Metrics, l.losses...)
	}
	for _, o := range s.outputs {
		g.Outputs = append(g.Outputs, ir.Output{Name: o.name, Tensor: l.values[o.from]})
	}
	if len(s.outputs) == 0 && l.result.Tensor != nil {
		g.Outputs = []ir.Output{l.result}
	}
	if err := g.Program.Verify(); err != nil {
		return nil, s.blame(err)
	}
	return l, nil
}

// blame adds to an error of the verifier the position of the layer that it names.
func (s *source) blame(err error) error {
	for _, node := range s.layers {
		if cause, ok := strings.CutPrefix(err.Error(), fmt.Sprintf("layer %q, ", node.name)); ok {
			return node.errorf("%s", cause)
		}
	}
	return err
}

// input returns the tensor of one. If it is absent, nothing will read it, and its open sizes are 1.
func (l *lowering) input(n *Node, batch ir.Index, absent bool) (*ir.Tensor, error) {
	shape, given := l.request.ShapeOf(n.name)
	if !given {
		shape = append(ir.Shape{batch}, ir.Dims(n.shape...)...)
	}
	_, overrides := l.request.Lengths[n.name]
	fits := func(size ir.Index, want int) bool { return overrides || want == -1 || size.Equal(ir.Fixed(want)) }
	switch open := !given && slices.Contains(n.shape, -1); {
	case absent:
		for d, size := range n.shape {
			shape[1+d] = ir.Fixed(max(size, 1))
		}
	case open && len(l.request.Values) > 0:
		return nil, errors.New("it must be given, since the file leaves its sizes open")
	case open:
		return nil, fmt.Errorf("the file leaves sizes of its items open, %v, and no data settles them: give the whole shape, batch first, as in %s",
			n.shape, frontend.ShapeFlag(n.name, shape.Extents()))
	case len(shape) == 0 || !slices.EqualFunc(shape[1:], n.shape, fits):
		return nil, fmt.Errorf("shape %v is not a batch of items of shape %v", shape, n.shape)
	}
	l.builder.SetLayer(n.name)
	if err := l.checkShape(shape); err != nil {
		return nil, err
	}
	dtype := n.dtype
	if dtype == ir.F32 {
		dtype = l.request.Float
	}
	return ir.NewShaped(ir.Input, n.name, dtype, shape), nil
}

// checkShape refuses shapes with no elements, and those whose count the next layer could overflow.
func checkShape(shape []int) error {
	const maxAxes, maxElements = 32, 1 << 40
	if len(shape) > maxAxes {
		return fmt.Errorf("its shape has %d axes, more than the limit of %d", len(shape), maxAxes)
	}
	elements := 1.0
	for _, size := range shape {
		if size < 1 {
			return fmt.Errorf("shape %v has no elements", shape)
		}
		elements *= float64(size)
	}
	if elements > maxElements {
		return fmt.Errorf("shape %v has more than 2^40 elements", shape)
	}
	return nil
}

// checkShape also requires of a call that no axis with a limit is empty.
func (l *lowering) checkShape(shape ir.Shape) error {
	if slices.ContainsFunc(shape, func(n ir.Index) bool { return !l.builder.Require(n.Plus(-1), "it has elements") }) {
		return fmt.Errorf("shape %v has no elements", shape)
	}
	return checkShape(shape.Extents())
}

// layer adds a layer. Its errors name it.
func (l *lowering) layer(node *Node) error {
	if err := l.add(node); err != nil {
		return node.errorf("%w", err)
	}
	pinned := func(x *ir.Tensor) bool { return slices.ContainsFunc(x.Sizes(), (*ir.Size).Pinned) }
	if l.request.Pinned() || slices.ContainsFunc(l.sources(node), pinned) {
		return &frontend.FixedError{Layer: node.name, Why: "needs as a number the length of an axis that varies"}
	}
	return nil
}

func (l *lowering) add(node *Node) error {
	l.builder.SetLayer(node.name)
	s := newScope(l, node)
	value, err := s.build()
	if err != nil {
		return err
	}
	if err := s.applyRules(); err != nil {
		return err
	}
	l.builder.SetLayer(node.name)
	l.values[node.name] = value
	l.graph.Layers = append(l.graph.Layers, frontend.Layer{
		Name: node.name, Type: node.kind, From: slices.Clone(node.from), Value: value, Position: node.position, Surrogate: s.surrogate, Neuron: s.neuron,
	})
	if s.metric {
		l.graph.Metrics = append(l.graph.Metrics, ir.Output{Name: node.name, Tensor: ops.MeanOfAll(l.builder, value)})
	}
	switch {
	case node.lossWeight != nil:
		return l.addLoss(value, *node.lossWeight)
	case s.loss:
		return l.addLoss(value, 1)
	case !s.metric:
		l.result = ir.Output{Name: node.name, Tensor: value}
	}
	return nil
}

// sources returns the values that a layer reads. On a cycle, those that are not known yet are nil.
func (l *lowering) sources(node *Node) []*ir.Tensor {
	in := make([]*ir.Tensor, len(node.from))
	for i, name := range node.from {
		in[i] = l.values[name]
	}
	return in
}

// batch returns how many items a layer with these sources has. With none, it has as many as the first input.
func (l *lowering) batch(sources []*ir.Tensor) ir.Index {
	return cmp.Or(cmp.Or(sources...), l.graph.Inputs[0]).Length(0)
}

// build runs the layer's Build, and returns a value that one of the layer's own stages defines.
func (s *Scope) build() (value *ir.Tensor, err error) {
	defer recovered(&err, "Build")
	first := len(s.builder.Program().Stages)
	value, err = s.node.layer.Build(s, s.lowering.sources(s.node))
	if err = cmp.Or(s.err, err); err != nil {
		return nil, err
	}
	if value == nil {
		return nil, errors.New("its Build returned no value")
	}
	if !slices.ContainsFunc(s.builder.Program().Stages[first:], func(stage *ir.Stage) bool { return stage.Out == value }) {
		value = ops.Apply(s.builder, "copy", value, func(x *ir.Expr) *ir.Expr { return x })
	}
	return value, s.lowering.checkShape(value.Lengths())
}

func (l *lowering) addLoss(value *ir.Tensor, weight float64) error {
	if math.IsNaN(weight) || math.IsInf(weight, 0) {
		return fmt.Errorf("loss_weight is %v, but must be finite", weight)
	}
	if weight == 0 {
		return nil
	}
	term, earlier := ops.MeanOfAll(l.builder, value), l.graph.Loss
	if name := l.builder.Layer(); !slices.ContainsFunc(l.graph.Metrics, func(m ir.Output) bool { return m.Name == name }) {
		l.losses = append(l.losses, ir.Output{Name: name, Tensor: term})
	}
	l.graph.Loss = l.builder.Map("loss", nil, func([]ir.Index) *ir.Expr {
		weighted := term.At().Cast(l.builder.Float()).Mul(ir.Num(weight))
		if earlier == nil {
			return weighted
		}
		return earlier.At().Add(weighted)
	})
	return nil
}
