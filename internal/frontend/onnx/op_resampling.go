package onnx

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var resamplingOperators = []operator{
	{"AffineGrid", 20, 2, 2, affineGrid, ""},
	{"GridSample", 16, 2, 2, gridSample, "In 1 to 3 dimensions."},
	{"Resize", 10, 1, 4, resize, "Corners are aligned to the size after it is rounded, as in ONNX Runtime and PyTorch. Integers of up to 16 bits can be mixed, and are then rounded."},
	{"RoiAlign", 10, 3, 3, roiAlign, "With `sampling_ratio` 0, the work for each box grows with the size of the image."},
	{"Upsample", 7, 1, 2, upsample, ""},
}

// upsample is also the Resize of opset 10.
func upsample(n *node) *ir.Tensor {
	x := n.numbers(0)
	r := ops.Resampling{Mode: n.choice("mode", "nearest", "linear", "bilinear"), Coordinates: "asymmetric", Nearest: "floor"}
	if r.Mode == "bilinear" {
		r.Mode = "linear"
	}
	var scales []float64
	if n.opset < 9 {
		scales = n.floatsAttr("scales")
	} else {
		scales = n.known(1).Floats()
	}
	n.scaleBy(&r, x, ops.Span(0, x.Rank()), scales)
	if slices.ContainsFunc(scales, func(scale float64) bool { return scale < 1 }) {
		n.require(r.Mode != "nearest" || slices.Max(scales) <= 1, "in this opset, scales %v cannot both shrink and grow", scales)
		r.Nearest = "ceil"
	}
	return n.resample(x, r)
}

func resize(n *node) *ir.Tensor {
	if n.opset < 11 {
		return upsample(n)
	}
	x := n.numbers(0)
	r := ops.Resampling{
		Mode: n.stringAttr("mode", ""), Coordinates: n.stringAttr("coordinate_transformation_mode", ""), Nearest: n.stringAttr("nearest_mode", ""),
		CubicA: n.floatAttr("cubic_coeff_a", -0.75), ExcludeOutside: n.flag("exclude_outside"), Antialias: n.flag("antialias"),
		Extrapolation: n.floatAttr("extrapolation_value", 0),
	}
	n.require(r.CubicA != 0 || r.Mode != "cubic", "cubic_coeff_a = 0 is not supported")
	axes := ops.Span(0, x.Rank())
	if n.hasAttribute("axes") {
		axes = n.axes(n.intsAttr("axes"), x.Rank())
	}
	if r.Coordinates == "tf_crop_and_resize" {
		r.Region = n.region(x, axes)
	}
	if policy := n.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"); n.has(3) && !isEmpty(n.in(3)) {
		n.sizeTo(&r, x, axes, policy)
	} else {
		n.scaleBy(&r, x, axes, n.known(2).Floats())
	}
	return n.resample(x, r)
}

func (n *node) resample(x *ir.Tensor, r ops.Resampling) *ir.Tensor {
	n.checkLengths(r.Shape)
	for _, size := range r.Shape {
		n.require(n.atMost(ir.Fixed(1), size), "shape %v cannot be resized to %v", x.Lengths(), r.Shape)
		n.scan(4 * size.Extent()) // Each position of an axis gets a row in a table.
	}
	y := n.must(ops.Resize(n.b, x, r))
	if y.DType() == x.DType() {
		return y
	}
	limits, narrow := ranges[n.inputs[0].elem]
	n.require(narrow && limits.high < 1<<16, "%s can be resized only in mode nearest", n.inputs[0].elem)
	return n.saturated(y.Lengths(), n.inputs[0].elem, ops.ElementsOf(y), func([]ir.Index) *ir.Expr { return zero })
}

func (n *node) region(x *ir.Tensor, axes []int) []float64 {
	given := n.known(1).Floats()
	n.require(len(given) == 2*len(axes), "roi has %d numbers, but %d axes need %d", len(given), len(axes), 2*len(axes))
	region := slices.Concat(make([]float64, x.Rank()), slices.Repeat([]float64{1}, x.Rank()))
	for k, d := range axes {
		region[d], region[x.Rank()+d] = given[k], given[len(axes)+k]
	}
	return region
}

func (n *node) scaleBy(r *ops.Resampling, x *ir.Tensor, axes []int, scales []float64) {
	n.require(len(scales) == len(axes), "it has %d scales for %d axes", len(scales), len(axes))
	r.Shape, r.Scales = x.Lengths(), slices.Repeat([]float64{1}, x.Rank())
	for k, d := range axes {
		n.require(scales[k] >= 0 && scales[k]*float64(x.Length(d).Extent()) <= maxSize, "scales %v are out of range", scales)
		size := simplify(ir.Value(x.Length(d)).Cast(ir.F32)).Mul(simplify(ir.Const(ir.F32, scales[k]))) // in float32, as runtimes do
		r.Shape[d], r.Scales[d] = n.settle(n.index(simplify(size)), "its size"), scales[k]
	}
}

func (n *node) sizeTo(r *ops.Resampling, x *ir.Tensor, axes []int, policy string) {
	sizes := n.sizes(3)
	n.require(len(sizes) == len(axes), "it has %d sizes for %d axes", len(sizes), len(axes))
	r.Shape = x.Lengths()
	for k, d := range axes {
		r.Shape[d] = sizes[k]
	}
	if policy == "stretch" {
		return
	}
	ratios := make([]float64, len(axes))
	for k, d := range axes {
		ratios[k] = float64(sizes[k].Int()) / float64(x.Dim(d))
	}
	scale := slices.Max(ratios)
	if policy == "not_larger" {
		scale = slices.Min(ratios)
	}
	r.Scales = slices.Repeat([]float64{1}, x.Rank())
	for _, d := range axes {
		r.Shape[d], r.Scales[d] = ir.Fixed(int(saturate(math.Round(scale*float64(x.Dim(d)))))), scale
	}
}
