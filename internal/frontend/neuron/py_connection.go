package neuron

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-python/gpython/ast"
	"github.com/go-python/gpython/py"

	"github.com/latte/latte/internal/ir"
)

// Formula is an ensemble's size, such as x.shape[1] // 2, or a connection, such as x[:, y-1:y+2].
type Formula struct {
	// Sources names what the formula mentions. A connection's own source comes first.
	Sources []string
	source  *source
	root    ast.Expr
}

// Scope holds what the names in a Formula stand for.
type Scope struct {
	Shapes map[string]ir.Shape // of one item of each source
	Axes   map[string]ir.Index
	Args   map[string]float64
}

// ParseSize reads the size of an axis.
func ParseSize(text string) (*Formula, error) { return parseFormula(text, nil) }

// ParseConnection reads a source's name, and the subscripts that may follow it.
func ParseConnection(text string) (*Formula, error) {
	name, subscripts, sliced := strings.Cut(text, "[")
	if name = strings.TrimSpace(name); name == "" {
		return nil, errors.New(`a connection starts with its source's name, as in "image[:, y-1:y+2]"`)
	}
	if !sliced {
		return &Formula{Sources: []string{name}}, nil
	}
	f, err := parseFormula("_["+subscripts, []string{name})
	if err != nil {
		return nil, err
	}
	if root, ok := f.root.(*ast.Subscript); !ok || nameOf(root.Value) != "_" {
		return nil, errors.New("a connection is one source with one pair of brackets: separate the subscripts by commas, and compute in the neuron")
	}
	walk([]ast.Expr{f.root}, func(node ast.Ast) {
		if inner, ok := node.(*ast.Subscript); ok && node != f.root && err == nil {
			if data, ok := inner.Value.(*ast.Name); ok {
				err = fmt.Errorf(`a connection cannot take a subscript from data: connect the whole axis and the position, `+
					`as in {table: "%s[:]", at: "%s[o]"}, and read self.table[self.at] in the neuron`, name, data.Id)
			}
		}
	})
	return f, err
}

// IsBare reports whether a connection has no subscripts.
func (f *Formula) IsBare() bool { return f.root == nil }

// Variables returns the names in a connection's subscripts that can only be axes, from left to right.
func (f *Formula) Variables(scope Scope) (found []string) {
	root, ok := f.root.(*ast.Subscript)
	if !ok {
		return nil
	}
	others := map[ast.Ast]bool{root.Value: true}
	walk([]ast.Expr{root}, func(node ast.Ast) {
		switch n := node.(type) {
		case *ast.Attribute:
			others[n.Value] = true
		case *ast.Call:
			others[n.Func] = true
		case *ast.Name:
			if _, isArg := scope.Args[string(n.Id)]; !isArg && !others[n] {
				found = append(found, string(n.Id))
			}
		}
	})
	return found
}

// PlainSubscripts returns, for each subscript of a source of the given rank, the name that is all of it, or "".
func (f *Formula) PlainSubscripts(rank int) (names []string) {
	if root, ok := f.root.(*ast.Subscript); ok {
		for _, slicer := range slicersFor(root, rank) {
			name := ""
			if index, ok := slicer.(*ast.Index); ok {
				name = nameOf(index.Value)
			}
			names = append(names, name)
		}
	}
	return names
}

func parseFormula(text string, sources []string) (*Formula, error) {
	s, tree, err := parse("", strings.Join(strings.Fields(text), " "), py.EvalMode)
	if err == nil {
		err = catch(func() { s.checkSyntax(tree) })
	}
	if err != nil {
		return nil, err
	}
	f := &Formula{sources, s, tree.(*ast.Expression).Body}
	walk([]ast.Expr{f.root}, func(node ast.Ast) {
		if name, ok := strings.CutSuffix(nameOf(node), ".shape"); ok && !slices.Contains(f.Sources, name) {
			f.Sources = append(f.Sources, name)
		}
	})
	return f, nil
}

// Mentions reports whether a name occurs in f.
func (f *Formula) Mentions(name string) bool { return f.root != nil && names{}.addUses(f.root)[name] }

func (f *Formula) interpreter(scope Scope) *interpreter {
	in := newInterpreter(&module{source: f.source}, NewTrace(ir.NewBuilder(&ir.Program{}, ir.F64), ir.Fixed(1), nil))
	for name, x := range scope.Args {
		if in.globals[name] = ir.Const(ir.F64, x); x == math.Trunc(x) {
			in.globals[name] = in.whole(x)
		}
	}
	for name, i := range scope.Axes {
		in.globals[name] = ir.Value(i)
	}
	for name, shape := range scope.Shapes {
		in.variables[name+".shape"] = integers(shape)
	}
	return in
}

