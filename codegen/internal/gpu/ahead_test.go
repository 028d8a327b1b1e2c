package gpu_test

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

// oneRow adds a gated layer and a plain one, with the row's maximum taken off between them, and two small maps of the first.
func oneRow(p *program, width, wide int) {
	linear := func(x *ir.Tensor, units int) *ir.Tensor {
		return p.must(ops.Linear(p.Builder, x, p.integers(ir.Param, 2, units, x.Dim(1)), p.integers(ir.Param, 2, units)))
	}
	x := p.integers(ir.Input, 2, 1, width)
	up, gate := linear(x, wide), linear(x, wide)
	h := p.Map("gated", up.Lengths(), func(i []ir.Index) *ir.Expr { return up.At(i...).Mul(ir.Unary(ir.OpSign, gate.At(i...))) })
	for _, length := range []int{7, 9} {
		p.output(p.Map("part", ir.Dims(length), func(i []ir.Index) *ir.Expr { return h.At(ir.Fixed(0), i[0].Plus(length-1)).Neg() }))
	}
	top := p.must(ops.Reduce(p.Builder, ir.Max, h, []int{1}, false))
	p.output(linear(p.Map("shifted", h.Lengths(), func(i []ir.Index) *ir.Expr { return h.At(i...).Sub(top.At(i[0])) }), 13))
}

// The sizes leave teams with no point and rounds that are not full, and the last has more weights than a team can hold.
func TestReadingAheadAgrees(t *testing.T) {
	if cards, _ := cuda.List(); len(cards) == 0 && runtime.GOARCH == "amd64" {
		testenv.Tool(t, "g++")
		t.Setenv("LATTE_TEST_EMULATE", "1")
	}
	card := judge.OpenDevice(t, "cuda", gpu.Options{}).GPU()
	if card.Multiprocessors = 2; os.Getenv("LATTE_TEST_EMULATE") != "" { // so its cache is small
		card.Capability = host.H100().Capability
	}
	for precision, sizes := range map[string][2]int{"bf16": {1100, 301}, "fp32": {9004, 17}} {
		p, m := newProgram(t), machine(t, "cuda", precision, nil)
		oneRow(p, sizes[0], sizes[1])
		m.Backend = cudagen.Backend(card, precision)
		planned := p.plan(m.Backend)
		if first := planned.Kernels[planned.Launches[planned.Setup].Kernel]; !strings.Contains(first.Schedule, "weights held") || first.FLOPs < int64(4*sizes[0]*sizes[1]) {
			t.Errorf("%s: the first launch has %d FLOPs, in %s", precision, first.FLOPs, first.Schedule)
		}
		if !slices.ContainsFunc(planned.Kernels, func(k plan.Kernel) bool { return strings.HasPrefix(k.Symbol, "abreast") }) {
			t.Errorf("%s: the maps do not share a launch", precision)
		}
		if err := m.Agree(p.Program(), p.values, 0); err != nil {
			t.Errorf("%s: %v", precision, err)
		}
	}
}

func TestOnlyConstantWeightsBeyondTheCacheAreReadAhead(t *testing.T) {
	t.Parallel()
	_, err := cuda.NVRTCVersion()
	testenv.Require(t, err)
	for _, c := range []struct {
		units          int
		mutable, ahead bool
	}{{16384, false, true}, {16384, true, false}, {1024, false, false}} {
		p := newProgram(t)
		p.output(p.must(ops.Linear(p.Builder, ir.NewTensor(ir.Input, "x", ir.F32, 1, 2048), ir.NewTensor(ir.Param, "w", ir.F32, c.units, 2048), nil)))
		planned, err := compiler.Compile(p.Program(), cudagen.Backend(host.H100(), "bf16"), compiler.Options{MutableParams: c.mutable})
		if err != nil {
			t.Fatal(err)
		}
		source := planned.Kernels[planned.Launches[planned.Setup].Kernel].Source
		before, after, ahead := strings.Cut(source, "    release_launches();")
		if ahead != c.ahead {
			t.Fatalf("%+v:\n%s", c, source)
		} else if !ahead {
			continue
		}
		if !strings.Contains(before, "const uint2 *") || strings.Contains(before, "const float4 *") || strings.Contains(after, "const uint2 *") {
			t.Errorf("all the weights, and nothing else, should be loaded before the wait:\n%s", source)
		}
		if binary, err := cuda.Compile(source, host.H100()); err != nil || binary.Spills > 0 {
			t.Errorf("%v, with %d bytes of spills", err, binary.Spills)
		}
	}
}
