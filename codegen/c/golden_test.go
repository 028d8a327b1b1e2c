package c_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	cgen "github.com/latte/latte/codegen/c"
	"github.com/latte/latte/codegen/cl"
	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
)

var update = flag.Bool("update", false, "record the kernels that are generated now")

// TestGoldenKernels shows in a diff what a change does to the code of every dialect.
func TestGoldenKernels(t *testing.T) {
	avx2, err := host.NamedCPU("avx2")
	if err != nil {
		t.Fatal(err)
	}
	card := host.GPU{Name: "a card", Multiprocessors: 4, MaxThreads: 256, SharedBytes: 32 << 10}
	for suffix, backend := range map[string]compiler.Backend{
		".c": cgen.Backend(avx2, 2), ".cu": cudagen.Backend(host.H100(), "tf32"), ".cl": cl.Backend(card),
	} {
		for _, c := range judge.Golden() {
			p, _ := c.Build(t, ir.F32)
			planned, err := compiler.Compile(p, backend, compiler.Options{Verify: true})
			if err != nil {
				t.Fatal(err)
			}
			var functions []string
			for _, launch := range planned.Launches[planned.Setup:] {
				k := planned.Kernels[launch.Kernel]
				helpers, _, _ := strings.Cut(k.Source, k.Symbol)
				start := strings.LastIndex(helpers, "\n") + 1
				// The symbol's digest would change with any helper.
				functions = append(functions, strings.Replace(k.Source[start:], k.Symbol, k.Symbol[:strings.LastIndex(k.Symbol, "_")], 1))
			}
			got, name := strings.Join(functions, "\n"), filepath.Join("testdata", c.Name+suffix)
			if *update {
				testenv.Write(t, "..", name, got)
			}
			if want, err := os.ReadFile(filepath.Join("..", name)); err != nil || got != string(want) {
				t.Errorf("codegen/%s is out of date (%v): run go test ./codegen/c -run Golden -update, and read the diff", name, err)
			}
		}
	}
}
