package host

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Recipe says how to make an entry of the cache.
type Recipe struct {
	Key  CacheKey
	Name string // for messages
	Cost int    // ranks the recipes by how long they take, as their sources' lengths do
	Make func(context.Context) ([]byte, error)
}

// Build returns each recipe's payload. It makes those that the cache lacks in parallel, each distinct one once.
func (c *Cache) Build(ctx context.Context, recipes []Recipe) ([][]byte, error) {
	byKey := map[CacheKey]*task{}
	var missing []*task
	for _, r := range recipes {
		if byKey[r.Key] != nil {
			continue
		}
		note(ctx, r.Key)
		t := &task{Recipe: r}
		var cached bool
		if t.payload, cached = c.Get(r.Key); !cached {
			missing = append(missing, t)
		}
		byKey[r.Key] = t
	}
	if len(missing) > 0 {
		if err := c.makeAll(ctx, missing); err != nil {
			return nil, err
		}
	}
	payloads := make([][]byte, len(recipes))
	for i, r := range recipes {
		payloads[i] = byKey[r.Key].payload
	}
	return payloads, nil
}

type task struct {
	Recipe
	payload []byte
}

// compilers has a slot for each compiler that the process may run at once.
var compilers = sync.OnceValue(func() chan struct{} { return make(chan struct{}, Cores()) })

// patience is how long a build runs before it says so. It then waits twice as long each time.
var patience = 15 * time.Second

func (c *Cache) makeAll(parent context.Context, tasks []*task) error {
	// The longest go first, so that no core is left waiting for one at the end.
	slices.SortStableFunc(tasks, func(a, b *task) int { return cmp.Compare(b.Cost, a.Cost) })
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	waiting, ended := tasks, make(chan *task)
	var running []*task // the oldest first
	waited := patience
	late := time.After(waited)
	for len(running) > 0 || len(waiting) > 0 {
		var slot chan<- struct{}
		var cancelled <-chan struct{}
		if len(waiting) > 0 {
			slot, cancelled = compilers(), ctx.Done()
		}
		select {
		case slot <- struct{}{}:
			t := waiting[0]
			waiting, running = waiting[1:], append(running, t)
			go func() {
				if err := c.makeOnce(ctx, t); err != nil {
					stop(err)
				}
				<-compilers()
				ended <- t
			}()
		case t := <-ended:
			running = slices.DeleteFunc(running, func(other *task) bool { return other == t })
		case <-cancelled:
			waiting = nil
		case <-late:
			left := slices.Concat(running, waiting)
			tell(ctx, fmt.Sprintf("the compiler has been running for %v, with %d of %d kernels done: it is now at %s",
				waited, len(tasks)-len(left), len(tasks), left[0].Name))
			late, waited = time.After(waited), 2*waited
		}
	}
	return context.Cause(ctx)
}

// underway holds a channel for each entry that is being made, by its path.
var underway sync.Map

// makeOnce waits for a goroutine that is making the same entry, rather than repeat its work.
func (c *Cache) makeOnce(ctx context.Context, t *task) (err error) {
	path, done := c.Path(t.Key), make(chan struct{})
	for {
		other, busy := underway.LoadOrStore(path, done)
		if !busy {
			break
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer close(done)
	defer underway.Delete(path)
	var cached bool
	if t.payload, cached = c.Get(t.Key); cached || ctx.Err() != nil {
		return ctx.Err()
	}
	if t.payload, err = t.Make(ctx); err != nil {
		return err
	}
	return c.Put(t.Key, t.payload)
}
