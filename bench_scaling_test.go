package latte_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/judge/testenv"
)

// deepNet returns a net of so many residual blocks, of three layers each.
func deepNet(tb testing.TB, blocks int) string {
	var text strings.Builder
	text.WriteString("inputs: {x: [16], target: [16]}\nsolver: {batch: 8, momentum: 0.9}\nlayers:\n  - {name: sum0, type: tanh, from: x}\n")
	for i := range blocks {
		fmt.Fprintf(&text, "  - {type: dense, units: 16}\n  - {name: act%d, type: relu}\n  - {name: sum%d, type: add, from: [sum%[1]d, act%[1]d]}\n", i, i+1)
	}
	fmt.Fprintf(&text, "  - {type: mse_loss, from: [sum%d, target]}\n", blocks)
	return testenv.Write(tb, tb.TempDir(), "net.yaml", text.String())
}

// longTableNet returns a net that trains for an epoch on a table of so many rows.
func longTableNet(tb testing.TB, rows int) string {
	var table strings.Builder
	table.WriteString("a,b,kind\n")
	for row := range rows {
		fmt.Fprintf(&table, "%d.5,%d,%s\n", row%97, row%13, []string{"cat", "dog"}[row%2])
	}
	dir := tb.TempDir()
	testenv.Write(tb, dir, "rows.csv", table.String())
	return testenv.Write(tb, dir, "net.yaml", `
inputs: {x: [2], kind: {shape: [], dtype: int64}}
layers: [{name: y, type: dense, units: 2}, {type: softmax_loss, from: [y, kind]}]
solver: {batch: 50, epochs: 1}
data: {train: {x: {file: rows.csv, columns: [a, b], standardize: true}, kind: {file: rows.csv, columns: kind}}}
`)
}

// buildNet reads a net, and takes it as far as loaded kernels.
func buildNet(tb testing.TB, path string, mode latte.Mode) *latte.Summary {
	net, err := latte.Load(path)
	ok(tb, err)
	summary, err := net.Build(tb.Context(), mode)
	ok(tb, err)
	ok(tb, net.Close())
	return summary
}

func trainNet(tb testing.TB, path string) {
	net, err := latte.Load(path)
	ok(tb, err)
	trainer, err := net.NewTrainer(tb.Context())
	ok(tb, err)
	_, err = trainer.Fit(tb.Context())
	ok(tb, err)
	ok(tb, trainer.Close())
	ok(tb, net.Close())
}

// counts is what some work costs, in anything but time.
type counts map[string]int64

// allocations counts those of a second call of work, which finds its kernels compiled.
func allocations(work func()) counts {
	var before, after runtime.MemStats
	work()
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return counts{"allocations": int64(after.Mallocs - before.Mallocs), "allocated bytes": int64(after.TotalAlloc - before.TotalAlloc)}
}

// wantLinear allows ten times the size to cost twelve times as much, since tables grow in steps.
func wantLinear(t *testing.T, size int, cost func(size int) counts) {
	small, large := cost(size), cost(10*size)
	for what := range small {
		if t.Logf("%s: %d, then %d", what, small[what], large[what]); large[what] > 12*small[what] {
			t.Errorf("ten times the size costs %.1f times the %s", float64(large[what])/float64(small[what]), what)
		}
	}
}

func TestCostIsLinearInLayers(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	for _, mode := range []latte.Mode{latte.Infer, latte.Train} {
		t.Run(mode.String(), func(t *testing.T) {
			var kernels []int
			wantLinear(t, 10, func(blocks int) counts {
				var s *latte.Summary
				path := deepNet(t, blocks)
				cost := allocations(func() { s = buildNet(t, path, mode) })
				cost["launches"], cost["planned bytes"], kernels = int64(s.Launches), s.Memory.Total, append(kernels, s.Kernels)
				return cost
			})
			if kernels[1] > 2*kernels[0] {
				t.Errorf("equal layers should share their kernels, but there are %d and then %d", kernels[0], kernels[1])
			}
		})
	}
}

func TestCostIsLinearInRows(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	wantLinear(t, 20_000, func(rows int) counts {
		path := longTableNet(t, rows)
		return allocations(func() { trainNet(t, path) })
	})
}

// BenchmarkLayers times reading, planning and loading, with the kernels in the cache. Its ns/layer should not grow.
func BenchmarkLayers(b *testing.B) {
	for _, mode := range []latte.Mode{latte.Infer, latte.Train} {
		for _, blocks := range []int{10, 100, 1000} {
			b.Run(fmt.Sprintf("%s/%d", mode, 3*blocks), func(b *testing.B) {
				path := deepNet(b, blocks)
				perUnit(b, 3*blocks, "ns/layer", func() { buildNet(b, path, mode) })
			})
		}
	}
}

// BenchmarkRows times reading a table and training on it for an epoch. Its ns/row should not grow.
func BenchmarkRows(b *testing.B) {
	for _, rows := range []int{10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			path := longTableNet(b, rows)
			perUnit(b, rows, "ns/row", func() { trainNet(b, path) })
		})
	}
}

func perUnit(b *testing.B, units int, metric string, work func()) {
	b.ReportAllocs()
	work()
	for b.Loop() {
		work()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*units), metric)
}
