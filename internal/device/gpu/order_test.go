package gpu

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/latte/latte/internal/plan"
)

func randomPlan(random *rand.Rand) *plan.Plan {
	p := &plan.Plan{Kernels: []plan.Kernel{{Tasks: 1}}}
	for range 20 {
		space := []plan.Space{plan.Param, plan.Arena, plan.Derived}[random.IntN(3)]
		p.Buffers = append(p.Buffers, plan.Buffer{Space: space, Offset: random.Int64N(20), Bytes: 1 + random.Int64N(3)})
	}
	for range 60 {
		p.Launches = append(p.Launches, plan.Launch{Args: random.Perm(len(p.Buffers))[:2+random.IntN(2)], Writes: 1 + random.IntN(2)})
	}
	return p
}

func conflict(p *plan.Plan, first, second plan.Launch) bool {
	for i, x := range first.Args {
		for j, y := range second.Args {
			a, b := p.Buffers[x], p.Buffers[y]
			overlap := a.Space == b.Space && a.Space != plan.Param && max(a.Offset, b.Offset) < min(a.Offset+a.Bytes, b.Offset+b.Bytes)
			if (x == y || overlap) && (i < first.Writes || j < second.Writes) {
				return true
			}
		}
	}
	return false
}

func TestOrderKeepsEveryConflictAndNoSpareEdge(t *testing.T) {
	for seed := range uint64(200) {
		p := randomPlan(rand.New(rand.NewPCG(seed, 0)))
		calls := unroll(p, p.Step())
		order(p, calls, 1+int(seed)%maxLanes)
		ancestors := make([]uint64, len(calls))
		for i, call := range calls {
			var direct uint64
			for _, earlier := range call.After {
				direct, ancestors[i] = direct|1<<earlier, ancestors[i]|ancestors[earlier]
			}
			if direct&ancestors[i] != 0 {
				t.Fatalf("seed %d: one of call %d's edges %v implies another", seed, i, call.After)
			}
			ancestors[i] |= direct
			for j := range i {
				if conflict(p, p.Launches[j], p.Launches[i]) && ancestors[i]&(1<<j) == 0 {
					t.Fatalf("seed %d: call %d does not wait for %d", seed, i, j)
				}
			}
		}
	}
}

func TestIndependentLaunchesAreBranches(t *testing.T) {
	p := &plan.Plan{Kernels: []plan.Kernel{{Tasks: 1}}, Buffers: make([]plan.Buffer, 4)}
	for _, args := range [][]int{{0}, {1, 0}, {2, 0}, {3, 1, 2}} {
		p.Launches = append(p.Launches, plan.Launch{Args: args, Writes: 1})
	}
	calls := unroll(p, p.Step())
	order(p, calls, maxLanes)
	for i, want := range [][]int{nil, {0}, {0}, {1, 2}} {
		if !slices.Equal(calls[i].After, want) {
			t.Errorf("call %d waits for %v, want %v", i, calls[i].After, want)
		}
	}
}
