package latte_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/latte/latte"
)

// BenchmarkServing gives the time for each call when goroutines share one model, with batches of mixed sizes.
func BenchmarkServing(b *testing.B) {
	model, err := loadNet(b, "lenet").Compile(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = model.Close() })

	sizes := []int{1, 2, 5, 16}
	// serve makes calls until none is left.
	serve := func(b *testing.B, left *atomic.Int64) {
		var inputs, outputs []latte.Tensors
		for _, size := range sizes {
			inputs = append(inputs, latte.Tensors{"image": latte.NewTensor(make([]float32, size*28*28), size, 1, 28, 28)})
			outputs = append(outputs, latte.Tensors{})
		}
		for call := left.Add(-1); call >= 0; call = left.Add(-1) {
			n := int(call) % len(sizes)
			if err := model.RunInto(b.Context(), inputs[n], outputs[n]); err != nil {
				b.Error(err)
				return
			}
		}
	}
	// together has goroutines make that many calls in all.
	together := func(b *testing.B, callers, calls int) {
		var left atomic.Int64
		left.Store(int64(calls))
		var group sync.WaitGroup
		for range callers {
			group.Go(func() { serve(b, &left) })
		}
		group.Wait()
	}
	together(b, 1, len(sizes)) // compiles every size, in a fixed order
	together(b, 64, 2000)      // touches every work area
	for _, callers := range []int{1, 4, 64} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) { together(b, callers, b.N) })
	}
}
