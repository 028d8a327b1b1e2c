// Command gemm times lattec's matrix product beside OpenBLAS's, in turns and on the same
// threads and memory. Neither factor is constant, so both sides pack in every call.
//
//	go run ./bench/gemm -threads 2 -tune 30s
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
)

type float interface{ float32 | float64 }

type shape struct{ m, n, k int }

func (s shape) String() string { return fmt.Sprintf("%dx%dx%d", s.m, s.n, s.k) }

type settings struct {
	shapes, dtypes, library string
	threads                 int
	duration, budget        time.Duration
}

func main() {
	var s settings
	flag.StringVar(&s.shapes, "shapes", "64x64x64,256x256x256,1023x1021x1025,2048x2048x2048,16x4096x1024,3136x64x576", "the products, as MxNxK")
	flag.StringVar(&s.dtypes, "dtypes", "f32,f64", "the types of their elements")
	flag.StringVar(&s.library, "openblas", "libopenblas.so.0", "the library")
	flag.IntVar(&s.threads, "threads", host.Cores(), "threads on each side")
	flag.DurationVar(&s.duration, "time", 2*time.Second, "how long to measure each product")
	flag.DurationVar(&s.budget, "tune", 0, "first tune each product for this long")
	flag.Parse()
	if err := s.compareAll(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "gemm:", err)
		os.Exit(1)
	}
}

func parseShapes(list string) (shapes []shape, err error) {
	for text := range strings.SplitSeq(list, ",") {
		var s shape
		if _, err := fmt.Sscanf(text, "%dx%dx%d", &s.m, &s.n, &s.k); err != nil || s.String() != text {
			return nil, fmt.Errorf("shape %q: write it as MxNxK", text)
		}
		shapes = append(shapes, s)
	}
	return shapes, nil
}

// compareAll prints a Markdown table, a row at a time.
func (s settings) compareAll(ctx context.Context, out io.Writer) error {
	shapes, err := parseShapes(s.shapes)
	if err != nil {
		return err
	}
	blas, err := loadOpenBLAS(s.library, s.threads)
	if err != nil {
		return err
	}
	printf := func(format string, args ...any) { _, _ = fmt.Fprintf(out, format, args...) }
	printf("%s, %d threads\n%s\n\n", host.Identity(), s.threads, blas.config())
	printf("| Type | MxNxK            | lattec GFLOP/s | OpenBLAS GFLOP/s | Ratio |\n|---|---|--:|--:|--:|\n")
	var ratios []float64
	for dtype := range strings.SplitSeq(s.dtypes, ",") {
		for _, size := range shapes {
			var times []autotune.Times
			switch dtype {
			case "f32":
				times, err = compare(ctx, s, size, "fp32", 1e-4, blas.sgemm)
			case "f64":
				times, err = compare(ctx, s, size, "fp64", 1e-12, blas.dgemm)
			default:
				return fmt.Errorf("dtype %q: use f32 or f64", dtype)
			}
			if err != nil {
				return fmt.Errorf("%s %s: %w", dtype, size, err)
			}
			flops := 2 * float64(size.m) * float64(size.n) * float64(size.k)
			ours, theirs := flops/float64(times[0].Median()), flops/float64(times[1].Median())
			ratios = append(ratios, ours/theirs)
			printf("| %-4s | %-16s | %14.1f | %16.1f | %5.2f |\n", dtype, size, ours, theirs, ours/theirs)
		}
	}
	printf("\ngeometric mean %.3f, worst %.3f\n", geometricMean(ratios), slices.Min(ratios))
	return nil
}

func geometricMean(values []float64) float64 {
	sum := 0.0
	for _, v := range values {
		sum += math.Log(v)
	}
	return math.Exp(sum / float64(len(values)))
}

// compare returns our times and OpenBLAS's, once it has seen that the products agree.
func compare[T float](ctx context.Context, s settings, size shape, precision string, tolerance float64, gemm cblasGEMM[T]) ([]autotune.Times, error) {
	net, err := latte.GEMM(size.m, size.n, size.k, latte.WithPrecision(precision), latte.WithThreads(s.threads))
	if err != nil {
		return nil, err
	}
	defer func() { _ = net.Close() }()
	if s.budget > 0 {
		if _, err := net.Tune(ctx, latte.Infer, s.budget); err != nil {
			return nil, err
		}
	}
	model, err := net.Compile(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = model.Close() }()
	a, b, c := random[T](size.m*size.k), random[T](size.k*size.n), make([]T, size.m*size.n)
	inputs := latte.Tensors{"a": latte.NewTensor(a, size.m, size.k), "b": latte.NewTensor(b, size.k, size.n)}
	outputs := latte.Tensors{"c": latte.NewTensor(c, size.m, size.n)}
	ours := func() error { return model.RunInto(ctx, inputs, outputs) }
	theirs := func() error { gemm.multiply(size, a, b, c); return nil }

	if err := ours(); err != nil {
		return nil, err
	}
	got := array.Of(c, len(c)).Floats()
	gemm.multiply(size, a, b, c)
	if distance, at := array.Distance(got, array.Of(c, len(c)).Floats()); !(distance <= tolerance) {
		return nil, fmt.Errorf("element %d is %g, but OpenBLAS has %g", at, got[at], c[at])
	}
	return autotune.Turns{Turns: 7, Total: s.duration, Turn: min(s.duration/10, 50*time.Millisecond), Rest: rest}.Take(ctx, ours, theirs)
}

func random[T float](count int) []T {
	values := make([]T, count)
	for i := range values {
		values[i] = T(rand.Float64() - 0.5)
	}
	return values
}
