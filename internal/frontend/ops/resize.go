package ops

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

// Resampling describes a Resize in ONNX's terms. An empty string is the first of its choices.
type Resampling struct {
	// Shape is the whole shape of the result.
	Shape ir.Shape
	// Scales has, if given, the factor of each axis. Otherwise that is the ratio of the sizes.
	Scales []float64
	// Mode is nearest, linear or cubic.
	Mode string
	// Coordinates is half_pixel, half_pixel_symmetric, pytorch_half_pixel, align_corners,
	// asymmetric, tf_half_pixel_for_nn or tf_crop_and_resize.
	Coordinates string
	// Nearest is round_prefer_floor, round_prefer_ceil, floor or ceil.
	Nearest string
	// ByStep finds the nearest element by a product with 1/scale, as PyTorch does, and not by a division.
	ByStep bool
	// CubicA is the cubic's coefficient. 0 stands for -0.75.
	CubicA float64
	// ExcludeOutside gives no weight to positions outside the input, which otherwise repeat its border.
	ExcludeOutside bool
	// Antialias widens a linear or cubic filter when an axis shrinks.
	Antialias bool
	// Region has, for tf_crop_and_resize, the start of each axis and then the end of each, as fractions.
	Region []float64
	// Extrapolation is what tf_crop_and_resize gives outside the input.
	Extrapolation float64
}

// maxTaps bounds the tables that Resize makes for one axis.
const maxTaps = 1 << 22

// Resize resamples x, one axis after another.
func Resize(b *ir.Builder, x *ir.Tensor, r Resampling) (*ir.Tensor, error) {
	r.Mode, r.Coordinates, r.Nearest = cmp.Or(r.Mode, "nearest"), cmp.Or(r.Coordinates, "half_pixel"), cmp.Or(r.Nearest, "round_prefer_floor")
	if err := r.check(x); err != nil {
		return nil, err
	}
	// The last axis goes first, so that the final and largest stage reads whole rows.
	for axis := x.Rank() - 1; axis >= 0; axis-- {
		if !x.Length(axis).IsFixed() || !r.Shape[axis].IsFixed() {
			if y := r.atRunTime(b, x, axis); y != nil {
				x = y
				continue
			}
		}
		line := r.line(axis, x.Dim(axis), r.Shape[axis].Int())
		if line.from == line.to && line.scale == 1 && line.start == 0 && line.end == 1 {
			continue
		}
		table, err := r.taps(line)
		if err != nil {
			return nil, err
		}
		x = table.apply(b, x, axis, r.Extrapolation)
	}
	return x, nil
}

func (r Resampling) check(x *ir.Tensor) error {
	switch rank := x.Rank(); {
	case len(r.Shape) != rank || len(r.Scales) != 0 && len(r.Scales) != rank,
		x.Room() == 0 || slices.ContainsFunc(r.Shape, func(size ir.Index) bool { return size.Extent() < 1 }):
		return fmt.Errorf("shape %v cannot be resized to %v", x.Shape(), r.Shape)
	case slices.ContainsFunc(r.Scales, func(scale float64) bool { return !(scale > 0) }):
		return fmt.Errorf("scales %v must be positive", r.Scales)
	case r.Coordinates == cropAndResize && len(r.Region) != 2*rank:
		return fmt.Errorf("the region has %d numbers, but %d axes need %d", len(r.Region), rank, 2*rank)
	case r.Mode != "nearest" && filterRadius[r.Mode] == 0:
		return fmt.Errorf("unknown mode of resizing %q", r.Mode)
	case coordinates[r.Coordinates] == nil:
		return fmt.Errorf("unknown coordinate mode %q", r.Coordinates)
	case roundings[r.Nearest] == nil:
		return fmt.Errorf("unknown rounding %q", r.Nearest)
	}
	return nil
}

// tapTable says, for each position of a resized axis, which neighbouring input positions it mixes.
type tapTable struct {
	line    line
	width   int
	first   []int
	weights []float64 // [position, width]; nil for nearest
	outside []float64 // 1 where the result is extrapolated
}

func (t tapTable) apply(b *ir.Builder, x *ir.Tensor, axis int, extrapolation float64) *ir.Tensor {
	first, shape := t.subscript(), replaced(x.Lengths(), axis, ir.Fixed(t.line.to))
	var y *ir.Tensor
	if t.weights == nil {
		y = b.Map("resize", shape, func(i []ir.Index) *ir.Expr { return x.At(replaced(i, axis, first(i[axis]))...) })
	} else {
		x = Floating(b, x)
		y = mix(b, x, axis, first, constant("resize_weights", x.DType(), t.weights, t.line.to, t.width))
	}
	if !slices.Contains(t.outside, 1) {
		return y
	}
	outside := constant("outside", ir.Bool, t.outside, t.line.to)
	return b.Map("extrapolate", shape, func(i []ir.Index) *ir.Expr {
		return ir.Select(outside.At(i[axis]), ir.Const(y.DType(), extrapolation), y.At(i...))
	})
}

// mix sums, for each position along an axis, the inputs from its first on, by weights [position, tap].
func mix(b *ir.Builder, x *ir.Tensor, axis int, first func(ir.Index) ir.Index, weights *ir.Tensor) *ir.Tensor {
	const unrolled = 4
	shape, width := replaced(x.Lengths(), axis, weights.Length(0)), weights.Dim(1)
	tap := func(i, k []ir.Index) *ir.Expr {
		return x.At(replaced(i, axis, first(i[axis]).Add(k[0]))...).Mul(weights.At(i[axis], k[0]))
	}
	if width > unrolled {
		return b.Reduce("resize", ir.Sum, shape, ir.Dims(width), tap)
	}
	return b.Map("resize", shape, func(i []ir.Index) *ir.Expr {
		sum := ir.Num(0)
		for k := range width {
			sum = sum.Add(tap(i, []ir.Index{ir.Fixed(k)}))
		}
		return sum
	})
}

// subscript returns the first input position of each output position: affine
// where the axis grows or shrinks by a whole factor, and otherwise from a table.
func (t tapTable) subscript() func(ir.Index) ir.Index {
	times, over := max(t.line.from/t.line.to, 1), max(t.line.to/t.line.from, 1)
	low, high := math.MinInt, math.MaxInt // the offsets c for which first[o] = (o*times + c) / over
	positions := make([]float64, len(t.first))
	for o, first := range t.first {
		low, high = max(low, first*over-o*times), min(high, first*over-o*times+over-1)
		positions[o] = float64(first)
	}
	if low <= high {
		return func(o ir.Index) ir.Index { return o.Times(times).Plus(low).Div(over) }
	}
	table := constant("resize_positions", ir.I64, positions, len(positions))
	return func(o ir.Index) ir.Index { return table.At(o).Index() }
}

func constant(name string, dtype ir.DType, values []float64, shape ...int) *ir.Tensor {
	return ir.NewConstant(name, dtype, array.FromFloats(dtype, values, shape...).Data, shape...)
}
