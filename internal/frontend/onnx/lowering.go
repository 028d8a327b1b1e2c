package onnx

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// Limits on a lowering, which bound its time and memory.
const (
	maxSteps       = 1 << 20 // nodes and their inputs and outputs, with functions and loops expanded
	numbersPerStep = 64
	maxDepth       = 1 << 12 // of nodes that wait for others: calls, branches, and producers that come late
)

// request says how to lower a model.
type request struct {
	Inputs   []*ir.Tensor
	Declared []valueInfoProto // what the file says of each of Inputs
	// Values is asked for the inputs that decide a shape.
	Values map[string]array.Array
	// Training adds the updates of running statistics.
	Training bool
	// Embedded makes the model part of the builder's current layer. Nodes are
	// then in training mode only if Training is set, and the batch may be another.
	Embedded bool
}

// lowering is the state of one call of lowerGraph.
type lowering struct {
	request
	b       *ir.Builder
	model   *modelProto
	folder  *folder
	weights weights
	batch   *rebatching
	layers  []frontend.Layer
	labels  map[string]int
	named   []string // the labels that were counted, in order
	steps   int
	depth   int
	learned int // how many of the program's stages the folder knows

	varying    []*ir.Size // the sizes of the call
	counts     []count
	selections []selection
	counting   bool // prefer a count to the value that an input has in this call
	counted    bool // a count has been made
}

// failure carries an error from deep in an operator up to lower.
type failure struct{ error }

func fail(err error) { panic(failure{err}) }

// catch, when deferred, stores the error of a failure.
func catch(err *error) {
	switch caught := recover().(type) {
	case nil:
	case failure:
		*err = caught.error
	default:
		panic(caught)
	}
}

// attempt runs one way to lower a node. If that fails, the program is as it was.
func (l *lowering) attempt(lower func()) (err error) {
	undo := l.mark()
	defer func() {
		if err != nil {
			undo()
		}
	}()
	defer catch(&err)
	lower()
	return nil
}

// mark returns the function that takes back all that is lowered from now on.
func (l *lowering) mark() (undo func()) {
	p := l.b.Program()
	program, before, layer := *p, *l, l.b.Layer()
	program.Updates = slices.Clone(p.Updates)
	return func() {
		for _, label := range l.named[len(before.named):] {
			l.labels[label]--
		}
		*p, l.layers, l.named, l.depth = program, before.layers, before.named, before.depth
		l.counts, l.selections, l.learned = before.counts, before.selections, min(l.learned, len(p.Stages))
		l.b.SetLayer(layer)
	}
}

// lowerGraph adds the model's stages to b.
func lowerGraph(b *ir.Builder, m *modelProto, r request) (*frontend.Graph, error) {
	if from, to, differ := r.fileBatch(); differ {
		return lowerRebatched(b, m, r, from, to)
	}
	return lower(b, m, r, nil)
}

// lower tries counts first, unless gradients are to follow. If some operator cannot take one, what it stands for may
// still follow from the inputs' values.
func lower(b *ir.Builder, m *modelProto, r request, batch *rebatching) (g *frontend.Graph, err error) {
	for _, counting := range []bool{!r.Training, false} {
		l := &lowering{
			request: r, b: b, model: m, folder: newFolder(), batch: batch, labels: map[string]int{},
			learned: len(b.Program().Stages), counting: counting,
		}
		if err = l.attempt(func() { g = l.graph() }); err == nil || !counting || !l.counted || slices.ContainsFunc(l.varying, (*ir.Size).Pinned) {
			break
		}
	}
	return g, err
}

func (l *lowering) graph() *frontend.Graph {
	p := l.b.Program()
	first, top := len(p.Stages), l.newScope(l.model.Graph, nil)
	top.opset = l.model.Opset
	l.bindInputs(top)
	l.bindInitializers(top)
	g := &frontend.Graph{Program: p, Inputs: l.Inputs}
	for i, v := range top.run() {
		g.Outputs = l.appendOutput(g.Outputs, l.model.Graph.Outputs[i].Name, v)
	}
	g.Params, g.Layers = l.params(p.Stages[first:], g.Outputs), l.layers
	for _, input := range l.Inputs {
		if l.folder.consulted[input] {
			g.Specialised = append(g.Specialised, input.Name())
		}
	}
	return g
}

// learn tells the folder of the stages that have been added. No loop may be open.
func (l *lowering) learn() {
	stages := l.b.Program().Stages
	l.folder.learn(stages[min(l.learned, len(stages)):])
	l.learned = len(stages)
}

func (l *lowering) bindInputs(top *scope) {
	for i, t := range l.Inputs {
		declared := l.Declared[i]
		if err := checkShape(t.Lengths().Extents()); err != nil {
			fail(fmt.Errorf("input %q: %w", declared.Name, err))
		}
		l.varying = ir.UniteSizes(l.varying, t.Sizes())
		l.folder.sources[t] = func() (array.Array, error) { return l.given(declared.Name, t) }
		dtype, _ := computedDType(declared.Type, l.b.Float())
		if dtype.IsFloat() != t.DType().IsFloat() && !dtype.IsFloat() {
			fail(fmt.Errorf("input %q is %s, but the model takes %s", declared.Name, t.DType(), declared.Type))
		}
		top.define(declared.Name, &value{tensor: cast(l.b, declared.Name, t, dtype), elem: declared.Type})
	}
}

func (l *lowering) given(name string, t *ir.Tensor) (array.Array, error) {
	values, ok := l.Values[name]
	switch {
	case t.IsLimited():
		return values, errVaries
	case !ok && l.Embedded:
		return values, fmt.Errorf("it depends on the values of input %q", name)
	case !ok:
		return values, fmt.Errorf("it depends on the values of input %q, which were not given", name)
	case !slices.Equal(values.Shape, t.Shape()):
		return values, fmt.Errorf("input %q has shape %v, but its values have %v", name, t.Shape(), values.Shape)
	}
	return values.Convert(t.DType()).Clone(), nil // The program outlives the call.
}

func (l *lowering) appendOutput(outputs []ir.Output, name string, v *value) []ir.Output {
	if v.tensor == nil {
		fail(fmt.Errorf("output %q is a sequence, and only tensors can be outputs", name))
	}
	if slices.ContainsFunc(outputs, func(o ir.Output) bool { return o.Name == name }) {
		return outputs
	}
	return append(outputs, ir.Output{Name: name, Tensor: v.tensor})
}

// spend counts steps against maxSteps.
func (l *lowering) spend(steps int) {
	if l.steps += min(steps, maxSteps+1); l.steps > maxSteps {
		fail(fmt.Errorf("the graph has more than %d nodes and edges once its functions and loops are expanded", maxSteps))
	}
}

// scan counts a pass over so many stored numbers, which many nodes may share.
func (l *lowering) scan(numbers int) { l.spend(numbers / numbersPerStep) }

// layerName returns a name that no other node has had.
func (l *lowering) layerName(label string) string {
	l.named = append(l.named, label)
	if l.labels[label]++; l.labels[label] > 1 {
		return l.layerName(fmt.Sprintf("%s#%d", label, l.labels[label]))
	}
	return label
}
