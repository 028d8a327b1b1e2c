package autotune

import (
	"testing"

	cgen "github.com/latte/latte/codegen/c"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/ir"
)

func TestThePeakIsMeasuredOnce(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	device, err := cpu.New(cpu.Options{Threads: 1})
	if err != nil {
		t.Fatal(err)
	}
	for hardware, threads := range map[string]int{"cores": 1, "another device": 0} {
		m := Machine{hardware, cgen.Backend(device.Options().Target, 1), device, ir.F64, threads}
		measured, err := m.Peak(t.Context())
		if err != nil || !(measured.GFLOPS > 0 && measured.GBPerSecond > 0) {
			t.Fatal(hardware, measured, err)
		}
		if again, err := (Machine{Hardware: hardware}).Peak(t.Context()); again != measured || err != nil {
			t.Errorf("%s: %v became %v, %v", hardware, measured, again, err)
		}
	}
}
