package autotune

import (
	"testing"

	cgen "github.com/latte/latte/codegen/c"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/ir"
)

func TestAPeakMeasuredUnderLoadDoesNotLast(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	device, err := cpu.New(cpu.Options{Threads: 1})
	if err != nil {
		t.Fatal(err)
	}
	for hardware, threads := range map[string]int{"cores": 1, "another device": 0} {
		underLoad := recordPeak(hardware, Peak{1e-6, 1e-6})
		measured, err := Machine{hardware, cgen.Backend(device.Options().Target, 1), device, ir.F64, threads}.Peak(t.Context())
		if err != nil || !(measured.GFLOPS > underLoad.GFLOPS && measured.GBPerSecond > underLoad.GBPerSecond) {
			t.Fatal(hardware, measured, err)
		}
		if kept := recordPeak(hardware, underLoad); kept != measured {
			t.Errorf("%s: %v became %v", hardware, measured, kept)
		}
		want := Peak{measured.GFLOPS, 2 * measured.GBPerSecond}
		if got := recordPeak(hardware, Peak{1.01 * want.GFLOPS, want.GBPerSecond}); got != want {
			t.Errorf("%s: got %v, want %v", hardware, got, want)
		}
	}
}
