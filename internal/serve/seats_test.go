package serve

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/latte/latte/internal/plan"
)

// gated is a Source of one variant, whose runs say how many cores they leave and then wait to be let through.
type gated struct {
	fake
	instances atomic.Int64
	entered   chan int
	through   chan struct{}
}

type gatedInstance struct {
	loaded
	gate *gated
	left int
}

func (g *gated) Route(Tensors) (*Route, error) {
	load := func(context.Context) (*Program, plan.Executable, error) { return &Program{Plan: &plan.Plan{}}, g, nil }
	return &Route{Parts: []Part{{Load: load}}}, nil
}

func (g *gated) NewInstance() (plan.Instance, error) {
	g.instances.Add(1)
	return &gatedInstance{gate: g}, nil
}

func (in *gatedInstance) LeaveCores(count int) { in.left = count }

func (in *gatedInstance) Run(plan.Range) error {
	in.gate.entered <- in.left
	<-in.gate.through
	return nil
}

func TestCallsShareSeatsAndCores(t *testing.T) {
	const seats, callers = 3, 10
	g := &gated{entered: make(chan int, 2*callers), through: make(chan struct{})}
	m := NewModel(g, Options{Instances: seats})
	var group sync.WaitGroup
	start := func() {
		group.Go(func() {
			if err := call(t.Context(), m, 1); err != nil {
				t.Error(err)
			}
		})
	}
	for rivals := range seats {
		start()
		if left := <-g.entered; left != rivals {
			t.Errorf("beside %d other calls, one left %d cores", rivals, left)
		}
	}
	for range callers - seats {
		start()
	}
	for m.seats.wanted.Load() < callers {
		runtime.Gosched()
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := call(cancelled, m, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled call in the queue gave %v", err)
	}
	g.through <- struct{}{}
	if left := <-g.entered; left != callers-2 {
		t.Errorf("with %d other calls running or waiting, one left %d cores", callers-2, left)
	}
	close(g.through)
	group.Wait()
	if made := g.instances.Load(); made != seats {
		t.Errorf("%d seats took %d work areas", seats, made)
	}
}

func TestALoneCallerKeepsOneSeatAndEveryCore(t *testing.T) {
	g := &gated{entered: make(chan int, 1), through: make(chan struct{})}
	close(g.through)
	m := NewModel(g, Options{Instances: 8})
	for range 20 {
		if err := call(t.Context(), m, 1); err != nil || <-g.entered != 0 || g.instances.Load() != 1 {
			t.Fatalf("%d work areas: %v", g.instances.Load(), err)
		}
	}
}
