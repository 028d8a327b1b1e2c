package explain

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/latte/latte/internal/compile"
	"github.com/latte/latte/internal/human"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/roofline"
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

func drawRoofline(roof roofline.Peak, launches []*launch) (r rooflinePlot) {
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

// memoryPlan shows what the step's memory is for, and each temporary's place in the arena through its life.
type memoryPlan struct {
	Uses  []use
	Total int64
	// Extent is how much of the arena a step uses, Unshared what it would if no
	// two buffers shared memory, and Busiest the most that is live at once.
	Extent, Unshared, Busiest int64
	Across, Up                []tick
	Blocks                    []block
	// Spare says that the setup needs more of the arena than a step does.
	Spare bool
}

type use struct {
	Name, Colour string
	Bytes        int64
	Start, Width float64
}

type block struct {
	*plan.Buffer
	First, Last, Shade  int
	X, Y, Width, Height float64
}

func drawMemory(r *Report) (m memoryPlan) {
	p, sizes := r.Plan, map[plan.Space]int64{}
	for _, b := range p.Buffers {
		sizes[b.Space] += b.Bytes
	}
	m.Uses = []use{
		{Name: "weights", Colour: "product", Bytes: sizes[plan.Param] + sizes[plan.Constant]},
		{Name: "packed weights", Colour: "other", Bytes: p.DerivedBytes},
		{Name: "arena", Colour: "map", Bytes: p.ArenaBytes},
		{Name: "threads' scratch", Colour: "reduce", Bytes: int64(r.Threads) * (p.LocalBytes + p.ScratchBytes())},
		{Name: "inputs and outputs", Colour: "plain", Bytes: sizes[plan.Input] + sizes[plan.Output]},
	}
	for _, u := range m.Uses {
		m.Total += u.Bytes
	}
	for i, start := 0, 0.0; i < len(m.Uses); i++ {
		m.Uses[i].Start, m.Uses[i].Width = start, 100*float64(m.Uses[i].Bytes)/float64(max(m.Total, 1))
		start += m.Uses[i].Width
	}
	m.drawArena(p)
	m.Spare = p.ArenaBytes-m.Extent >= plan.Align
	return m
}

func (m *memoryPlan) drawArena(p *plan.Plan) {
	launches := len(p.Launches) - p.Setup
	m.findBlocks(p, launches)
	dx, dy := plotWidth/float64(max(launches, 1)), plotHeight/float64(max(m.Extent, 1))
	for i := range m.Blocks {
		b := &m.Blocks[i]
		b.X, b.Width = dx*float64(b.First-1), dx*float64(b.Last-b.First+1)
		b.Y, b.Height = plotHeight-dy*float64(b.Offset+b.Bytes), max(1, dy*float64(b.Bytes))
	}
	for step, n := roundStep(int64(launches), 16), int64(1); n*step <= int64(launches); n++ {
		m.Across = append(m.Across, tick{dx * (float64(n*step) - 0.5), strconv.FormatInt(n*step, 10)})
	}
	for step, at := roundStep(m.Extent, 8), int64(0); at <= m.Extent; at += step {
		m.Up = append(m.Up, tick{plotHeight - dy*float64(at), human.Bytes(at)})
	}
}

func (m *memoryPlan) findBlocks(p *plan.Plan, launches int) {
	changes := make([]int64, launches+1)
	for i, life := range compile.LiveRanges(p) {
		if b := &p.Buffers[i]; b.Space == plan.Arena && life.First >= p.Setup {
			first, end := life.First-p.Setup, life.End-p.Setup
			changes[first] += b.Bytes
			changes[end] -= b.Bytes
			m.Unshared, m.Extent = m.Unshared+b.Bytes, max(m.Extent, b.Offset+b.Bytes)
			m.Blocks = append(m.Blocks, block{Buffer: b, First: first + 1, Last: end, Shade: len(m.Blocks) % 4})
		}
	}
	var live int64
	for _, change := range changes {
		live += change
		m.Busiest = max(m.Busiest, live)
	}
}

// roundStep returns the least of 1, 2, 5, 10, 20 and so on that covers span in so many steps.
func roundStep(span, steps int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, step := range []int64{power, 2 * power, 5 * power} {
			if step*steps >= span {
				return step
			}
		}
	}
}
