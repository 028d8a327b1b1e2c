package compiler

import (
	"math/rand/v2"
	"slices"
	"strconv"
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

func TestTheLowestGapIsFound(t *testing.T) {
	const launches, room = 23, 4000
	r := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		var bytes [launches][room]bool
		taken := &occupancy{launches: plan.Range{End: launches}}
		for range 60 {
			first, size := r.IntN(launches), 1+r.IntN(9)
			life := plan.Range{First: first, End: first + 1 + r.IntN(1+r.IntN(launches-first))}
			want := 0
			for at := 0; at < want+size; at++ {
				for launch := life.First; launch < life.End; launch++ {
					if bytes[launch][at] {
						want = at + 1
					}
				}
			}
			if got := taken.lowestGap(life, int64(size)); got != int64(want) {
				t.Fatalf("%d bytes for launches %v go at %d, want %d", size, life, got, want)
			}
			taken.add(life, span{int64(want), int64(want + size)})
			for launch := life.First; launch < life.End; launch++ {
				copy(bytes[launch][want:], slices.Repeat([]bool{true}, size))
			}
		}
	}
}

// trainingPlan has the lives of a step of training: each layer's value is kept until the backward pass returns to it.
func trainingPlan(layers int) *plan.Plan {
	p := &plan.Plan{Kernels: []plan.Kernel{{}}, Launches: make([]plan.Launch, 2*layers)}
	for n := range 2 * layers {
		p.Buffers = append(p.Buffers, plan.Buffer{Space: plan.Arena, Bytes: int64(640 << (n % 3))})
		p.Launches[n].Args = []int{n, max(0, n-1), min(n, 2*layers-1-n)}
	}
	return p
}

// BenchmarkPlanMemory's ns/layer should grow with no more than the logarithm of the layers.
func BenchmarkPlanMemory(b *testing.B) {
	for _, layers := range []int{1000, 10_000, 100_000} {
		b.Run(strconv.Itoa(layers), func(b *testing.B) {
			p := trainingPlan(layers)
			for b.Loop() {
				planMemory(p)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*layers), "ns/layer")
		})
	}
}
