//go:build !cunvrtc

package cuda

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/judge/testenv"
)

// toolkit returns a folder with a stand-in for NVRTC, which knows Hopper and one older card.
func toolkit(t *testing.T, major, oldest int) string {
	folder := t.TempDir()
	cc := exec.Command(testenv.Tool(t, "cc"), "-shared", "-fPIC", "-xc", "-", "-o", filepath.Join(folder, fmt.Sprint("libnvrtc.so.", major)))
	cc.Stdin = strings.NewReader(fmt.Sprintf(`
		int nvrtcVersion(int *major, int *minor) { *major = %d; *minor = 0; return 0; }
		int nvrtcGetNumSupportedArchs(int *count) { *count = 2; return 0; }
		int nvrtcGetSupportedArchs(int *list) { list[0] = %d; list[1] = 90; return 0; }`, major, oldest))
	if output, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return folder
}

func TestTheNVRTCThatSuitsTheDriverAndTheCardsIsChosen(t *testing.T) {
	folders := []string{t.TempDir(), toolkit(t, 13, 75), toolkit(t, 12, 70)}
	hopper, volta := host.H100(), host.GPU{Capability: 70}
	for name, c := range map[string]struct {
		cards []*card
		want  int
	}{
		"no card":              {nil, 13},
		"a new driver":         {[]*card{{gpu: hopper, driver: 13}}, 13},
		"an old driver":        {[]*card{{gpu: hopper, driver: 12}}, 12},
		"an old card too":      {[]*card{{gpu: hopper, driver: 13}, {gpu: volta, driver: 13}}, 12},
		"a driver for neither": {[]*card{{gpu: hopper, driver: 11}}, 13},
	} {
		if got, err := chooseNVRTC(folders, c.cards); err != nil || got.major != c.want {
			t.Errorf("%s: got %v, %v, want %d", name, got, err, c.want)
		}
	}
	_, err := chooseNVRTC(folders[:1], nil)
	testenv.WantError(t, err, "NVRTC is missing", "LATTE_NVRTC_DIR")
}
