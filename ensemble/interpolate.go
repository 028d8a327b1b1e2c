package ensemble

import (
	"cmp"
	"errors"
	"math"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Interpolate resamples the spatial axes of [N, C, spatial...] to a Size, or by the factors in Scale.
//
// Mode "nearest", the default, reads position floor(o * in/out), worked out in float32. The others
// sample at (o + 0.5) * in/out - 0.5, or with AlignCorners at o * (in-1)/(out-1).
type Interpolate struct {
	Size         []int     `yaml:"size" option:"min=1"`
	Scale        []float64 `yaml:"scale" option:"min=0,max=65536"`
	Mode         string    `yaml:"mode" option:"oneof=nearest|linear|bilinear|trilinear|bicubic"`
	AlignCorners bool      `yaml:"align_corners"`
}

// Build implements [Layer].
func (l Interpolate) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, err := sole(s, in, "channels", "spatial...")
	if err != nil {
		return nil, err
	}
	r, err := l.target(x)
	if err != nil {
		return nil, err
	}
	switch l.Mode {
	case "", "nearest":
		r.Coordinates, r.Nearest, r.ByStep = "asymmetric", "floor", true
	case "bicubic":
		r.Mode = "cubic"
	default:
		r.Mode = "linear"
		for d := range r.Scales {
			switch growth := r.Shape[d].Sub(x.Length(d)); {
			case growth.Equal(ir.Fixed(0)):
				r.Scales[d] = 1 // PyTorch copies an axis whose size stays.
			case r.Scales[d] > 1:
				s.builder.Require(growth.Plus(-1), "its scale changes the size")
			}
		}
	}
	if l.AlignCorners {
		if r.Mode == "" {
			return nil, errors.New("align_corners does not apply to mode nearest")
		}
		r.Coordinates = "align_corners"
	}
	return ops.Resize(s.builder, x, r)
}

func (l Interpolate) target(x *ir.Tensor) (r ops.Resampling, err error) {
	if (len(l.Size) == 0) == (len(l.Scale) == 0) {
		return r, errors.New("give either size or scale")
	}
	sizes, sizeErr := ops.PerAxis("size", l.Size, x.Rank()-2, 0)
	scales, scaleErr := ops.PerAxis("scale", l.Scale, x.Rank()-2, 0)
	if err := cmp.Or(sizeErr, scaleErr); err != nil {
		return r, err
	}
	r.Shape = append(x.Lengths()[:2], ir.Dims(sizes...)...)
	if len(l.Scale) > 0 {
		r.Scales = append([]float64{1, 1}, scales...)
		for d, scale := range scales {
			r.Shape[d+2] = scaled(x.Length(d+2), scale)
		}
	}
	return r, nil
}

// scaled returns length * scale, rounded down. A limit stays one if floating point has the product exactly.
func scaled(length ir.Index, scale float64) ir.Index {
	const denominator = 1 << 8
	if numerator := scale * denominator; !length.IsFixed() && numerator == math.Trunc(numerator) {
		return length.Times(int(numerator)).Div(denominator)
	}
	return ir.Fixed(int(float64(length.Int()) * scale))
}
