package onnx

import (
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

const runsSeed = "The run's seed is used, not the node's."

var randomOperators = []operator{
	{"Bernoulli", 15, 1, 1, bernoulli, runsSeed},
	{"RandomNormal", 1, 0, 0, randomNormal, runsSeed},
	{"RandomNormalLike", 1, 1, 1, randomNormal, runsSeed},
	{"RandomUniform", 1, 0, 0, randomUniform, runsSeed},
	{"RandomUniformLike", 1, 1, 1, randomUniform, runsSeed},
}

// draw makes the node's output of independent samples. It has the shape and type of the input, or those of the attributes.
func (n *node) draw(sample func(i []ir.Index, counter ir.Index) *ir.Expr) *ir.Tensor {
	n.ignore("seed")
	var shape ir.Shape
	elem := typeFloat
	if n.has(0) {
		shape, elem = n.in(0).Lengths(), n.inputs[0].elem
	} else {
		n.needs("shape")
		shape = ir.Dims(n.intsAttr("shape")...)
	}
	elem = dataType(n.intAttr("dtype", int(elem)))
	n.setAs(0, n.compute(shape, func(i []ir.Index) *ir.Expr { return sample(i, shape.Flatten(i)).Cast(n.dtype(elem)) }), elem)
	return nil
}

func randomUniform(n *node) *ir.Tensor {
	low, high := n.floatAttr("low", 0), n.floatAttr("high", 1)
	return n.draw(func(_ []ir.Index, counter ir.Index) *ir.Expr {
		return n.b.Random(counter).Mul(ir.Num(high - low)).Add(ir.Num(low))
	})
}

func randomNormal(n *node) *ir.Tensor {
	mean, deviation := n.floatAttr("mean", 0), n.floatAttr("scale", 1)
	return n.draw(func(_ []ir.Index, counter ir.Index) *ir.Expr {
		return ops.Normal(n.b, counter).Mul(ir.Num(deviation)).Add(ir.Num(mean))
	})
}

func bernoulli(n *node) *ir.Tensor {
	odds := floating(n, 0)
	return n.draw(func(i []ir.Index, counter ir.Index) *ir.Expr { return n.b.Random(counter).Less(odds.At(i...)) })
}
