package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// coded is a tensor whose elements are (code - origin) * scale, with codes that fit a byte; or else see areHalves.
type coded struct {
	axes                []*ir.Var // of the tensor, which the expressions use
	code, origin, scale *ir.Expr
	codes               interval
}

// at returns one of c's expressions at some subscripts.
func (c *coded) at(e *ir.Expr, at []ir.Index) *ir.Expr { return e.Substitute(ir.Bind(c.axes, at)) }

// codeFinder recognises coded tensors, through any views and however the steps of decoding are spread over stages.
type codeFinder struct {
	*ranges
	constant func(*ir.Tensor) bool
}

func newCodeFinder(p *ir.Program, constant func(*ir.Tensor) bool) *codeFinder {
	return &codeFinder{newRanges(p.Definitions()), constant}
}

// find returns the codes of t, or nil if it has none.
func (f *codeFinder) find(t *ir.Tensor) *coded {
	axes := ir.NewVars("i", t.Lengths())
	c := f.match(t.At(ir.Indices(axes)...))
	if c == nil {
		return nil
	}
	if origins := f.of(c.origin); origins.low == origins.high {
		c.origin = ir.Const(ir.I32, origins.low)
	}
	c.axes = axes
	return c
}

func (f *codeFinder) match(e *ir.Expr) *coded {
	args := e.Args()
	switch op := e.Op(); {
	case op == ir.OpRead && f.definition(e) != nil:
		if c := f.match(f.definition(e)); c != nil && (c.code.Op() == ir.OpRead || e.DType() != ir.U8) {
			return c
		}
	case op == ir.OpFromBits:
		return matchHalves(e)
	case op == ir.OpCast && !args[0].DType().IsFloat() && f.of(args[0]).within(intervalOf(e.DType())):
		return f.match(args[0])
	case (op == ir.OpSub || op == ir.OpAdd) && e.DType() != ir.U8 && len(args[1].Vars()) <= len(args[0].Vars()):
		if c := f.match(args[0]); c != nil && c.scale.Is(1) && !c.areHalves() {
			c.origin = ir.Binary(map[ir.Op]ir.Op{ir.OpSub: ir.OpAdd, ir.OpAdd: ir.OpSub}[op], c.origin, integral(args[1]))
			return c
		}
	case op == ir.OpMul && e.DType() == ir.F32:
		for n, factor := range args {
			if len(factor.Vars()) < len(args[1-n].Vars()) {
				continue
			}
			if c := f.match(factor); c != nil && !c.areHalves() {
				c.scale = c.scale.Mul(args[1-n])
				return c
			}
		}
	}
	if e.DType().IsFloat() || e.DType() == ir.Bool || len(e.Vars()) == 0 || !f.of(e).fits(8) {
		return nil
	}
	return &coded{code: e, origin: ir.Const(ir.I32, 0), scale: ir.Const(ir.F32, 1), codes: f.of(e)}
}

// integral returns the integer that e is a cast of, or else e.
func integral(e *ir.Expr) *ir.Expr {
	switch {
	case e.Op() == ir.OpCast && e.DType().IsFloat() && !e.Args()[0].DType().IsFloat():
		return e.Args()[0].Cast(ir.I32)
	case e.Op() == ir.OpConst && e.Number() == float64(int16(e.Number())):
		return e.Cast(ir.I32)
	}
	return e
}

// definition returns the body of the element-wise stage that e reads, at e's subscripts, or nil.
func (f *codeFinder) definition(e *ir.Expr) *ir.Expr {
	s := f.stages[e.Tensor()]
	if s == nil || s.Kind != ir.Map || s.Loop != nil || !s.Out.Inside(e.Indices()).Is(1) {
		return nil
	}
	return s.Body.Substitute(ir.Bind(s.Axes, e.Indices()))
}

// unfolded returns e with the stages that unpack its integers written out, so that none of them need be stored.
func (f *codeFinder) unfolded(e *ir.Expr) *ir.Expr {
	return e.Rewrite(func(node *ir.Expr) *ir.Expr {
		if node.Op() != ir.OpRead || node.DType() != ir.I32 && node.DType() != ir.I64 || !f.of(node).fits(8) {
			return node
		}
		if body := f.definition(node); body != nil && len(ir.Nodes(body)) < maxInlinedNodes/ir.WordBytes {
			return f.unfolded(body)
		}
		return node
	})
}

// layerProduct is a stage that sums data times weights, in which many results share each datum.
type layerProduct struct {
	*ir.Stage
	data, weights *ir.Expr // reads
	// depth is the longest summed variable that runs along an axis of each, which for the data is axis.
	depth *ir.Var
	axis  int
}

