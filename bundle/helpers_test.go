package bundle_test

import (
	"context"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/bundle"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/tensor"
)

// hostile has layers whose names would be code, a keyword or a path, and an index that must be checked.
const hostile = `
name: 'tiny */ net'
inputs: {x: [3], int: {shape: [], dtype: int64}}
layers:
  - {name: 'a"); */ #include', type: dense, units: 5, from: x}
  - {name: größe, type: tanh}
  - {name: ../x, type: embedding, count: 4, units: 5, from: int}
  - {name: '??/ %s \', type: add, from: [größe, ../x]}
outputs: ['??/ %s \']
`

const (
	output = `??/ %s \`
	prefix = "tiny_net"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(openSetting); dir != "" {
		os.Exit(tryToOpen(dir))
	}
	testenv.Main(m)
}

// must returns a result, or panics: for calls whose failure is not what a test is about.
func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func closed[T interface{ Close() error }](t *testing.T, c T) T {
	t.Cleanup(func() { ok(t, c.Close()) })
	return c
}

func load(t *testing.T, options ...latte.Option) *latte.Net {
	return closed(t, must(latte.Load(testenv.Write(t, t.TempDir(), "net.yaml", hostile), options...)))
}

// write returns the folder of a new bundle of the hostile net.
func write(t *testing.T, options ...latte.Option) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "bundle")
	_, err := load(t, options...).WriteBundle(t.Context(), dir)
	ok(t, err)
	return dir
}

// items returns seeded inputs for the hostile net.
func items(n int) bundle.Tensors {
	random, x, index := rand.New(rand.NewPCG(1, 2)), make([]float32, 3*n), make([]int64, n)
	for i := range x {
		x[i], index[i/3] = float32(random.NormFloat64()), random.Int64N(4)
	}
	return bundle.Tensors{"x": tensor.New(x, n, 3), "int": tensor.New(index, n)}
}

// compiled returns what the hostile net gives for n items when it is compiled as usual.
func compiled(t *testing.T, n int, options ...latte.Option) []float64 {
	return outputOf(closed(t, must(load(t, options...).Compile(t.Context()))), n)
}

func outputOf(model interface {
	Run(context.Context, bundle.Tensors) (bundle.Tensors, error)
}, n int) []float64 {
	return must(model.Run(context.Background(), items(n)))[output].Floats()
}

func near(t *testing.T, got, want []float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d values, want %d", len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(got[i]-want[i]) <= 1e-5*(1+math.Abs(want[i]))) {
			t.Fatalf("element %d is %v, want %v", i, got[i], want[i])
		}
	}
}
