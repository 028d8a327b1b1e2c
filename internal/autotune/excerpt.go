package autotune

import (
	"cmp"
	"maps"
	"slices"

	"github.com/latte/latte/internal/plan"
)

// excerpt is some launches of a step, as a plan of their own.
type excerpt struct {
	*plan.Plan
	origins []int // of its launches, in the step
}

// excerpt returns the given launches with all that they need, such as the packing of their weights. But a value
// that is given is not computed: it becomes an input, named by its id. Those that are shown become outputs.
//
//	step:     w -pack-> W     x -a-> p -b(W)-> q -c-> y
//	excerpt:  w -pack-> W            p -b(W)-> q            of b, if p is given and q shown
func (c *candidate) excerpt(launches []int, given, shown func(id string) bool) excerpt {
	p := c.plan
	e := excerpt{&plan.Plan{LocalBytes: p.LocalBytes}, c.needs(launches, given)}
	buffers, kernels := map[int]int{}, map[int]int{}
	for n, origin := range e.origins {
		l := p.Launches[origin]
		if _, has := kernels[l.Kernel]; !has {
			kernels[l.Kernel], e.Kernels = len(e.Kernels), append(e.Kernels, p.Kernels[l.Kernel])
		}
		l.Kernel, l.Args = kernels[l.Kernel], slices.Clone(l.Args)
		for position, arg := range l.Args {
			if _, has := buffers[arg]; !has {
				buffers[arg], e.Buffers = len(e.Buffers), append(e.Buffers, c.bufferIn(e.origins, arg, shown))
			}
			l.Args[position] = buffers[arg]
		}
		if e.Launches = append(e.Launches, l); origin < p.Setup {
			e.Setup++
		}
		if at := slices.IndexFunc(p.Loops, func(loop plan.Loop) bool { return loop.First == origin }); at >= 0 {
			loop := p.Loops[at]
			loop.Range = plan.Range{First: n, End: n + loop.End - origin}
			e.Loops = append(e.Loops, loop)
		}
	}
	e.closeGaps()
	return e
}

// needs returns, in order, the launches that cannot be left out of an excerpt.
func (c *candidate) needs(launches []int, given func(id string) bool) []int {
	p, needed := c.plan, map[int]bool{}
	for waiting := slices.Clone(launches); len(waiting) > 0; waiting = waiting[1:] {
		n := waiting[0]
		if needed[n] {
			continue
		}
		needed[n] = true
		for loop, m := p.LoopOf(n), 0; loop.First+m < loop.End; m++ {
			waiting = append(waiting, loop.First+m)
		}
		for position, arg := range p.Launches[n].Args {
			// A parameter is read as it was before the step.
			if space := p.Buffers[arg].Space; position < p.Launches[n].Writes || space != plan.Param && !(c.crosses(arg) && given(c.ids[arg])) {
				waiting = append(waiting, c.writers[arg]...)
			}
		}
	}
	return slices.Sorted(maps.Keys(needed))
}

// crosses reports whether a buffer can be an input or an output of an excerpt: whether the step computes it, and whole.
func (c *candidate) crosses(buffer int) bool {
	space := c.plan.Buffers[buffer].Space
	return (space == plan.Arena || space == plan.Output) && c.writers[buffer] != nil && c.writers[buffer][0] >= c.plan.Setup
}

// bufferIn returns a buffer as an excerpt of the launches has it.
func (c *candidate) bufferIn(launches []int, buffer int, shown func(id string) bool) plan.Buffer {
	b := c.plan.Buffers[buffer]
	if !c.crosses(buffer) {
		return b
	}
	switch _, written := slices.BinarySearch(launches, c.writers[buffer][0]); {
	case !written:
		b.Space = plan.Input
	case shown(c.ids[buffer]) || b.Space == plan.Output:
		b.Space = plan.Output
	default:
		return b
	}
	b.Name, b.Offset, b.Shape = c.ids[buffer], 0, []int{int(b.Bytes) / b.DType.Size()}
	return b
}

// closeGaps shrinks the spaces to the excerpt's buffers. Those that shared memory still do, since leaving launches out makes no life longer.
func (e excerpt) closeGaps() {
	for space, size := range map[plan.Space]*int64{plan.Arena: &e.ArenaBytes, plan.Derived: &e.DerivedBytes} {
		var buffers []*plan.Buffer
		for n, b := range e.Buffers {
			if b.Space == space {
				buffers = append(buffers, &e.Buffers[n])
			}
		}
		slices.SortFunc(buffers, func(a, b *plan.Buffer) int { return cmp.Compare(a.Offset, b.Offset) })
		gaps := int64(0)
		for _, b := range buffers {
			gaps = max(gaps, b.Offset-*size)
			b.Offset -= gaps
			*size = max(*size, b.Offset+aligned(b.Bytes))
		}
	}
}
