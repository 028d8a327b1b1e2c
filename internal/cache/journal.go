package cache

import (
	"context"
	"slices"
	"sync"
)

// Journal lists the entries that some work relied on, so that they can be sent to another cache.
type Journal struct {
	mu   sync.Mutex
	keys []Key
}

type journalKey struct{}

// WithJournal returns a context under which Note writes to a new journal.
func WithJournal(ctx context.Context) (context.Context, *Journal) {
	j := &Journal{}
	return context.WithValue(ctx, journalKey{}, j), j
}

// Note adds a key to the context's journal, if it has one.
func Note(ctx context.Context, key Key) {
	j, kept := ctx.Value(journalKey{}).(*Journal)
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
func (j *Journal) Keys() []Key {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.keys)
}
