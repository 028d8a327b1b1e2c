package onnx

import (
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var shapeOperators = []operator{
	{"DepthToSpace", 1, 1, 1, depthToSpace, ""},
	{"Expand", 8, 2, 2, expand, ""},
	{"Flatten", 1, 1, 1, flatten, ""},
	{"Identity", 1, 1, 1, identity, ""},
	{"Reshape", 5, 2, 2, reshape, ""},
	{"SpaceToDepth", 1, 1, 1, spaceToDepth, ""},
	{"Squeeze", 1, 1, 2, squeeze, ""},
	{"Tile", 6, 2, 2, tile, ""},
	{"Transpose", 1, 1, 1, transpose, ""},
	{"Unsqueeze", 1, 1, 2, unsqueeze, ""},
}

func identity(n *node) *ir.Tensor {
	n.outputs[0] = n.inputs[0]
	return nil
}

func reshape(n *node) *ir.Tensor {
	x, literalZeros := n.in(0), n.opset >= 14 && n.flag("allowzero")
	return n.reshape(x, n.batch.reshape(n.proto, x.Lengths(), func() ir.Shape {
		return n.resolveShape(x, n.sizes(1), literalZeros)
	}))
}

// resolveShape fills in the 0 that copies a size and the -1 that takes what is left.
func (n *node) resolveShape(x *ir.Tensor, shape ir.Shape, literalZeros bool) ir.Shape {
	for d, size := range shape {
		if size.Equal(ir.Fixed(0)) && !literalZeros && d < x.Rank() {
			shape[d] = x.Length(d)
		}
	}
	settled, err := ops.SettleShape(n.b, x.Lengths(), shape)
	n.check(err)
	return settled
}

func (n *node) reshape(x *ir.Tensor, shape ir.Shape) *ir.Tensor {
	n.checkLengths(shape)
	return n.must(ops.Reshape(n.b, x, shape))
}

func (n *node) flat(x *ir.Tensor) *ir.Tensor { return n.reshape(x, ir.Shape{x.Lengths().Len()}) }

func flatten(n *node) *ir.Tensor {
	x, axis := n.in(0), n.intAttr("axis", 1)
	if axis != x.Rank() {
		axis = n.axis(axis, x.Rank())
	}
	return n.reshape(x, ir.Shape{x.Lengths()[:axis].Len(), x.Lengths()[axis:].Len()})
}

func squeeze(n *node) *ir.Tensor {
	x := n.in(0)
	axes := n.axes(n.movedAxes(1, 13), x.Rank())
	var shape ir.Shape
	var kept []int
	for d, size := range x.Lengths() {
		if slices.Contains(axes, d) {
			n.require(n.atMost(size, ir.Fixed(1)) && n.atMost(ir.Fixed(1), size), "axis %d of shape %v is not 1", d, x.Lengths())
		} else if len(axes) > 0 || !n.isSqueezed(size) {
			shape, kept = append(shape, size), append(kept, d)
		}
	}
	return n.compute(shape, func(i []ir.Index) *ir.Expr {
		at := make([]ir.Index, x.Rank())
		for k, d := range kept {
			at[d] = i[k]
		}
		return x.At(at...)
	})
}

// isSqueezed reports whether a length is 1. One that varies is taken not to be, and the run checks that.
func (n *node) isSqueezed(length ir.Index) bool {
	switch {
	case length.IsFixed():
		return isOne(length)
	case !isCounted(length):
		return n.guess(ir.Value(length).Equal(one)).Is(1)
	}
	n.require(!n.counting, "its rank depends on a length that is computed")
	n.b.Check(n.scalarOf(ir.Value(length).Equal(one).Cast(ir.I64)), 0, 0, "the number of computed lengths that it would squeeze,")
	return false
}

func unsqueeze(n *node) *ir.Tensor {
	x, axes := n.in(0), n.movedAxes(1, 13)
	n.require(axes != nil, "its axes are missing")
	n.check(checkShape(make([]int, len(axes))))
	shape := x.Lengths()
	for _, d := range slices.Sorted(slices.Values(n.axes(axes, x.Rank()+len(axes)))) {
		shape = slices.Insert(shape, d, ir.Fixed(1))
	}
	return n.reshape(x, shape)
}

func transpose(n *node) *ir.Tensor {
	x, order := n.in(0), n.intsAttr("perm")
	if order == nil {
		order = ops.Span(0, x.Rank())
		slices.Reverse(order)
	}
	n.require(len(order) == x.Rank(), "perm %v does not suit shape %v", order, x.Lengths())
	return n.must(ops.Transpose(n.b, x, n.axes(order, x.Rank())))
}

func expand(n *node) *ir.Tensor {
	asked := n.sizes(1)
	n.checkLengths(asked)
	x := n.in(0)
	if slices.ContainsFunc(slices.Concat(x.Lengths(), asked), isCounted) {
		operands := n.stretched(x, n.compute(asked, func([]ir.Index) *ir.Expr { return zero }))
		x, asked = operands[0], operands[1].Lengths()
	}
	shape, err := ops.BroadcastShape(n.b, x.Lengths(), asked)
	n.check(err)
	if shape.Equal(x.Lengths()) {
		return x
	}
	return n.compute(shape, func(i []ir.Index) *ir.Expr { return ops.Broadcast(x, i) })
}

func tile(n *node) *ir.Tensor {
	x, repeats := n.in(0), n.sizes(1)
	n.require(len(repeats) == x.Rank(), "%d repeats do not suit shape %v", len(repeats), x.Lengths())
	n.checkLengths(repeats)
	shape := x.Lengths()
	for d := range shape {
		n.checkLengths(ir.Shape{shape[d], repeats[d]})
		shape[d] = shape[d].Mul(repeats[d])
	}
	return n.compute(shape, func(i []ir.Index) *ir.Expr {
		for d := range i {
			i[d] = ir.Shape{repeats[d], x.Length(d)}.Unflatten(i[d])[1]
		}
		return x.At(i...)
	})
}

func (n *node) blocks() (x *ir.Tensor, block int) {
	n.needs("blocksize")
	x, block = n.in(0), n.intAttr("blocksize", 0)
	n.require(x.Rank() == 4, "its input has shape %v, but needs 4 axes", x.Lengths())
	n.require(block > 0 && block <= maxSize, "blocksize %d is out of range", block)
	return x, block
}

func depthToSpace(n *node) *ir.Tensor {
	x, block := n.blocks()
	depthFirst := n.choice("mode", "DCR", "CRD") == "DCR"
	n.require(x.Dim(1)%(block*block) == 0 && x.Dim(1) > 0, "%d channels do not make blocks of %d by %d", x.Dim(1), block, block)
	channels := x.Dim(1) / (block * block)
	return n.compute(ir.Shape{x.Length(0), ir.Fixed(channels), x.Length(2).Times(block), x.Length(3).Times(block)}, func(i []ir.Index) *ir.Expr {
		inBlock := i[2].Mod(block).Times(block).Add(i[3].Mod(block))
		channel := i[1].Times(block * block).Add(inBlock)
		if depthFirst {
			channel = inBlock.Times(channels).Add(i[1])
		}
		return x.At(i[0], channel, i[2].Div(block), i[3].Div(block))
	})
}

func spaceToDepth(n *node) *ir.Tensor {
	x, block := n.blocks()
	depthFirst := n.choice("mode", "DCR", "CRD") == "DCR"
	rows, columns := x.Length(2).Div(block), x.Length(3).Div(block)
	n.require(!isEmpty(x) && n.b.Same(rows.Times(block), x.Length(2)) && n.b.Same(columns.Times(block), x.Length(3)), "shape %v does not make blocks of %d by %d", x.Lengths(), block, block)
	return n.compute(ir.Shape{x.Length(0), x.Length(1).Times(block * block), rows, columns}, func(i []ir.Index) *ir.Expr {
		channel, inBlock := i[1].Div(block*block), i[1].Mod(block*block)
		if depthFirst {
			channel, inBlock = i[1].Mod(x.Dim(1)), i[1].Div(x.Dim(1))
		}
		return x.At(i[0], channel, i[2].Times(block).Add(inBlock.Div(block)), i[3].Times(block).Add(inBlock.Mod(block)))
	})
}
