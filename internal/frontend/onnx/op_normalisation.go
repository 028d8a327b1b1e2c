package onnx

import (
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var normalisationOperators = []operator{
	{"BatchNormalization", 1, 5, 5, batchNormalization, "With `training_mode`."},
	{"GroupNormalization", 18, 3, 3, groupNormalization, ""},
	{"InstanceNormalization", 1, 3, 3, instanceNormalization, ""},
	{"LRN", 1, 1, 1, localResponse, ""},
	{"LayerNormalization", 1, 2, 3, layerNormalization, ""},
	{"LpNormalization", 1, 1, 1, lpNormalization, ""},
	{"MeanVarianceNormalization", 9, 1, 1, meanVarianceNormalization, ""},
	{"RMSNormalization", 23, 2, 2, rmsNormalization, ""},
	{"SimplifiedLayerNormalization", 1, 2, 2, rmsNormalization, "ONNX Runtime's name for RMSNormalization."},
}

// like returns input i, if it is given, in the type of the first. The norms let their parameters differ in type.
func (n *node) like(i int) *ir.Tensor {
	if !n.has(i) {
		return nil
	}
	return n.cast(floating(n, i), floating(n, 0).DType())
}

func (n *node) norm() ops.Norm {
	n.ignore("stash_type") // Nothing is computed in less than float32.
	return ops.Norm{Weight: n.like(1), Bias: n.like(2), Eps: n.floatAttr("epsilon", float64(float32(1e-5)))}
}

func batchNormalization(n *node) *ir.Tensor {
	n.ignore("is_test")
	if n.intAttr("spatial", 1) == 0 && n.in(1).Rank() > 1 { // Each position is a channel of its own.
		x := n.floats(0, 2)
		flat := n.on(n.reshape(x, ir.Shape{x.Length(0), x.Lengths()[1:].Len()}), n.flat(n.in(1)), n.flat(n.in(2)), n.flat(n.in(3)), n.flat(n.in(4)))
		n.require(!n.wants(1), "spatial = 0 is not supported in training mode")
		n.freeze(n.in(3))
		n.freeze(n.in(4))
		return n.reshape(batchNormalization(flat), x.Lengths())
	}
	x, norm, momentum := n.in(0), n.norm(), n.floatAttr("momentum", float64(float32(0.9)))
	n.freeze(n.in(3))
	n.freeze(n.in(4))
	training := n.wants(1) // Before opset 14, the outputs say so.
	if n.opset >= 14 {
		training = n.flag("training_mode")
	}
	running := ops.Moments{Mean: n.like(3), Variance: n.like(4)}
	if !training || !n.trainingMode() {
		for i, t := range []*ir.Tensor{running.Mean, running.Variance, running.Mean, running.Variance} {
			n.set(1+i, t)
		}
		return n.must(ops.BatchNorm(n.b, x, norm, running))
	}
	y, batch, err := ops.BatchNormTraining(n.b, x, norm)
	n.check(err)
	// The stored variance is unbiased, as in PyTorch and the batch_norm layer. The node's output is not, as in ONNX.
	count := float64(x.Room() / max(x.Dim(1), 1)) // Only training uses it, and then no axis varies.
	n.track(1, batch.Mean, momentum, 1)
	n.track(2, batch.Variance, momentum, count/max(count-1, 1))
	return y
}

// track blends a statistic of the batch into output i, and into the weight that is its running input.
func (n *node) track(i int, batch *ir.Tensor, momentum, correction float64) {
	running := n.shaped(i+2, batch.Lengths()...)
	n.set(i, ops.Blend(n.b, running, batch, momentum, 1-momentum))
	n.set(i+2, batch)
	n.update(running, func(current *ir.Tensor) *ir.Tensor {
		return ops.Blend(n.b, current, batch, momentum, (1-momentum)*correction)
	})
}

func instanceNormalization(n *node) *ir.Tensor {
	return n.must(ops.InstanceNorm(n.b, n.in(0), n.norm()))
}

func groupNormalization(n *node) *ir.Tensor {
	n.needs("num_groups")
	x, norm, groups := n.floats(0, 2), n.norm(), n.intAttr("num_groups", 0)
	if n.opset < 21 && groups > 0 && groups < x.Dim(1) {
		perChannel := func(i int, t *ir.Tensor) *ir.Tensor {
			n.shaped(i, ir.Fixed(groups))
			return n.compute(ir.Shape{x.Length(1)}, func(c []ir.Index) *ir.Expr { return t.At(c[0].Div(x.Dim(1) / groups)) })
		}
		norm.Weight, norm.Bias = perChannel(1, norm.Weight), perChannel(2, norm.Bias)
	}
	return n.must(ops.GroupNorm(n.b, x, norm, groups))
}

func layerNormalization(n *node) *ir.Tensor {
	return n.layerNorm(n.in(0), n.norm(), n.intAttr("axis", -1))
}

// layerNorm also sets the outputs of the mean and of the inverse deviation.
func (n *node) layerNorm(x *ir.Tensor, norm ops.Norm, axis int) *ir.Tensor {
	y, mean, inverse, err := ops.LayerNorm(n.b, x, norm, axis)
	n.check(err)
	for k, statistic := range []*ir.Tensor{mean, inverse} {
		if n.wants(1 + k) {
			n.set(1+k, n.alignAt(statistic, 0, x.Rank()))
		}
	}
	return y
}

func rmsNormalization(n *node) *ir.Tensor {
	return n.must(ops.RMSNorm(n.b, n.in(0), n.norm(), n.intAttr("axis", -1)))
}

func localResponse(n *node) *ir.Tensor {
	n.needs("size")
	size := n.intAttr("size", 0)
	return n.must(ops.LRN(n.b, floating(n, 0), ops.Response{
		Size: size, Before: (size - 1) / 2, Alpha: n.floatAttr("alpha", 1e-4), Beta: n.floatAttr("beta", 0.75), K: n.floatAttr("bias", 1),
	}))
}

func lpNormalization(n *node) *ir.Tensor {
	x, axes := floating(n, 0), []int{n.intAttr("axis", -1)}
	length := n.lpNorm(x, func(t *ir.Tensor) (*ir.Tensor, error) { return ops.Reduce(n.b, ir.Sum, t, axes, true) })
	return n.combine(x, length, func(x, length *ir.Expr) *ir.Expr { return ir.Select(length.Equal(zero), zero, x.Div(length)) })
}

func meanVarianceNormalization(n *node) *ir.Tensor {
	x, axes, epsilon := floating(n, 0), n.intsAttr("axes"), ir.Num(n.floatAttr("epsilon", 1e-9))
	if axes == nil {
		axes = slices.Delete(ops.Span(0, n.floats(0, 2).Rank()), 1, 2)
	} else if len(axes) == 0 {
		axes = ops.Span(0, x.Rank())
	}
	centred := n.combine(x, n.must(ops.Mean(n.b, x, axes, true)), (*ir.Expr).Sub)
	variance := n.must(ops.Mean(n.b, n.each(centred, ops.Square), axes, true))
	return n.combine(centred, variance, func(x, variance *ir.Expr) *ir.Expr { return x.Div(variance.Sqrt().Add(epsilon)) })
}
