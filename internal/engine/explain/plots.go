package explain

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/latte/latte/internal/autotune"
)

// The area within a plot's axes, as in plots.html.
const plotWidth, plotHeight = 1000.0, 360.0

type tick struct {
	At    float64
	Label string
}

// logAxis spans some values, with a margin. Its ends are powers of ten, not always whole.
type logAxis struct{ low, high, length float64 }

func newLogAxis(values []float64, length float64) logAxis {
	const margin = 1.8
	return logAxis{math.Log10(slices.Min(values) / margin), math.Log10(slices.Max(values) * margin), length}
}

func (a logAxis) at(value float64) float64 {
	return (math.Log10(value) - a.low) / (a.high - a.low) * a.length
}

func (a logAxis) ticks() (ticks []tick) {
	for power := int(math.Floor(a.low)); float64(power) <= a.high; power++ {
		for _, digit := range []float64{1, 2, 5} {
			value := digit * math.Pow10(power)
			if at := a.at(value); at >= 0 && at <= a.length {
				ticks = append(ticks, tick{at, strconv.FormatFloat(value, 'f', max(0, -power), 64)})
			}
		}
	}
	return ticks
}

// rooflinePlot plots each launch's speed against its arithmetic for a byte. Y counts up from the axis.
type rooflinePlot struct {
	Across, Up []tick
	Path       string
	KneeX, Top float64
	Points     []point
	// Copies counts the launches with no arithmetic, which have no place on the plot.
	Copies int
}

type point struct {
	*launch
	X, Y, Radius, Intensity float64
}

func drawRoofline(roof autotune.Peak, launches []*launch) (r rooflinePlot) {
	knee := roof.GFLOPS / roof.GBPerSecond
	intensities, speeds := []float64{knee / 10, knee * 2}, []float64{roof.GFLOPS / 10, roof.GFLOPS}
	for _, l := range launches {
		if l.FLOPs == 0 || l.Bytes == 0 || l.Time == 0 {
			r.Copies++
			continue
		}
		p := point{launch: l, Intensity: float64(l.FLOPs) / float64(l.Bytes), Radius: 3 + 22*math.Sqrt(l.Share)}
		r.Points, intensities, speeds = append(r.Points, p), append(intensities, p.Intensity), append(speeds, rate(l.FLOPs, l.Time))
	}
	across, up := newLogAxis(intensities, plotWidth), newLogAxis(speeds, plotHeight)
	for i := range r.Points {
		p := &r.Points[i]
		p.X, p.Y = across.at(p.Intensity), plotHeight-up.at(rate(p.FLOPs, p.Time))
	}
	slices.SortStableFunc(r.Points, func(a, b point) int { return cmp.Compare(b.Radius, a.Radius) }) // Small ones stay in sight.
	r.Across, r.Up = across.ticks(), flipped(up.ticks())
	r.KneeX, r.Top = across.at(knee), plotHeight-up.at(roof.GFLOPS)
	start := max(math.Pow(10, across.low), math.Pow(10, up.low)/roof.GBPerSecond)
	r.Path = fmt.Sprintf("M%.1f %.1fL%.1f %.1fH%g", across.at(start), plotHeight-up.at(start*roof.GBPerSecond), r.KneeX, r.Top, plotWidth)
	return r
}

func flipped(ticks []tick) []tick {
	for i := range ticks {
		ticks[i].At = plotHeight - ticks[i].At
	}
	return ticks
}
