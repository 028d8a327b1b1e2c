package compile

import (
	"math/rand/v2"
	"testing"

	"github.com/latte/latte/internal/plan"
)

func TestLiveBuffersNeverOverlap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		p := &plan.Plan{Kernels: []plan.Kernel{{}}, Loops: []plan.Loop{{Range: plan.Range{First: 5, End: 9}, Count: 2}}}
		for n := range 20 {
			p.Buffers = append(p.Buffers, plan.Buffer{Space: plan.Arena, Bytes: 1 + r.Int64N(1000)})
			p.Launches = append(p.Launches, plan.Launch{Args: []int{n, max(0, n-1-r.IntN(4))}})
		}
		planMemory(p)
		for at := range p.Launches {
			var live []plan.Buffer
			for n, buffer := range p.Buffers {
				if needed(p, n, at) {
					live = append(live, buffer)
				}
			}
			for i, a := range live {
				for _, b := range live[:i] {
					if a.Offset < b.Offset+b.Bytes && b.Offset < a.Offset+a.Bytes || a.Offset%plan.Align != 0 || a.Offset+a.Bytes > p.ArenaBytes {
						t.Fatalf("at launch %d, %+v and %+v collide or are out of place", at, a, b)
					}
				}
			}
		}
	}
}

// needed reports whether a buffer is used both at or before a launch and at or after it, counting a loop's next round.
func needed(p *plan.Plan, buffer, at int) bool {
	before, after, loop := false, false, p.Loops[0]
	for n, launch := range p.Launches {
		if launch.Args[0] == buffer || launch.Args[1] == buffer {
			together := min(n, at) >= loop.First && max(n, at) < loop.End
			before, after = before || n <= at || together, after || n >= at || together
		}
	}
	return before && after
}

func TestAChainNeedsTwoBuffers(t *testing.T) {
	p := &plan.Plan{Kernels: []plan.Kernel{{}}}
	for n := range 50 {
		p.Buffers = append(p.Buffers, plan.Buffer{Space: plan.Arena, Bytes: 640})
		p.Launches = append(p.Launches, plan.Launch{Args: []int{n, max(0, n-1)}})
	}
	if planMemory(p); p.ArenaBytes != 2*640 {
		t.Errorf("the arena has %d bytes, want %d", p.ArenaBytes, 2*640)
	}
}
