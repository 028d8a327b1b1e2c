package serve

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/latte/latte/internal/message"
)

// This file gets a Model ready for a call. A variant loads in a goroutine of the model's own, so a caller whose
// deadline is shorter than a compilation gives up only its wait, and a later call finds the variant ready.

// These bound what a Model keeps and does when its callers never stop bringing new shapes.
const (
	maxVariants = 16
	maxRoutes   = 1024
	maxLoads    = 4
)

// ErrReroute is in the error of a Loader whose Source has another way to serve the same call.
var ErrReroute = errors.New("the call needs another route")

// Prepare loads what calls like this one need. Other calls go on meanwhile.
func (m *Model) Prepare(ctx context.Context, inputs Tensors) error {
	route, err := m.claim(ctx, inputs)
	route.release()
	return err
}

// claim returns a route that is ready, and whose variants are not evicted before its release.
func (m *Model) claim(ctx context.Context, inputs Tensors) (*Route, error) {
	return m.claimBy(ctx, func() (*Route, error) { return m.route(inputs) })
}

// claimBy is claim for the route that find returns, claimed, under the routing lock.
func (m *Model) claimBy(ctx context.Context, find func() (*Route, error)) (*Route, error) {
	for {
		route, err := m.locate(ctx, find)
		if err == nil {
			err = m.await(ctx, route)
		}
		if m.closing.Err() != nil {
			err = ErrClosed
		}
		if err == nil {
			return route, nil
		}
		if route.release(); !errors.Is(err, ErrReroute) {
			return nil, err
		}
	}
}

func (r *Route) release() { r.addClaims(-1) }

func (r *Route) addClaims(count int64) {
	for i := 0; r != nil && i < len(r.Parts); i++ {
		r.Parts[i].runner.claims.Add(count)
	}
}

func (m *Model) await(ctx context.Context, route *Route) error {
	for _, part := range route.Parts {
		if err := m.start(ctx, part.runner); err != nil {
			return err
		}
	}
	for _, part := range route.Parts {
		select {
		case <-part.runner.done:
			if part.runner.err != nil {
				return part.runner.err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// lock takes the routing lock of a model that is open, for a caller that still wants it.
func (m *Model) lock(ctx context.Context) error {
	if err := acquire(ctx, m.routing); err != nil {
		return err
	}
	err := ctx.Err()
	if m.closing.Err() != nil {
		err = ErrClosed
	}
	if err != nil {
		<-m.routing
	}
	return err
}

// locate claims a route, whose variants may not be loaded yet. One that failed to load is tried anew.
func (m *Model) locate(ctx context.Context, find func() (*Route, error)) (*Route, error) {
	if err := m.lock(ctx); err != nil {
		return nil, err
	}
	defer func() { <-m.routing }()
	maps.DeleteFunc(m.runners, func(_ string, r *runner) bool { return r.failed() })
	m.routes.Store(m.routes.Load().within(m.runners))
	route, err := find()
	if err != nil {
		return nil, err
	}
	return route, m.evict()
}

// route claims the route for a call.
func (m *Model) route(inputs Tensors) (*Route, error) {
	if route := m.routes.Load().find(new(Measure), inputs); route != nil {
		route.addClaims(1)
		return route, nil
	}
	route, err := m.source.Route(inputs)
	if err != nil {
		return nil, err
	}
	route.remember(inputs)
	m.enrol(route)
	m.routes.Store(m.routes.Load().with(route))
	return route, nil
}

// enrol gives each part of a new route its runner, and claims it.
func (m *Model) enrol(route *Route) {
	now := m.clock.Add(1)
	for i := range route.Parts {
		part := &route.Parts[i]
		if m.runners[part.Variant] == nil {
			m.runners[part.Variant] = newRunner(part.Load, route.Outputs, m.seats.count())
		}
		part.runner, part.Load = m.runners[part.Variant], nil
		part.runner.touch(now)
	}
	route.addClaims(1)
}

// start has a variant load, unless it has begun to. While others take all the slots only
// its callers wait, so nothing is left to compile for callers that have gone.
func (m *Model) start(ctx context.Context, r *runner) error {
	select {
	case <-r.begun:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case m.loaders <- struct{}{}:
	}
	if err := m.lock(ctx); err != nil {
		<-m.loaders
		return err
	}
	defer func() { <-m.routing }()
	load := r.begin()
	if load == nil {
		<-m.loaders
		return nil
	}
	m.loads.Go(func() {
		defer func() {
			if cause := recover(); cause != nil { // No caller could.
				r.err = message.Bug(cause)
			}
			r.finish()
			<-m.loaders
		}()
		r.program, r.executable, r.err = load(m.closing)
	})
	return nil
}

// evict closes the variants that have been idle longest, until few enough are left. It spares those that are claimed or loading.
func (m *Model) evict() (err error) {
	if len(m.runners) <= maxVariants {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	byAge := slices.SortedFunc(maps.Keys(m.runners), func(a, b string) int {
		return int(m.runners[a].used.Load() - m.runners[b].used.Load())
	})
	for _, variant := range byAge {
		r := m.runners[variant]
		if len(m.runners) <= maxVariants || r.claims.Load() > 0 || isClosed(r.begun) && !isClosed(r.done) {
			continue
		}
		if r.loaded.Load() {
			m.options.Log.Info("evicted", "variant", variant, "limit", maxVariants)
		}
		err = errors.Join(err, r.close())
		delete(m.runners, variant)
	}
	m.routes.Store(m.routes.Load().within(m.runners))
	return err
}
