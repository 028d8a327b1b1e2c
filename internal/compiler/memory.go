package compiler

import (
	"cmp"
	"slices"

	"github.com/latte/latte/internal/plan"
)

// planMemory gives each buffer that the plan owns an offset. Buffers that are
// never live at the same launch share memory.
func planMemory(p *plan.Plan) {
	lives := LiveRanges(p)
	allowOverlap(p, lives)
	p.ArenaBytes = pack(p, plan.Arena, lives)
	p.LocalBytes = pack(p, plan.Local, lives)
	for n := range p.Buffers {
		if buffer := &p.Buffers[n]; buffer.Space == plan.Derived {
			buffer.Offset, p.DerivedBytes = p.DerivedBytes, p.DerivedBytes+aligned(buffer.Bytes)
		}
	}
}

func aligned(bytes int64) int64 { return (bytes + plan.Align - 1) / plan.Align * plan.Align }

// LiveRanges returns the launches through which each buffer must keep its
// contents. What a loop touches lives through all of it, unless it is Local.
func LiveRanges(p *plan.Plan) []plan.Range {
	extents := make([]plan.Range, len(p.Launches))
	for n := range extents {
		extents[n] = plan.Range{First: n, End: n + 1}
	}
	for _, loop := range p.Loops {
		for n := loop.First; n < loop.End; n++ {
			extents[n] = loop.Range
		}
	}
	lives := make([]plan.Range, len(p.Buffers))
	for n, launch := range p.Launches {
		for _, arg := range launch.Args {
			extent := extents[n]
			if p.Buffers[arg].Space == plan.Local {
				extent = plan.Range{First: n, End: n + 1}
			}
			if lives[arg].End == 0 {
				lives[arg].First = extent.First
			}
			lives[arg].End = extent.End
		}
	}
	for _, loop := range p.Loops {
		if loop.Limit != nil { // a thread that lags may read it long after the loop
			lives[*loop.Limit].End = len(p.Launches)
		}
	}
	return lives
}

// pack places the buffers of a space, largest first, each in the lowest gap
// that is free throughout its life. It returns the size of the space.
func pack(p *plan.Plan, space plan.Space, lives []plan.Range) (size int64) {
	var waiting []int
	for n, buffer := range p.Buffers {
		if buffer.Space == space {
			waiting = append(waiting, n)
		}
	}
	slices.SortStableFunc(waiting, func(a, b int) int { return cmp.Compare(p.Buffers[b].Bytes, p.Buffers[a].Bytes) })
	taken := &occupancy{launches: plan.Range{End: len(p.Launches)}}
	for _, n := range waiting {
		buffer, bytes := &p.Buffers[n], aligned(p.Buffers[n].Bytes)
		buffer.Offset = taken.lowestGap(lives[n], bytes)
		taken.add(lives[n], span{buffer.Offset, buffer.Offset + bytes})
		size = max(size, buffer.Offset+bytes)
	}
	return size
}
