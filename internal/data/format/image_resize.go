package format

import (
	"fmt"
	"math"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/ir"
)

// sampling gives, for each position along an axis of the result, the source pixels that it averages.
type sampling []window

type window struct {
	start   int
	weights []float32
}

// samplings returns how the rows and columns of a picture are to be resized.
func (o ImageOptions) samplings(height, width int) (rows, columns sampling, err error) {
	fullHeight, fullWidth := o.Height, o.Width
	switch {
	case o.Resize != 0:
		shorter := min(height, width)
		fullHeight, fullWidth = height*o.Resize/shorter, width*o.Resize/shorter
	case o.Height == 0 && o.Width == 0:
		fullHeight, fullWidth = height, width
	case o.Height == 0:
		fullHeight = max(1, height*o.Width/width)
	case o.Width == 0:
		fullWidth = max(1, width*o.Height/height)
	}
	if o.Height == 0 {
		o.Height = fullHeight
	}
	if o.Width == 0 {
		o.Width = fullWidth
	}
	if min(o.Height, o.Width) < 1 || max(o.Height, o.Width, o.Resize) > maxSide || o.Height*o.Width > maxPixels {
		return nil, nil, fmt.Errorf("cannot resize a picture to %dx%d: the limits are 1 to %d pixels, and %d a side",
			o.Width, o.Height, maxPixels, maxSide)
	}
	if o.Height > fullHeight || o.Width > fullWidth {
		return nil, nil, fmt.Errorf("resize: %d gives %dx%d pixels, too few to cut %dx%d from", o.Resize, fullWidth, fullHeight, o.Width, o.Height)
	}
	return newSampling(height, fullHeight, o.Height), newSampling(width, fullWidth, o.Width), nil
}

// newSampling resizes from pixels to full pixels and keeps the middle ones. Its filter is the
// bilinear triangle, widened when shrinking so that every pixel counts, as in Pillow.
func newSampling(from, full, kept int) sampling {
	step := float64(from) / float64(full)
	radius, margin := max(step, 1), math.RoundToEven(float64(full-kept)/2)
	windows := make(sampling, kept)
	for i := range windows {
		centre := (margin + float64(i) + 0.5) * step
		start, end := max(0, int(centre-radius+0.5)), min(from, int(centre+radius+0.5))
		weights, total := make([]float32, end-start), float32(0)
		for k := range weights {
			weights[k] = float32(max(0, 1-math.Abs(float64(start+k)+0.5-centre)/radius))
			total += weights[k]
		}
		for k := range weights {
			weights[k] /= total
		}
		windows[i] = window{start, weights}
	}
	return windows
}

// keepNearest has each position take the one pixel that weighs most in it, and the later of two equals.
func (s sampling) keepNearest() {
	for i, w := range s {
		nearest := 0
		for k, weight := range w.weights {
			if weight >= w.weights[nearest] {
				nearest = k
			}
		}
		s[i] = window{w.start + nearest, []float32{1}}
	}
}

// resizer says where the pixels of a result come from, and how they are laid out.
type resizer struct {
	rows, columns sampling
	channelsLast  bool
}

// resize blends source rows into one line, then samples along that line. The result is in the given unit.
func resize[T depth](p planes[T], r resizer, dtype ir.DType, unit float64) array.Array {
	result := array.New(dtype, p.channels, len(r.rows), len(r.columns))
	channelStride, pixelStride := len(r.rows)*len(r.columns), 1
	if r.channelsLast {
		result.Shape = []int{len(r.rows), len(r.columns), p.channels}
		channelStride, pixelStride = 1, p.channels
	}
	var rounding float32
	if !dtype.IsFloat() {
		rounding = float32(unit / 2)
	}
	line := make([]float32, p.width)
	for channel := range p.channels {
		for y, row := range r.rows {
			blendRows(line, row, p.values[channel*p.height*p.width:])
			for x, column := range r.columns {
				sum := rounding
				for k, weight := range column.weights {
					sum += weight * line[column.start+k]
				}
				if at := channel*channelStride + (y*len(r.columns)+x)*pixelStride; dtype == ir.U8 && unit == 1 {
					result.Data[at] = uint8(sum) // The usual case, kept quick.
				} else {
					result.Set(at, float64(sum)/unit)
				}
			}
		}
	}
	return result
}

func blendRows[T depth](line []float32, w window, plane []T) {
	clear(line)
	for k, weight := range w.weights {
		for x, v := range plane[(w.start+k)*len(line):][:len(line)] {
			line[x] += weight * float32(v)
		}
	}
}
