package main

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/ebitengine/purego"
	"github.com/klauspost/cpuid/v2"

	"github.com/latte/latte/internal/device/host"
)

// OpenBLAS's idle threads spin for 2^spinLog2 cycles, which outlasts the gap between two calls. They are asleep after rest.
const (
	spinLog2 = "23"
	rest     = 15 * time.Millisecond
)

// The values of CBLAS's enumerations.
const (
	rowMajor    = 101
	noTranspose = 111
)

type cblasGEMM[T float] func(order, transposeA, transposeB, m, n, k int32, alpha T, a *T, lda int32, b *T, ldb int32, beta T, c *T, ldc int32)

func (gemm cblasGEMM[T]) multiply(s shape, a, b, c []T) {
	m, n, k := int32(s.m), int32(s.n), int32(s.k)
	gemm(rowMajor, noTranspose, noTranspose, m, n, k, 1, &a[0], k, &b[0], n, 0, &c[0], n)
}

type openBLAS struct {
	sgemm   cblasGEMM[float32]
	dgemm   cblasGEMM[float64]
	config  func() string
	threads func() int32
}

// coreType names the kernels that suit the host. OpenBLAS would give its slowest to a processor newer than itself.
func coreType() string {
	switch {
	case cpuid.CPU.Supports(cpuid.AVX512F, cpuid.AVX512DQ, cpuid.AVX512BW, cpuid.AVX512VL):
		return "SkylakeX"
	case !cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3):
		return ""
	case cpuid.CPU.VendorID == cpuid.AMD:
		return "Zen"
	}
	return "Haswell"
}

// loadOpenBLAS loads the library for good. It reads its settings as it loads.
func loadOpenBLAS(path string, threads int) (*openBLAS, error) {
	settings := map[string]string{"OPENBLAS_NUM_THREADS": strconv.Itoa(threads), "OPENBLAS_THREAD_TIMEOUT": spinLog2}
	if core := coreType(); core != "" && os.Getenv("OPENBLAS_CORETYPE") == "" {
		settings["OPENBLAS_CORETYPE"] = core
	}
	for name, value := range settings {
		if err := os.Setenv(name, value); err != nil {
			return nil, err
		}
	}
	library, err := host.OpenLibrary(path)
	if err != nil {
		return nil, fmt.Errorf("%w: install libopenblas0-pthread, or name the library with -openblas", err)
	}
	blas := &openBLAS{}
	for name, function := range map[string]any{
		"cblas_sgemm": &blas.sgemm, "cblas_dgemm": &blas.dgemm, "openblas_get_config": &blas.config, "openblas_get_num_threads": &blas.threads,
	} {
		address, err := library.Symbol(name)
		if err != nil {
			return nil, err
		}
		purego.RegisterFunc(function, address)
	}
	if got := int(blas.threads()); got != threads {
		return nil, fmt.Errorf("%s runs on %d threads, not %d", path, got, threads)
	}
	return blas, nil
}
