package serve

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/latte/latte/internal/plan"
)

// ErrClosed is returned by a call that comes after Close.
var ErrClosed = errors.New("latte: use after Close")

// Source supplies a Model's variants, by compiling them or from a bundle. A Model makes one call of it at a time.
type Source interface {
	// Route says how to serve inputs of these shapes.
	Route(ctx context.Context, inputs Tensors) (*Route, error)
	// Load returns a variant that the last Route named, with its weights set up.
	Load(ctx context.Context, variant string) (*Program, plan.Executable, error)
	// Close lets go of the weights, after every executable is closed.
	Close() error
}

// These bound what a Model keeps when its callers never stop bringing new shapes.
const (
	maxVariants = 16
	maxRoutes   = 4096
)

// Model serves calls from any number of goroutines.
type Model struct {
	source  Source
	seed    uint64
	seats   *seats
	loading chan struct{} // a lock that a context can give up on; it guards source and runners
	runners map[string]*runner
	closing context.Context
	cancel  context.CancelFunc

	mu     sync.RWMutex // runs hold it to read, so that nothing is freed under them
	routes map[uint64][]*Route
	count  int   // of routes
	clock  int64 // advances with each new route
	closed bool
}

// NewModel returns a model that runs at most instances calls at once. It owns source.
func NewModel(source Source, instances int, seed uint64) *Model {
	m := &Model{
		source: source, seed: seed, seats: newSeats(instances), loading: make(chan struct{}, 1),
		runners: map[string]*runner{}, routes: map[uint64][]*Route{},
	}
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
		return errors.New("RunInto needs a map for the outputs, even an empty one")
	}
	for {
		if routed, err := m.tryRun(ctx, inputs, outputs); routed || err != nil {
			return err
		}
		if err := m.Prepare(ctx, inputs); err != nil {
			return err
		}
	}
}

// tryRun serves a call if there is a route for it. It waits for a seat
// before it takes the lock, so that neither Prepare nor Close waits for the queue.
func (m *Model) tryRun(ctx context.Context, inputs, outputs Tensors) (routed bool, err error) {
	seat, err := m.seats.take(ctx)
	if err != nil {
		return false, err
	}
	defer m.seats.leave(seat)
	m.mu.RLock()
	defer m.mu.RUnlock()
	route := m.find(inputs)
	if route == nil {
		return false, nil
	}
	if inputs, err = route.fit(inputs, outputs); err != nil {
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
	part.runner.touch(m.clock)
	s, err := part.runner.session(seat)
	if err != nil {
		return err
	}
	if err := part.bind(s, inputs, outputs); err != nil {
		return err
	}
	s.shareCores(m.seats.rivals())
	return s.Step()
}

func (m *Model) find(inputs Tensors) *Route {
	for _, route := range m.routes[shapeKey(inputs)] {
		if route.serves(inputs) {
			return route
		}
	}
	return nil
}

// Prepare loads what calls like this one need. Calls of other shapes go on meanwhile.
func (m *Model) Prepare(ctx context.Context, inputs Tensors) error {
	if err := acquire(ctx, m.loading); err != nil {
		return err
	}
	defer func() { <-m.loading }()
	if m.closed {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil || m.find(inputs) != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.closing, cancel)()
	route, err := m.route(ctx, inputs)
	if err != nil {
		if m.closing.Err() != nil {
			return ErrClosed
		}
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	err = m.evict(route)
	m.routes[shapeKey(inputs)] = append(m.routes[shapeKey(inputs)], route)
	m.count++
	return err
}

func (m *Model) route(ctx context.Context, inputs Tensors) (*Route, error) {
	route, err := m.source.Route(ctx, inputs)
	if err != nil {
		return nil, err
	}
	route.remember(inputs)
	for i := range route.Parts {
		part := &route.Parts[i]
		if m.runners[part.Variant] == nil {
			program, executable, err := m.source.Load(ctx, part.Variant)
			if err != nil {
				return nil, err
			}
			m.runners[part.Variant] = &runner{
				program: program, executable: executable, ports: program.ports(), seed: m.seed, sessions: make([]*Session, m.seats.count()),
			}
		}
		part.runner = m.runners[part.Variant]
	}
	return route, nil
}

// evict closes the variants that have been idle longest, but none of keep's, until few enough are left.
func (m *Model) evict(keep *Route) (err error) {
	m.clock += 2
	for _, part := range keep.Parts {
		part.runner.touch(m.clock + 1)
	}
	if len(m.runners) <= maxVariants && m.count < maxRoutes {
		return nil
	}
	byAge := slices.SortedFunc(maps.Keys(m.runners), func(a, b string) int {
		return int(m.runners[a].used.Load() - m.runners[b].used.Load())
	})
	for _, variant := range byAge[:max(0, len(byAge)-maxVariants)] {
		err = errors.Join(err, m.runners[variant].executable.Close())
		delete(m.runners, variant)
	}
	m.routes, m.count = map[uint64][]*Route{}, 0 // Routes are quick to make again.
	return err
}

// Close stops any compilation, waits for the calls in progress, and frees everything. It may be called again.
func (m *Model) Close() (err error) {
	m.cancel()
	m.loading <- struct{}{}
	defer func() { <-m.loading }()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil
	}
	for _, r := range m.runners {
		err = errors.Join(err, r.executable.Close())
	}
	m.closed, m.routes, m.runners = true, nil, nil
	return errors.Join(err, m.source.Close())
}
