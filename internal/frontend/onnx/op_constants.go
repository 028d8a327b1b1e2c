package onnx

import (
	"math"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

var constantOperators = []operator{
	{"BlackmanWindow", 17, 1, 1, window(0.42, -0.5, 0.08), ""},
	{"Constant", 1, 0, 0, constantNode, "Not sparse."},
	{"ConstantOfShape", 9, 1, 1, constantOfShape, ""},
	{"EyeLike", 9, 1, 1, eyeLike, ""},
	{"HammingWindow", 17, 1, 1, hammingWindow, ""},
	{"HannWindow", 17, 1, 1, window(0.5, -0.5), ""},
	{"Range", 11, 3, 3, arithmeticRange, ""},
	{"Shape", 1, 1, 1, shapeOf, ""},
	{"Size", 1, 1, 1, sizeOf, ""},
}

func constantNode(n *node) *ir.Tensor {
	n.require(len(n.attributes) == 1, "it has %d attributes, but needs exactly one value", len(n.attributes))
	switch {
	case n.hasAttribute("value"):
		n.outputs[0] = n.constantOf(n.attribute("value", tensorKind).Tensor, n.name)
	case n.hasAttribute("value_int"):
		return intConstant(n.name, []int{n.intAttr("value_int", 0)})
	case n.hasAttribute("value_ints"):
		values := n.intsAttr("value_ints")
		return intConstant(n.name, values, len(values))
	case n.hasAttribute("value_float"):
		return n.floatConstant([]float64{n.floatAttr("value_float", 0)})
	case n.hasAttribute("value_floats"):
		values := n.floatsAttr("value_floats")
		return n.floatConstant(values, len(values))
	}
	return nil
}

func (n *node) floatConstant(values []float64, shape ...int) *ir.Tensor {
	return constant(n.name, array.FromFloats(n.b.Float(), values, shape...))
}

func constantOfShape(n *node) *ir.Tensor {
	fill := &value{tensor: n.floatConstant([]float64{0}), elem: typeFloat}
	if a := n.attribute("value", tensorKind); a != nil {
		fill = n.constantOf(a.Tensor, n.name)
	}
	n.require(isSingle(fill.tensor), "its value has shape %v, but must be one number", fill.tensor.Lengths())
	n.setAs(0, n.compute(n.sizes(0), func([]ir.Index) *ir.Expr { return only(fill.tensor) }), fill.elem)
	return nil
}

// only reads a tensor of one element.
func only(t *ir.Tensor) *ir.Expr { return t.At(make([]ir.Index, t.Rank())...) }

func eyeLike(n *node) *ir.Tensor {
	x, k := n.in(0), clamp(n.intAttr("k", 0), -maxElements, maxElements)
	n.require(x.Rank() == 2, "its input has shape %v, but must be a matrix", x.Lengths())
	elem := dataType(n.intAttr("dtype", int(n.inputs[0].elem)))
	n.setAs(0, n.compute(x.Lengths(), func(i []ir.Index) *ir.Expr {
		return ir.InRange(i[1].Sub(i[0]).Plus(-k), 1).Cast(n.dtype(elem))
	}), elem)
	return nil
}

func clamp(x, low, high int) int { return max(low, min(x, high)) }

// ceilDiv returns a / b rounded up, for a >= 0 and b > 0.
func ceilDiv(a, b int) int { return a/b + min(a%b, 1) }

func arithmeticRange(n *node) *ir.Tensor {
	n.ignore("stash_type") // Nothing is computed in less than float32.
	if n.folder.isGiven(n.in(0)) || n.folder.isGiven(n.in(1)) {
		return n.varyingRange()
	}
	var known [3]float64
	var exact [3]*ir.Expr
	for i := range known {
		a := n.known(i)
		n.require(a.Len() == 1 && a.DType == n.in(0).DType(), "its inputs must be single numbers of one type")
		known[i], exact[i] = a.At(0), only(copyOf(n.name, a))
	}
	count := math.Ceil((known[1] - known[0]) / known[2])
	n.require(known[2] != 0 && count <= maxElements, "it cannot count from %g to %g in steps of %g", known[0], known[1], known[2])
	return n.compute(ir.Dims(int(max(count, 0))), func(i []ir.Index) *ir.Expr {
		return exact[0].Add(ir.Value(i[0]).Cast(n.in(0).DType()).Mul(exact[2]))
	})
}

// varyingRange is a Range whose ends only the run may know.
func (n *node) varyingRange() *ir.Tensor {
	n.sameType(n.allInputs()...)
	n.require(isSingle(n.numbers(0)) && isSingle(n.in(1)) && isSingle(n.in(2)), "its inputs must be single numbers of one type")
	dtype, delta := n.in(0).DType(), n.known(2).At(0)
	n.require(delta != 0 && (dtype.IsFloat() || math.Abs(delta) <= maxSize), "it cannot count in steps of %g", delta)
	start, limit := n.folder.resolve(only(n.in(0))), only(n.in(1))
	var count ir.Index
	if dtype.IsFloat() {
		count = n.index(limit.Cast(ir.F64).Sub(start.Cast(ir.F64)).Div(ir.Num(delta)).Ceil())
	} else {
		count = steps(n.index(start), n.index(limit), int(delta))
	}
	return n.compute(ir.Shape{n.settle(count.Max(ir.Fixed(0)), "its length")}, func(i []ir.Index) *ir.Expr {
		return start.Add(ir.Value(i[0]).Cast(dtype).Mul(ir.Const(dtype, delta)))
	})
}

// steps returns how many steps from start stay short of end. It is not positive if there is none.
func steps(start, end ir.Index, step int) ir.Index {
	if step < 0 {
		start, end, step = end, start, -step
	}
	return end.Sub(start).Plus(step - 1).Div(step)
}

// list returns numbers as an int64 tensor: a scalar, or a vector if it is given that shape.
func (n *node) list(numbers ir.Shape, shape ...int) *ir.Tensor {
	if numbers.IsFixed() {
		return intConstant(n.name, numbers.Ints(), shape...)
	}
	values := make([]*ir.Expr, len(numbers))
	for k, i := range numbers {
		values[k] = ir.Value(i)
	}
	return n.compute(ir.Dims(shape...), func(i []ir.Index) *ir.Expr { return ir.Choose(ir.Flatten(i, shape), values...) })
}

func shapeOf(n *node) *ir.Tensor {
	shape := n.in(0).Lengths()
	if n.opset >= 15 {
		bound := func(name string, otherwise int) int {
			return clamp(fromEnd(n.intAttr(name, otherwise), len(shape)), 0, len(shape))
		}
		start := bound("start", 0)
		shape = shape[start:max(start, bound("end", len(shape)))]
	}
	n.setAs(0, n.list(shape, len(shape)), typeInt64)
	return nil
}

// fromEnd resolves a position that counts from the end if it is negative.
func fromEnd(position, size int) int {
	if position < 0 {
		return position + size
	}
	return position
}

func sizeOf(n *node) *ir.Tensor {
	n.setAs(0, n.list(ir.Shape{n.in(0).Lengths().Len()}), typeInt64)
	return nil
}

func hammingWindow(n *node) *ir.Tensor {
	if n.opset < 29 {
		return window(25.0/46, -21.0/46)(n)
	}
	return window(n.floatAttr("alpha", 0.54), -n.floatAttr("beta", 0.46))(n)
}

// window returns the operator whose element i is the sum of weights[k] * cos(2 pi k i / period).
func window(weights ...float64) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor {
		size, elem := n.knownInt(0), dataType(n.intAttr("output_datatype", int(typeFloat)))
		period := float64(size)
		if n.intAttr("periodic", 1) == 0 {
			period--
		}
		n.setAs(0, n.compute(ir.Dims(size), func(i []ir.Index) *ir.Expr {
			sum := ir.Const(n.b.Float(), weights[0])
			for k := 1; k < len(weights); k++ {
				angle := ir.Value(i[0]).Cast(n.b.Float()).Mul(ir.Num(2 * math.Pi * float64(k) / period))
				sum = sum.Add(ir.Unary(ir.OpCos, angle).Mul(ir.Num(weights[k])))
			}
			return sum.Cast(n.dtype(elem))
		}), elem)
		return nil
	}
}
