package cuda_test

import (
	"strings"
	"testing"

	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/judge/testenv"
)

func compile(t *testing.T, source string, gpu host.GPU) (cuda.Binary, error) {
	t.Helper()
	_, err := cuda.NVRTCVersion()
	testenv.Require(t, err)
	return cuda.Compile(source, gpu)
}

func TestReportsRegistersAndSpills(t *testing.T) {
	const source = `extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) k(volatile float *x) {
		float kept[64];
		#pragma unroll
		for (int i = 0; i < 64; i++) kept[i] = x[i];
		#pragma unroll
		for (int i = 0; i < 64; i++) x[i] = kept[63 - i];
	}`
	roomy, err := compile(t, strings.NewReplacer("THREADS", "32", "BLOCKS", "1").Replace(source), host.H100())
	if err != nil || len(roomy.Image) == 0 || roomy.Registers < 64 || roomy.Spills != 0 {
		t.Errorf("with room: %v\n%s", err, roomy.Log)
	}
	tight, err := compile(t, strings.NewReplacer("THREADS", "1024", "BLOCKS", "2").Replace(source), host.H100())
	if err != nil || tight.Registers > 32 || tight.Spills == 0 || tight.Stack == 0 {
		t.Errorf("without room: %v\n%s", err, tight.Log)
	}
}

func TestOnlyHopperHasWgmma(t *testing.T) {
	const source = `extern "C" __global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }`
	if _, err := compile(t, source, host.H100()); err != nil {
		t.Error(err)
	}
	_, err := compile(t, source, host.GPU{Capability: 80})
	testenv.WantError(t, err, "wgmma", "sm_80")
}

func TestErrorHoldsTheLog(t *testing.T) {
	_, err := compile(t, "__global__ void k() {\n missing = 1; }", host.H100())
	testenv.WantError(t, err, "kernel.cu(2)", `"missing"`)
}
