package explain

import (
	"slices"
	"strconv"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/internal/plan"
)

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
		m.Up = append(m.Up, tick{plotHeight - dy*float64(at), message.Bytes(at)})
	}
}

func (m *memoryPlan) findBlocks(p *plan.Plan, launches int) {
	changes := make([]int64, launches+1)
	for i, life := range compiler.LiveRanges(p) {
		if b := &p.Buffers[i]; b.Space == plan.Arena && life.First >= p.Setup {
			first, end := life.First-p.Setup, life.End-p.Setup
			changes[first] += b.Bytes
			changes[end] -= b.Bytes
			m.Unshared, m.Extent = m.Unshared+b.Bytes, max(m.Extent, b.Offset+b.Bytes)
			drawn := block{Buffer: b, First: first + 1, Last: end, Shade: len(m.Blocks) % 4}
			if layers := p.Launches[life.First].Layers; len(layers) > 0 {
				drawn.Layer = layers[0]
			}
			m.Blocks = append(m.Blocks, drawn)
		}
	}
	var live int64
	for _, change := range changes {
		live += change
		m.Busiest = max(m.Busiest, live)
	}
}

type use struct {
	Name, Colour string
	Bytes        int64
	Start, Width float64
}

type block struct {
	*plan.Buffer
	Layer               string // the first of those in the launch that writes it
	First, Last, Shade  int
	X, Y, Width, Height float64
}

func drawMemory(r *Report) (m memoryPlan) {
	p, sizes := r.Plan, r.Plan.Memory(r.Threads)
	m.Uses = []use{
		{Name: "weights", Colour: "product", Bytes: sizes.Weights},
		{Name: "packed weights", Colour: "other", Bytes: sizes.Derived},
		{Name: "arena", Colour: "map", Bytes: sizes.Arena},
		{Name: "threads' scratch", Colour: "reduce", Bytes: sizes.Scratch},
		{Name: "inputs and outputs", Colour: "plain", Bytes: sizes.Data},
	}
	if r.Mode == "train" {
		m.Uses[0].Name = "weights and the solver's state"
	}
	m.Uses = slices.DeleteFunc(m.Uses, func(u use) bool { return u.Bytes == 0 })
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
