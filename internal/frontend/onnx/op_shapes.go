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
	return n.reshape(x, n.batch.reshape(n.proto, x.Shape(), func() []int {
		return n.resolveShape(x, n.knownInts(1), literalZeros)
	}))
}

// resolveShape fills in the 0 that copies a size and the -1 that takes what is left.
func (n *node) resolveShape(x *ir.Tensor, shape []int, literalZeros bool) []int {
	for d, size := range shape {
		if size == 0 && !literalZeros && d < x.Rank() {
			shape[d] = x.Dim(d)
		}
	}
	settled, err := ops.SettleShape(x.Shape(), shape)
	n.check(err)
	return settled
}

func (n *node) reshape(x *ir.Tensor, shape []int) *ir.Tensor {
	n.check(checkShape(shape))
	return n.must(ops.Reshape(n.b, x, shape))
}

func (n *node) flat(x *ir.Tensor) *ir.Tensor { return n.reshape(x, []int{x.Len()}) }

func flatten(n *node) *ir.Tensor {
	x, axis := n.in(0), n.intAttr("axis", 1)
	if axis != x.Rank() {
		axis = n.axis(axis, x.Rank())
	}
	return n.reshape(x, []int{volume(x.Shape()[:axis]), volume(x.Shape()[axis:])})
}

func squeeze(n *node) *ir.Tensor {
	x := n.in(0)
	axes := n.axes(n.movedInts("axes", 1, 13), x.Rank())
	var shape []int
	for d, size := range x.Shape() {
		if slices.Contains(axes, d) {
			n.require(size == 1, "axis %d of shape %v is not 1", d, x.Shape())
		} else if len(axes) > 0 || size != 1 {
			shape = append(shape, size)
		}
	}
	return n.reshape(x, shape)
}

func unsqueeze(n *node) *ir.Tensor {
	x, axes := n.in(0), n.movedInts("axes", 1, 13)
	n.require(axes != nil, "its axes are missing")
	n.check(checkShape(make([]int, len(axes))))
	shape := x.Shape()
	for _, d := range slices.Sorted(slices.Values(n.axes(axes, x.Rank()+len(axes)))) {
		shape = slices.Insert(shape, d, 1)
	}
	return n.reshape(x, shape)
}

func transpose(n *node) *ir.Tensor {
	x, order := n.in(0), n.intsAttr("perm")
	if order == nil {
		order = ops.Span(0, x.Rank())
		slices.Reverse(order)
	}
	n.require(len(order) == x.Rank(), "perm %v does not suit shape %v", order, x.Shape())
	return n.must(ops.Transpose(n.b, x, n.axes(order, x.Rank())))
}

func expand(n *node) *ir.Tensor {
	x, asked := n.in(0), n.knownInts(1)
	n.check(checkShape(asked))
	shape, err := ops.BroadcastShape(x.Shape(), asked)
	n.check(err)
	if slices.Equal(shape, x.Shape()) {
		return x
	}
	return n.compute(shape, func(i []ir.Index) *ir.Expr { return ops.Broadcast(x, i) })
}

func tile(n *node) *ir.Tensor {
	x, repeats := n.in(0), n.knownInts(1)
	n.require(len(repeats) == x.Rank(), "%d repeats do not suit shape %v", len(repeats), x.Shape())
	n.check(checkShape(repeats))
	shape := x.Shape()
	for d := range shape {
		n.check(checkShape([]int{shape[d], repeats[d]}))
		shape[d] *= repeats[d]
	}
	return n.compute(shape, func(i []ir.Index) *ir.Expr {
		at := make([]ir.Index, len(i))
		for d := range at {
			at[d] = i[d].Mod(max(x.Dim(d), 1))
		}
		return x.At(at...)
	})
}

func (n *node) blocks() (x *ir.Tensor, block int) {
	n.needs("blocksize")
	x, block = n.in(0), n.intAttr("blocksize", 0)
	n.require(x.Rank() == 4, "its input has shape %v, but needs 4 axes", x.Shape())
	n.require(block > 0 && block <= maxSize, "blocksize %d is out of range", block)
	return x, block
}

func depthToSpace(n *node) *ir.Tensor {
	x, block := n.blocks()
	depthFirst := n.choice("mode", "DCR", "CRD") == "DCR"
	n.require(x.Dim(1)%(block*block) == 0 && x.Dim(1) > 0, "%d channels do not make blocks of %d by %d", x.Dim(1), block, block)
	channels := x.Dim(1) / (block * block)
	return n.compute([]int{x.Dim(0), channels, x.Dim(2) * block, x.Dim(3) * block}, func(i []ir.Index) *ir.Expr {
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
	n.require(x.Len() > 0 && x.Dim(2)%block == 0 && x.Dim(3)%block == 0, "shape %v does not make blocks of %d by %d", x.Shape(), block, block)
	return n.compute([]int{x.Dim(0), x.Dim(1) * block * block, x.Dim(2) / block, x.Dim(3) / block}, func(i []ir.Index) *ir.Expr {
		channel, inBlock := i[1].Div(block*block), i[1].Mod(block*block)
		if depthFirst {
			channel, inBlock = i[1].Mod(x.Dim(1)), i[1].Div(x.Dim(1))
		}
		return x.At(i[0], channel, i[2].Times(block).Add(inBlock.Div(block)), i[3].Times(block).Add(inBlock.Mod(block)))
	})
}
