package ensemble

import (
	"errors"
	"fmt"
	"math"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// MaxPool takes the largest element of each window of [N, C, spatial...]. NaN
// comes through, and of equal elements the first takes the gradient.
//
// Stride defaults to Kernel. Ceil keeps a last window that overhangs the padded
// input. Global takes each whole channel as the window, and gives [N, C, 1, ...].
//
// KeepEmpty is Caffe's rule: as Ceil, but with no padding a last window is kept even
// if it starts past the input. Its value is the lowest float32, and none is lower.
type MaxPool struct {
	Kernel []int `yaml:"kernel" option:"min=1"`
	Stride []int `yaml:"stride" option:"min=1"`
	Pad    []int `yaml:"pad" option:"min=0"`
	Ceil   bool  `yaml:"ceil"`
	Global bool  `yaml:"global"`

	KeepEmpty bool `yaml:"keep_empty"`
}

// Build implements [Layer].
func (l MaxPool) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, w, err := l.window(s, in)
	if err != nil {
		return nil, err
	}
	if l.Global && w.Kernel == nil {
		return ops.Reduce(s.builder, ir.Max, x, ops.Span(2, x.Rank()), true)
	}
	y, err := ops.MaxPool(s.builder, x, w)
	if err == nil && l.KeepEmpty {
		y = ops.Apply(s.builder, "finite", y, func(e *ir.Expr) *ir.Expr { return e.Max(ir.Num(-math.MaxFloat32)) })
	}
	return y, err
}

// window has no kernel if it is the whole of a channel whose size varies.
func (l MaxPool) window(s *Scope, in []*ir.Tensor) (x *ir.Tensor, w ops.Window, err error) {
	x, err = sole(s, in, "channels", "spatial...")
	switch {
	case err != nil:
		return nil, w, err
	case l.Global && len(l.Kernel)+len(l.Stride)+len(l.Pad) > 0:
		return nil, w, errors.New("global pooling takes no kernel, stride or pad")
	case l.Global:
		if spatial := x.Lengths()[2:]; spatial.IsFixed() {
			w.Kernel = spatial.Ints()
		}
		return x, w, nil
	case len(l.Kernel) == 0:
		return nil, w, errors.New("kernel is required, or else global: true")
	}
	w = ops.Window{Kernel: l.Kernel, Stride: l.Stride, PadBefore: l.Pad, PadAfter: l.Pad}
	if len(l.Stride) == 0 {
		w.Stride = l.Kernel
	}
	if l.Ceil {
		w.Rounding = ops.Ceil
	}
	if l.KeepEmpty {
		w.Rounding = ops.CeilCaffe
	}
	for d := 0; len(l.Pad) > 0 && d < max(len(l.Pad), len(l.Kernel)); d++ {
		if l.Pad[d%len(l.Pad)] >= l.Kernel[d%len(l.Kernel)] {
			return nil, w, fmt.Errorf("pad %v must be less than kernel %v, or a window would hold only padding", l.Pad, l.Kernel)
		}
	}
	return x, w, nil
}

// AvgPool averages each window of [N, C, spatial...], with the options of
// [MaxPool]. Padding counts as zeros, unless CountPad is false. An empty window gives NaN.
type AvgPool struct {
	Kernel   []int `yaml:"kernel" option:"min=1"`
	Stride   []int `yaml:"stride" option:"min=1"`
	Pad      []int `yaml:"pad" option:"min=0"`
	Ceil     bool  `yaml:"ceil"`
	Global   bool  `yaml:"global"`
	CountPad *bool `yaml:"count_pad"`

	KeepEmpty bool `yaml:"keep_empty"`
}

// Build implements [Layer].
func (l AvgPool) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, w, err := MaxPool{Kernel: l.Kernel, Stride: l.Stride, Pad: l.Pad, Ceil: l.Ceil, Global: l.Global, KeepEmpty: l.KeepEmpty}.window(s, in)
	if err != nil {
		return nil, err
	}
	if l.Global && w.Kernel == nil {
		return ops.Mean(s.builder, x, ops.Span(2, x.Rank()), true)
	}
	if orDefault(l.CountPad, true) {
		return ops.AvgPool(s.builder, x, w, ops.CountPadded)
	}
	return ops.AvgPool(s.builder, x, w, ops.CountInput)
}
