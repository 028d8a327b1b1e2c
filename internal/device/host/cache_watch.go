package host

import (
	"context"
	"slices"
	"sync"
)

// Builds happen deep inside a device. Whoever starts one can follow it through the context.
type (
	journalKey  struct{}
	listenerKey struct{}
)

// WithCacheJournal returns a context under which builds list the entries that they rely on, so that
// these can be sent to another cache. keys returns each of them once.
func WithCacheJournal(ctx context.Context) (_ context.Context, keys func() []CacheKey) {
	var mu sync.Mutex
	var noted []CacheKey
	add := func(key CacheKey) {
		mu.Lock()
		defer mu.Unlock()
		if !slices.Contains(noted, key) {
			noted = append(noted, key)
		}
	}
	return context.WithValue(ctx, journalKey{}, add), func() []CacheKey {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(noted)
	}
}

func note(ctx context.Context, key CacheKey) {
	if add, kept := ctx.Value(journalKey{}).(func(CacheKey)); kept {
		add(key)
	}
}

// WithBuildListener returns a context under which a build that takes long calls listen,
// if that is not nil, on the goroutine that waits for the build.
func WithBuildListener(ctx context.Context, listen func(message string)) context.Context {
	return context.WithValue(ctx, listenerKey{}, listen)
}

func tell(ctx context.Context, message string) {
	if listen, _ := ctx.Value(listenerKey{}).(func(string)); listen != nil {
		listen(message)
	}
}
