package nvrtc_test

import (
	"strings"
	"testing"

	"github.com/latte/latte/internal/cuda/nvrtc"
	"github.com/latte/latte/internal/target"
	"github.com/latte/latte/internal/testenv"
)

func compile(t *testing.T, source string, gpu target.GPU) (nvrtc.Binary, error) {
	t.Helper()
	_, err := nvrtc.Version()
	testenv.Require(t, err)
	return nvrtc.Compile(source, gpu)
}

func TestReportsRegistersAndSpills(t *testing.T) {
	const source = `extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) k(volatile float *x) {
		float kept[64];
		#pragma unroll
		for (int i = 0; i < 64; i++) kept[i] = x[i];
		#pragma unroll
		for (int i = 0; i < 64; i++) x[i] = kept[63 - i];
	}`
	roomy, err := compile(t, strings.NewReplacer("THREADS", "32", "BLOCKS", "1").Replace(source), target.H100())
	if err != nil || len(roomy.Image) == 0 || roomy.Registers < 64 || roomy.Spills != 0 {
		t.Errorf("with room: %v\n%s", err, roomy.Log)
	}
	tight, err := compile(t, strings.NewReplacer("THREADS", "1024", "BLOCKS", "2").Replace(source), target.H100())
	if err != nil || tight.Registers > 32 || tight.Spills == 0 || tight.Stack == 0 {
		t.Errorf("without room: %v\n%s", err, tight.Log)
	}
}

func TestOnlyHopperHasWgmma(t *testing.T) {
	const source = `extern "C" __global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }`
	if _, err := compile(t, source, target.H100()); err != nil {
		t.Error(err)
	}
	_, err := compile(t, source, target.GPU{Capability: 80})
	testenv.WantError(t, err, "wgmma", "sm_80")
}

func TestAnOldDriverOrCardIsNamed(t *testing.T) {
	_, err := nvrtc.Version()
	testenv.Require(t, err)
	if err := nvrtc.Check(target.H100(), 99); err != nil {
		t.Error(err)
	}
	testenv.WantError(t, nvrtc.Check(target.H100(), 11), "newer than the driver", "CUDA 11")
	testenv.WantError(t, nvrtc.Check(target.GPU{Name: "Tesla K20", Capability: 35}, 99), "Tesla K20 (sm_35)", "LATTE_NVRTC_DIR")
}

func TestErrorHoldsTheLog(t *testing.T) {
	_, err := compile(t, "__global__ void k() {\n missing = 1; }", target.H100())
	testenv.WantError(t, err, "kernel.cu(2)", `"missing"`)
}
