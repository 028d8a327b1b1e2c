package gpu

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// compilers has a slot for each kernel that the process may compile at once.
var compilers = sync.OnceValue(func() chan struct{} { return make(chan struct{}, host.Cores()) })

// build returns each kernel's binary. It compiles those that the cache lacks, in parallel.
func build(parent context.Context, driver Driver, kernels []plan.Kernel) ([][]byte, error) {
	store, err := host.DefaultCache()
	if err != nil {
		return nil, err
	}
	kind, identity := driver.Compiler()
	binaries := make([][]byte, len(kernels))
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	var running sync.WaitGroup
	for i, k := range kernels {
		key := host.NewCacheKey(kind, slices.Concat(identity, []string{k.Source})...)
		host.Note(ctx, key)
		var cached bool
		if binaries[i], cached = store.Get(key); cached || ctx.Err() != nil {
			continue
		}
		compilers() <- struct{}{}
		running.Go(func() {
			defer func() { <-compilers() }()
			var err error
			if binaries[i], err = driver.Compile(k.Source); err != nil {
				stop(fmt.Errorf("could not compile kernel %s for %s: %w", k.Symbol, kind, err))
			} else if err := store.Put(key, binaries[i]); err != nil {
				stop(err)
			}
		})
	}
	running.Wait()
	return binaries, context.Cause(ctx)
}
