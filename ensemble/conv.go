package ensemble

import (
	"cmp"
	"fmt"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Conv is a convolution from [N, C, spatial...] to [N, Filters, spatial...]:
//
//	y[n, f, p] = bias[f] + sum over c, k of weight[f, c, k] * x[n, c, p*Stride + k*Dilation - Pad]
//
// where c runs over the channels of f's group. The weight is [Filters, C/Groups, Kernel...].
type Conv struct {
	Filters  int   `yaml:"filters" option:"required,min=1"`
	Kernel   []int `yaml:"kernel" option:"required,min=1"`
	Stride   []int `yaml:"stride" option:"min=1"`
	Pad      []int `yaml:"pad" option:"min=0"`
	Dilation []int `yaml:"dilation" option:"min=1"`
	Groups   int   `yaml:"groups" option:"min=1"`
	Bias     *bool `yaml:"bias"`
}

// Build implements [Layer].
func (l Conv) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, w, groups, err := l.window(s, in)
	if err != nil {
		return nil, err
	}
	weight, bias := l.params(s, l.Filters, x.Dim(1)/groups, w)
	return ops.Conv(s.builder, x, weight, bias, w, groups)
}

func (l Conv) window(s *Scope, in []*ir.Tensor) (x *ir.Tensor, w ops.Window, groups int, err error) {
	if x, err = sole(s, in, "channels", "spatial..."); err != nil {
		return nil, w, 0, err
	}
	groups = cmp.Or(l.Groups, 1)
	if x.Dim(1)%groups != 0 || l.Filters%groups != 0 {
		return nil, w, 0, fmt.Errorf("groups is %d, but must divide both the %d channels and the %d filters", groups, x.Dim(1), l.Filters)
	}
	w = ops.Window{Stride: l.Stride, Dilation: l.Dilation, PadBefore: l.Pad, PadAfter: l.Pad}
	w.Kernel, err = ops.PerAxis("kernel", l.Kernel, x.Rank()-2, 1)
	return x, w, groups, err
}

func (l Conv) params(s *Scope, rows, columns int, w ops.Window) (weight, bias *ir.Tensor) {
	shape := append([]int{rows, columns}, w.Kernel...)
	inputs, _ := fans(shape)
	init := ByInputs(int(inputs))
	return s.Param("weight", init, shape...), optionalParam(s, l.Bias, "bias", init, l.Filters)
}

// ConvTranspose is the transpose of [Conv], from [N, C, spatial...] to [N, Filters, spatial...]:
//
//	y[n, f, p*Stride + k*Dilation - Pad] += weight[c, f, k] * x[n, c, p]
//
// starting from bias[f]. The weight is [C, Filters/Groups, Kernel...]. OutputPad lengthens each axis at its end.
type ConvTranspose struct {
	Filters   int   `yaml:"filters" option:"required,min=1"`
	Kernel    []int `yaml:"kernel" option:"required,min=1"`
	Stride    []int `yaml:"stride" option:"min=1"`
	Pad       []int `yaml:"pad" option:"min=0"`
	OutputPad []int `yaml:"output_pad" option:"min=0"`
	Dilation  []int `yaml:"dilation" option:"min=1"`
	Groups    int   `yaml:"groups" option:"min=1"`
	Bias      *bool `yaml:"bias"`
}

// Build implements [Layer].
func (l ConvTranspose) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	conv := Conv{Filters: l.Filters, Kernel: l.Kernel, Stride: l.Stride, Pad: l.Pad, Dilation: l.Dilation, Groups: l.Groups, Bias: l.Bias}
	x, w, groups, err := conv.window(s, in)
	if err != nil {
		return nil, err
	}
	if w.PadAfter, err = ops.PerAxis("pad", l.Pad, len(w.Kernel), 0); err != nil {
		return nil, err
	}
	extra, err := ops.PerAxis("output_pad", l.OutputPad, len(w.Kernel), 0)
	if err != nil {
		return nil, err
	}
	for d := range extra {
		w.PadAfter[d] -= extra[d]
	}
	weight, bias := conv.params(s, x.Dim(1), l.Filters/groups, w)
	return ops.ConvTranspose(s.builder, x, weight, bias, w, groups)
}
