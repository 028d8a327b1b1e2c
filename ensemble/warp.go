package ensemble

import (
	"fmt"
	"math"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// FlowWarp samples an image [N, C, H, W] bilinearly where a flow [N, 2, H, W] points:
//
//	y[n, c, row, column] = image[n, c, row + flow[n, 1, row, column], column + flow[n, 0, row, column]]
//
// A point outside [0, H) x [0, W) gives the Fill, "zero" or "nan", and no gradient.
// The right and lower neighbours are clamped to the last column and row.
type FlowWarp struct {
	Fill string `yaml:"fill" option:"oneof=zero|nan"`
}

// Build implements [Layer].
func (l FlowWarp) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "image", "flow"); err != nil {
		return nil, err
	}
	image, flow := ops.Floating(s.builder, in[0]), ops.Floating(s.builder, in[1])
	if image.Rank() != 4 {
		return nil, misshapen(image, "channels", "height", "width")
	}
	if want := (ir.Shape{ir.Fixed(2), image.Length(2), image.Length(3)}); !s.builder.SameShape(item(flow), want) {
		return nil, fmt.Errorf("an image of shape %v needs a flow of shape %v, not %v", item(image), want, item(flow))
	}
	fill := 0.0
	if l.Fill == "nan" {
		fill = math.NaN()
	}
	return s.builder.Map("flow_warp", image.Lengths(), func(i []ir.Index) *ir.Expr {
		across := between(i[3], flow.At(i[0], ir.Fixed(0), i[2], i[3]), image.Length(3))
		down := between(i[2], flow.At(i[0], ir.Fixed(1), i[2], i[3]), image.Length(2))
		sample := down.mix(func(row ir.Index) *ir.Expr {
			return across.mix(func(column ir.Index) *ir.Expr { return image.At(i[0], i[1], row, column) })
		})
		return ir.Select(across.inside.And(down.inside), sample, ir.Num(fill))
	}), nil
}

// neighbours are the two positions around a coordinate on one axis.
type neighbours struct {
	low, high        ir.Index
	fraction, inside *ir.Expr
}

func (n neighbours) mix(read func(ir.Index) *ir.Expr) *ir.Expr {
	return read(n.low).Mul(ir.Num(1).Sub(n.fraction)).Add(read(n.high).Mul(n.fraction))
}

func between(position ir.Index, shift *ir.Expr, size ir.Index) neighbours {
	x := ir.Value(position).Add(shift)
	inside := ir.Num(0).LessEq(x).And(x.Less(ir.Value(size)))
	x = ir.Select(inside, x, ir.Num(0)) // A huge or NaN flow must not be made an integer.
	low := x.Floor().Cast(ir.I64)
	high := low.Add(ir.Num(1)).Min(ir.Value(size.Plus(-1)))
	return neighbours{low: low.Index(), high: high.Index(), fraction: x.Sub(x.Floor()), inside: inside}
}
