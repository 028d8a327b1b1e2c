// The race detector makes sync.Pool drop what it is given.
//go:build !race

package jit_test

import (
	"testing"

	"github.com/latte/latte/jit"
)

func TestCachedCallsAllocateNothing(t *testing.T) {
	x, y, z, a := make([]float32, 6), make([]float32, 6), make([]float32, 6), 0.1
	for name, call := range map[string]func() error{
		"slices":  func() error { a++; return axpy.Call(y, x, a) },
		"arrays":  func() error { return transpose.Call(y, jit.Shaped(x, 2, 3)) },
		"gemm":    func() error { return jit.GEMM(jit.Product{M: 2, N: 2, K: 3}, 1, x, y, 1, z[:4]) },
		"sgd":     func() error { a++; return jit.SGDUpdate(x, y, z, float32(a), 0.9, 0) },
		"reorder": func() error { return jit.Reorder4D5D(y, x, [4]int{1, 2, 1, 3}, 2) },
		"im2col": func() error {
			return jit.Im2col(y, x, jit.Windows{Channels: 1, Height: 2, Width: 3, Kernel: [2]int{1, 1}})
		},
	} {
		if allocations := testing.AllocsPerRun(100, func() { check(t, call()) }); allocations != 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func BenchmarkCachedCall(b *testing.B) {
	x, y := make([]float32, 8), make([]float32, 8)
	check(b, axpy.Compile(b.Context(), y, x, 2))
	b.ReportAllocs()
	for b.Loop() {
		if err := axpy.Call(y, x, 2); err != nil {
			b.Fatal(err)
		}
	}
}
