package ops

import (
	"cmp"
	"fmt"
	"math"
)

const cropAndResize = "tf_crop_and_resize"

// line is one axis that is resized.
type line struct {
	from, to        int
	scale           float64
	start, end      float64 // the region
	nearest, byStep bool
}

func (r Resampling) line(axis, from, to int) line {
	l := line{from: from, to: to, scale: float64(to) / float64(from), end: 1}
	l.nearest, l.byStep = r.Mode == "nearest", r.ByStep
	if len(r.Scales) > 0 {
		l.scale = r.Scales[axis]
	}
	if r.Coordinates == cropAndResize {
		l.start, l.end = r.Region[axis], r.Region[len(r.Shape)+axis]
	}
	return l
}

// unscale returns o / scale. For the nearest element it rounds to float32 as other
// runtimes do, since the last bit then decides between two elements.
func (l line) unscale(o float64) float64 {
	switch {
	case !l.nearest:
		return o / l.scale
	case l.byStep:
		return float64(float32(o) * float32(1/l.scale))
	}
	return float64(float32(o) / float32(l.scale))
}

func (l line) halfPixel(o float64) float64 { return l.unscale(o+0.5) - 0.5 }

// corners maps the first and last positions to the ends of the region, and a single one to the given fraction of it.
func (l line) corners(o, single float64) float64 {
	last := float64(l.from - 1)
	if l.to == 1 {
		return (l.start + single*(l.end-l.start)) * last
	}
	return l.start*last + o*(l.end-l.start)*last/float64(l.to-1)
}

// coordinates maps a position of the result to one of the input.
var coordinates = map[string]func(l line, o float64) float64{
	"half_pixel": line.halfPixel,
	"half_pixel_symmetric": func(l line, o float64) float64 {
		return (float64(l.from)-l.unscale(float64(l.to)))/2 + l.halfPixel(o)
	},
	"pytorch_half_pixel": func(l line, o float64) float64 {
		if l.to == 1 {
			return 0
		}
		return l.halfPixel(o)
	},
	"align_corners":        func(l line, o float64) float64 { return l.corners(o, 0) },
	"asymmetric":           line.unscale,
	"tf_half_pixel_for_nn": func(l line, o float64) float64 { return l.unscale(o + 0.5) },
	cropAndResize:          func(l line, o float64) float64 { return l.corners(o, 0.5) },
}

var roundings = map[string]func(float64) float64{
	"round_prefer_floor": func(x float64) float64 { return math.Ceil(x - 0.5) },
	"round_prefer_ceil":  func(x float64) float64 { return math.Floor(x + 0.5) },
	"floor":              math.Floor,
	"ceil":               math.Ceil,
}

var filterRadius = map[string]float64{"linear": 1, "cubic": 2}

// filter returns the weight of an input at a distance.
func (r Resampling) filter(d float64) float64 {
	switch a := cmp.Or(r.CubicA, -0.75); {
	case d >= filterRadius[r.Mode]:
		return 0
	case r.Mode == "linear":
		return 1 - d
	case d <= 1:
		return ((a+2)*d-(a+3))*d*d + 1
	default:
		return a * (((d-5)*d+8)*d - 4)
	}
}

func (r Resampling) taps(l line) (tapTable, error) {
	narrow := 1.0
	if r.Antialias {
		narrow = min(l.scale, 1)
	}
	reach := math.Ceil(filterRadius[r.Mode] / narrow)
	if max(2*reach, 1)*float64(l.to) > maxTaps {
		return tapTable{}, fmt.Errorf("resizing an axis from %d to %d needs more than the limit of %d weights", l.from, l.to, maxTaps)
	}
	t := tapTable{line: l, width: 2 * int(reach), first: make([]int, l.to), outside: make([]float64, l.to)}
	last := float64(l.from - 1)
	for o := range l.to {
		x := coordinates[r.Coordinates](l, float64(o))
		if r.Coordinates == cropAndResize && !(x >= 0 && x <= last) {
			t.outside[o], x = 1, 0
		}
		if r.Mode == "nearest" {
			t.first[o] = int(min(max(roundings[r.Nearest](x), 0), last))
			continue
		}
		x = min(max(x, -reach), last+reach-1) // Further out, every tap is the border too.
		t.first[o] = int(math.Floor(x) - reach + 1)
		t.weights = append(t.weights, r.weights(t, t.first[o], x, narrow)...)
	}
	return t, nil
}

// weights returns those of the taps from first on, for the coordinate x. A tap
// outside the input hands its weight to the border, so that no read needs clamping.
func (r Resampling) weights(t tapTable, first int, x, narrow float64) []float64 {
	weights, total := make([]float64, t.width), 0.0
	for k := range weights {
		inside := min(max(first+k, 0), t.line.from-1)
		if inside == first+k || !r.ExcludeOutside {
			weight := r.filter(math.Abs(float64(first+k)-x) * narrow)
			weights[inside-first] += weight
			total += weight
		}
	}
	for k := range weights {
		weights[k] /= cmp.Or(total, 1)
	}
	return weights
}