// Size evaluates a formula from ParseSize.
func (f *Formula) Size(scope Scope) (size ir.Index, err error) {
	in := f.interpreter(scope)
	err = catch(func() {
		v := in.asInteger(f.root, in.eval(f.root))
		if size = v.Index(); size.IsFixed() || !isLength(size) {
			size = ir.Fixed(in.asFixed(f.root, v, "a size"))
		}
	})
	return size, err
}

// Spans evaluates a formula from ParseConnection.
func (f *Formula) Spans(scope Scope) ([]Span, error) {
	root, ok := f.root.(*ast.Subscript)
	if !ok {
		return nil, nil
	}
	shape := scope.Shapes[f.Sources[0]]
	slicers := slicersFor(root, len(shape))
	if len(slicers) > len(shape) {
		return nil, fmt.Errorf("%d subscripts, but an item of %s has shape %v: the batch axis takes none", len(slicers), f.Sources[0], shape)
	}
	in, spans := f.interpreter(scope), make([]Span, len(slicers))
	for d, slicer := range slicers {
		if err := catch(func() { spans[d] = in.span(root, slicer, shape[d]) }); err != nil {
			return nil, fmt.Errorf("subscript %d: %w", d+1, err)
		}
	}
	return spans, nil
}

// slicersFor returns the subscripts of a source of the given rank, with an ellipsis written out.
func slicersFor(root *ast.Subscript, rank int) []ast.Slicer {
	slicers := slicersOf(root.Slice)
	if at := slices.IndexFunc(slicers, isEllipsis); at >= 0 {
		return slices.Concat(slicers[:at], slices.Repeat([]ast.Slicer{&ast.Slice{}}, max(0, rank-len(slicers)+1)), slicers[at+1:])
	}
	return slicers
}

func slicersOf(slicer ast.Slicer) []ast.Slicer {
	if several, ok := slicer.(*ast.ExtSlice); ok {
		return several.Dims
	}
	if index, ok := slicer.(*ast.Index); ok {
		if t, ok := index.Value.(*ast.Tuple); ok {
			var slicers []ast.Slicer
			for _, element := range t.Elts {
				slicers = append(slicers, &ast.Index{Value: element})
			}
			return slicers
		}
	}
	return []ast.Slicer{slicer}
}

func isEllipsis(slicer ast.Slicer) bool {
	index, ok := slicer.(*ast.Index)
	if ok {
		_, ok = index.Value.(*ast.Ellipsis)
	}
	return ok
}

// span evaluates the subscript of an axis of the given size.
func (in *interpreter) span(at ast.Ast, slicer ast.Slicer, size ir.Index) Span {
	slice, ok := slicer.(*ast.Slice)
	if !ok {
		return One(in.affine(slicer.(*ast.Index).Value, ir.Index{}))
	}
	step := 1
	if slice.Step != nil {
		step = in.asFixed(slice.Step, in.eval(slice.Step), "a step")
	}
	first, end := ir.Index{}, size
	if step < 0 {
		first, end = size.Plus(-1), ir.Fixed(-1)
	}
	start := in.affine(slice.Lower, first)
	distance := in.affine(slice.Upper, end).Sub(start).Times(cmp.Compare(step, 0))
	switch _, longest := distance.Bounds(); {
	case step == 0:
		in.fail(at, "a step cannot be 0")
	case longest < 1:
		in.fail(at, "the window is empty; a negative bound does not count from the end, so write SOURCE.shape[n]-1 for that")
	}
	stride := max(step, -step)
	return Span{Start: start, Size: distance.Plus(stride - 1).Div(stride), Step: step}
}

func (in *interpreter) affine(e ast.Expr, omitted ir.Index) ir.Index {
	if e == nil {
		return omitted
	}
	i := in.asInteger(e, in.eval(e))
	if !isAffine(i) {
		in.fail(e, "it is not affine: add the axes, and use *, // and %% with constants; to clamp, set border: clamp")
	}
	if magnitude(i) > largestIndex {
		in.fail(e, "it is beyond 2^40")
	}
	return i.Index()
}

// IsName reports whether Python would take the text for a variable's name.
func IsName(text string) bool {
	f, err := ParseSize(text)
	if err != nil {
		return false
	}
	name, ok := f.root.(*ast.Name)
	return ok && string(name.Id) == text
}
