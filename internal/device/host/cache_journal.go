package host

import (
	"context"
	"slices"
	"sync"
)

// journal lists the entries that some work relied on, so that they can be sent to another cache.
type journal struct {
	mu   sync.Mutex
	keys []CacheKey
}

type journalKey struct{}

// WithJournal returns a context under which Note writes to a new journal.
func WithJournal(ctx context.Context) (context.Context, *journal) {
	j := &journal{}
	return context.WithValue(ctx, journalKey{}, j), j
}

// Note adds a key to the context's journal, if it has one.
func Note(ctx context.Context, key CacheKey) {
	j, kept := ctx.Value(journalKey{}).(*journal)
	if !kept {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if !slices.Contains(j.keys, key) {
		j.keys = append(j.keys, key)
	}
}

// Keys returns each key that was noted, once.
func (j *journal) Keys() []CacheKey {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.keys)
}
