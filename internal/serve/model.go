package serve

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/latte/latte/internal/plan"
)

// ErrClosed is returned by a call that comes after Close.
var ErrClosed = errors.New("latte: use after Close")

// Source supplies a Model's variants, by compiling them or from a bundle.
type Source interface {
	// Route says how to serve these inputs, and keeps none of their memory. A Model makes one call of it at a time.
	Route(inputs Tensors) (*Route, error)
	// Close lets go of the weights, after every executable is closed.
	Close() error
}

// Loader returns a variant with its weights set up. Several may run at once, and beside Source.Route.
type Loader func(ctx context.Context) (*Program, plan.Executable, error)

// Options say how a Model runs.
type Options struct {
	// Instances is the most calls that run at once.
	Instances int
	Seed      uint64
	// Chunk, unless it is 0, is the most positions that a stream takes in one step, even if the source allows more.
	Chunk int
	// Log, if not nil, hears of evictions.
	Log *slog.Logger
}

// Model serves calls from any number of goroutines.
type Model struct {
	source   Source
	options  Options
	seats    *seats
	measures []Measure              // one for each seat
	routes   atomic.Pointer[routes] // replaced whole, so that adding one stops no call
	clock    atomic.Int64           // advances with each new route

	routing chan struct{} // a lock that a context can give up on; it guards source and runners, and the changing of routes
	runners map[string]*runner
	steps   []*Steps
	streams sync.Map      // has the memory of each open stream as a key
	loaders chan struct{} // has a slot for each variant that may be loading
	loads   sync.WaitGroup
	closing context.Context
	cancel  context.CancelFunc

	mu sync.RWMutex // runs hold it to read, so that nothing is freed under them
}

// NewModel returns a model that owns source.
func NewModel(source Source, o Options) *Model {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	m := &Model{
		source: source, options: o, seats: newSeats(o.Instances), measures: make([]Measure, o.Instances),
		routing: make(chan struct{}, 1), runners: map[string]*runner{}, loaders: make(chan struct{}, maxLoads),
	}
	m.routes.Store(&routes{})
	m.closing, m.cancel = context.WithCancel(context.Background())
	return m
}

// Run computes the outputs into new tensors.
func (m *Model) Run(ctx context.Context, inputs Tensors) (Tensors, error) {
	outputs := Tensors{}
	if err := m.RunInto(ctx, inputs, outputs); err != nil {
		return nil, err
	}
	return outputs, nil
}

// RunInto computes the outputs into their tensors, and adds those that the map lacks.
// Once it has seen the inputs' shapes, it allocates nothing else.
func (m *Model) RunInto(ctx context.Context, inputs, outputs Tensors) error {
	if outputs == nil {
		return BadInputf("RunInto needs a map for the outputs, even an empty one")
	}
	if routed, err := m.run(ctx, nil, inputs, outputs); routed || err != nil {
		return err
	}
	route, err := m.claim(ctx, inputs)
	if err != nil {
		return err
	}
	defer route.release()
	if routed, err := m.run(ctx, route, inputs, outputs); routed || err != nil {
		return err
	}
	return ErrClosed
}

// run serves a call if its route, which it looks up when given nil, is ready. It waits for a seat
// before it takes the lock, so that neither an eviction nor Close waits for the queue.
func (m *Model) run(ctx context.Context, route *Route, inputs, outputs Tensors) (routed bool, err error) {
	seat, err := m.seats.take(ctx)
	if err != nil {
		return false, err
	}
	defer m.seats.leave(seat)
	m.mu.RLock()
	defer m.mu.RUnlock()
	if route == nil {
		route = m.routes.Load().find(&m.measures[seat], inputs)
	}
	if route == nil || !route.ready() {
		return false, nil
	}
	if inputs, err = route.fit(&m.measures[seat], inputs, outputs); err != nil {
		return true, err
	}
	for i := range route.Parts {
		if err := ctx.Err(); err != nil {
			return true, err
		}
		if err := m.runPart(&route.Parts[i], seat, inputs, outputs); err != nil {
			return true, err
		}
	}
	return true, nil
}

func (m *Model) runPart(part *Part, seat int, inputs, outputs Tensors) error {
	part.runner.touch(m.clock.Load())
	s, err := part.runner.session(seat, m.options.Seed)
	if err != nil {
		return err
	}
	s.shareCores(m.seats.rivals())
	return part.run(s, &m.measures[seat], inputs, outputs)
}

// Close stops any compilation, waits for the calls in progress, and frees everything. It may be called again.
func (m *Model) Close() (err error) {
	m.cancel()
	m.routing <- struct{}{}
	defer func() { <-m.routing }()
	m.loads.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.runners == nil {
		return nil
	}
	err = m.closeStreams()
	for _, r := range m.runners {
		err = errors.Join(err, r.close())
	}
	m.runners = nil
	m.routes.Store(&routes{})
	return errors.Join(err, m.source.Close())
}
