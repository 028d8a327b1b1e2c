package jit

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/latte/latte/internal/cast"
)

// Float is an element type of the built-in kernels.
type Float interface{ float32 | float64 }

// maxSize keeps sums and products of two sizes far from overflow.
const maxSize = 1 << 30

// builtin returns an embedded template with some of its holes filled.
func builtin(path string, holes Holes) (*Kernel, error) {
	template, err := cast.Load(path)
	if err != nil {
		return nil, err
	}
	k, err := newKernel(path, template)
	if err != nil {
		return nil, err
	}
	return k.With(holes)
}

func inRange(least int, sizes ...int) bool {
	for _, size := range sizes {
		if size < least || size > maxSize {
			return false
		}
	}
	return true
}

var sgdUpdate = sync.OnceValues(func() (*Kernel, error) { return builtin("jit/sgd_update.c", nil) })

// SGDUpdate takes one step of gradient descent, on three slices of one length:
//
//	velocity = momentum*velocity + rate*(gradient + decay*weights)
//	weights -= velocity
func SGDUpdate[T Float](weights, gradient, velocity []T, rate, momentum, decay T) error {
	k, err := sgdUpdate()
	if err != nil {
		return err
	}
	return k.Call(len(weights), weights, gradient, velocity, rate, momentum, decay)
}

// Windows describes the windows that a convolution slides over one image.
// Each pair is for the height and then the width.
type Windows struct {
	Channels, Height, Width int
	Kernel                  [2]int
	Stride, Dilation        [2]int // 0 means 1
	Pad                     [2]int // zeros on each side
}

func (w Windows) withDefaults() Windows {
	for axis := range 2 {
		w.Stride[axis], w.Dilation[axis] = cmp.Or(w.Stride[axis], 1), cmp.Or(w.Dilation[axis], 1)
	}
	return w
}

// Output returns how many windows fit down and across the image.
func (w Windows) Output() (height, width int) {
	w = w.withDefaults()
	count := func(size, axis int) int {
		room := size + 2*w.Pad[axis] - w.Dilation[axis]*(w.Kernel[axis]-1) - 1
		if room < 0 {
			return 0
		}
		return room/w.Stride[axis] + 1
	}
	return count(w.Height, 0), count(w.Width, 1)
}

var im2cols memo[Windows, *Kernel]

// Im2col unfolds an image of shape [Channels, Height, Width] into columns of
// shape [Channels, Kernel[0], Kernel[1], height, width], where the last two are
// w.Output. A convolution is then the product of its filters and the columns.
func Im2col[T Float](columns, image []T, w Windows) error {
	k, err := im2cols.get(w.withDefaults(), newIm2col)
	if err != nil {
		return err
	}
	return k.Call(columns, image)
}

func newIm2col(w Windows) (*Kernel, error) {
	sizes := []int{w.Channels, w.Height, w.Width, w.Kernel[0], w.Kernel[1], w.Stride[0], w.Stride[1], w.Dilation[0], w.Dilation[1]}
	if !inRange(1, sizes...) || !inRange(0, w.Pad[:]...) {
		return nil, fmt.Errorf("calling im2col: a size is out of range in %+v", w)
	}
	height, width := w.Output()
	if height == 0 || width == 0 {
		return nil, fmt.Errorf("calling im2col: the kernel is larger than the padded image in %+v", w)
	}
	return builtin("jit/im2col.c", Holes{
		"channels": w.Channels, "height": w.Height, "width": w.Width, "out_h": height, "out_w": width,
		"kernel_h": w.Kernel[0], "stride_h": w.Stride[0], "dilation_h": w.Dilation[0], "pad_h": w.Pad[0],
		"kernel_w": w.Kernel[1], "stride_w": w.Stride[1], "dilation_w": w.Dilation[1], "pad_w": w.Pad[1],
	})
}

type reordering struct {
	shape [4]int
	block int
}

var reorderings memo[reordering, *Kernel]

// Reorder4D5D copies plain, of shape [N, C, H, W], into blocked, of shape
// [N, ceil(C/block), H, W, block]. The spare channels of the last block become zero.
func Reorder4D5D[T Float](blocked, plain []T, shape [4]int, block int) error {
	k, err := reorderings.get(reordering{shape, block}, newReordering)
	if err != nil {
		return err
	}
	return k.Call(blocked, plain)
}

func newReordering(r reordering) (*Kernel, error) {
	if !inRange(0, r.shape[:]...) || !inRange(1, r.block) {
		return nil, fmt.Errorf("calling reorder_4d_5d: the shape %v or the block %d is out of range", r.shape, r.block)
	}
	return builtin("jit/reorder_4d_5d.c", Holes{"batch": r.shape[0], "channels": r.shape[1], "pixels": r.shape[2] * r.shape[3], "block": r.block})
}
