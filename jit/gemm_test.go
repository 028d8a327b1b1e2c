package jit_test

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/jit"
)

// wantProduct compares GEMM with three loops, on matrices that are not aligned for vectors.
func wantProduct[T jit.Float](t *testing.T, random *rand.Rand, p jit.Product, alpha, beta T) {
	a, b, c := integers[T](random, 1+p.M*p.K)[1:], integers[T](random, 1+p.K*p.N)[1:], integers[T](random, 1+p.M*p.N)[1:]
	at := func(matrix []T, transposed bool, i, j, rows, columns int) T {
		if transposed {
			return matrix[j*rows+i]
		}
		return matrix[i*columns+j]
	}
	want := make([]T, len(c))
	for i := range c {
		for k := range p.K {
			want[i] += alpha * at(a, p.TransposeA, i/p.N, k, p.M, p.K) * at(b, p.TransposeB, k, i%p.N, p.K, p.N)
		}
		if want[i] += beta * c[i]; beta == 0 {
			c[i] = T(math.NaN())
		}
	}
	if err := jit.GEMM(p, alpha, a, b, beta, c); err != nil || !slices.Equal(c, want) {
		t.Errorf("%+v with alpha %v and beta %v is wrong: %v", p, alpha, beta, err)
	}
}

func TestGEMM(t *testing.T) { inBothTypes(t, gemm[float32], gemm[float64]) }

func gemm[T jit.Float](t *testing.T, random *rand.Rand) {
	for _, p := range []jit.Product{
		{M: 1, N: 1, K: 1},
		{M: 3, N: 0, K: 2},
		{M: 3, N: 2, K: 0},
		{M: 37, N: 53, K: 1031},
		{M: 13, N: 17, K: 19, TransposeA: true},
		{M: 67, N: 33, K: 9, TransposeB: true},
		{M: 1, N: 41, K: 23, TransposeA: true, TransposeB: true},
	} {
		wantProduct[T](t, random, p, 1, 0)
		wantProduct[T](t, random, p, -0.5, 2)
	}
}

func TestGEMMFromManyGoroutines(t *testing.T) {
	var callers sync.WaitGroup
	for caller := range uint64(8) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(caller, 0))
			for range 10 {
				wantProduct[float32](t, random, jit.Product{M: 13, N: 17, K: 19, TransposeA: true}, 3, 1)
				runtime.GC()
			}
		})
	}
	callers.Wait()
}

func TestGEMMChecksItsArguments(t *testing.T) {
	p, a, b, c := jit.Product{M: 2, N: 2, K: 2}, make([]float32, 4), make([]float32, 4), make([]float32, 4)
	testenv.WantError(t, jit.GEMM(p, 1, a, b[:3], 0, c), "calling gemm: b is 2×2, but has 3 elements")
	testenv.WantError(t, jit.GEMM(p, 1, a, b, 0, a), "c overlaps a or b")
	testenv.WantError(t, jit.GEMM(jit.Product{M: -2, N: -2, K: -2}, 1, a, b, 0, c), "negative")
}