// minColumns is the fewest results that must share a datum for it to be worth rounding and packing.
const minColumns = 4

// asLayerProduct views s as a layerProduct. Its weights are the constant factor, if it has one.
func (f *codeFinder) asLayerProduct(s *ir.Stage) (p layerProduct, ok bool) {
	if s.Kind != ir.Reduce || s.Reducer != ir.Sum || s.Stream != nil || s.Body.DType() != ir.F32 && s.Body.DType() != ir.I32 || f.constant(s.Out) {
		return p, false
	}
	body := s.Body
	if isRead(body) && f.definition(body) != nil { // a neuron's terms
		body = f.definition(body)
	}
	if factorsIfReads(body) == nil {
		return p, false
	}
	p = layerProduct{Stage: s, data: body.Args()[0], weights: body.Args()[1]}
	if f.constant(p.data.Tensor()) {
		p.data, p.weights = p.weights, p.data
	}
	for _, v := range loops(s.Over) {
		if axis := soleAxis(p.data, v); axis >= 0 && soleAxis(p.weights, v) >= 0 && (p.depth == nil || v.Extent() > p.depth.Extent()) {
			p.depth, p.axis = v, axis
		}
	}
	isColumn := func(v *ir.Var) bool {
		return p.weights.Uses(v) && !slices.ContainsFunc(p.data.Indices(), func(i ir.Index) bool { return i.Scale(v) != 0 })
	}
	plain := p.data.Number() == 0 && p.weights.Tensor().Inside(p.weights.Indices()).Is(1) && ir.ShapeOf(s.Over).IsFixed() &&
		!slices.ContainsFunc(loops(s.Over), func(v *ir.Var) bool { return !p.weights.Uses(v) })
	return p, plain && p.depth != nil && ir.Volume(keep(s.Axes, isColumn)) >= minColumns && (s.Loop == nil || !p.weights.Uses(s.Loop.Step))
}

// soleAxis returns the one axis of a read that v runs along, in steps of 1 and with no window or padding, or -1.
func soleAxis(read *ir.Expr, v *ir.Var) int {
	at := read.Indices()
	d := slices.IndexFunc(at, func(i ir.Index) bool { return i.Uses(v) })
	if d < 0 || at[d].Scale(v) != 1 || slices.ContainsFunc(at[d+1:], func(i ir.Index) bool { return i.Uses(v) }) {
		return -1
	}
	length, start := read.Tensor().Length(d), at[d].Sub(v.Index())
	if !length.IsFixed() || !at[d].Within(length.Offset()) || start.Uses(v) || !start.Mod(v.Extent()).Equal(ir.Index{}) {
		return -1
	}
	return d
}

// suits reports whether the data can be read in aligned runs of so many, the last of which may leave their tensor.
func (p layerProduct) suits(run int) bool {
	return p.depth.Extent()%run == 0 || p.depth.Extent() == p.data.Tensor().Length(p.axis).Extent()
}

// blockOf returns how many neighbouring terms along the depth share the values of the expressions. That is 0 if all terms do.
func (p layerProduct) blockOf(expressions ...*ir.Expr) int {
	if !slices.ContainsFunc(expressions, func(e *ir.Expr) bool { return usesAny(e, p.Over) }) {
		return 0
	}
	const longest = 256
	for block := min(longest, ceilDiv(p.depth.Extent(), ir.WordBytes)*ir.WordBytes); block > 1; block -= ir.WordBytes {
		within := ir.NewVar("k", block)
		at := map[*ir.Var]ir.Index{p.depth: ir.NewVar("k", ceilDiv(p.depth.Extent(), block)).Index().Times(block).Add(within.Index())}
		if !slices.ContainsFunc(expressions, func(e *ir.Expr) bool { return e.Substitute(at).Uses(within) }) {
			return block
		}
	}
	return 1
}

// divided returns the summed variables with the depth replaced by some others.
func (p layerProduct) divided(digits ...*ir.Var) []*ir.Var {
	n := slices.Index(p.Over, p.depth)
	return slices.Concat(p.Over[:n], digits, p.Over[n+1:])
}

// term returns e at one position along the depth.
func (p layerProduct) term(e *ir.Expr, position ir.Index) *ir.Expr {
	return e.Substitute(map[*ir.Var]ir.Index{p.depth: position})
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// replacedAt returns a copy of a list with another item at one place.
func replacedAt[S ~[]T, T any](items S, at int, item T) S {
	items = slices.Clone(items)
	items[at] = item
	return items
}
