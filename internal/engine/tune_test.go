package engine

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

func TestTheRecordsOfAnEarlierReleaseStillApply(t *testing.T) {
	const sample, hardware = "../autotune/testdata/released", "c, fp32, avx2, 2 threads, AMD EPYC amd64 family 25 model 1"
	cpu := host.CPU{Name: "avx2", VectorBytes: 32, Registers: 16, L1: 32 << 10, L2: 512 << 10, L3: 32 << 20}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	_, err := autotune.ImportRecords(sample + ".json")
	must(err)
	net, err := Open(sample+".yaml", OpenOptions{})
	must(err)
	job, err := NewJob(net, Settings{})
	must(err)
	defer func() { must(errors.Join(job.Close(), net.Close())) }()
	step, err := job.Step(t.Context(), true)
	must(err)

	recorded, applied := autotune.Chooser(hardware), map[string]string{}
	p, err := compiler.Compile(step.Graph.Program, ForCPU(cpu, 2, "fp32").Backend, compiler.Options{Choose: func(d kernel.Decision) string {
		if slices.Contains(d.Options, recorded(d)) {
			applied[d.Kind] = recorded(d)
		}
		return recorded(d)
	}})
	must(err)
	if want := map[string]string{"blocking": "blocks 1x6, depth 50", "tiling": "column i2, tile 6x2, right packed whole"}; !maps.Equal(applied, want) {
		t.Errorf("applied %q, want %q", applied, want)
	}
	for _, option := range applied {
		if !slices.ContainsFunc(p.Kernels, func(k plan.Kernel) bool { return strings.Contains(k.Schedule, option) }) {
			t.Errorf("no kernel has %q", option)
		}
	}
}
