package latte_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestTorchModules(t *testing.T) {
	testenv.Long(t)
	python, dir := testenv.Python(t, "torch"), t.TempDir()
	write := func(t *testing.T, net, name string, options ...latte.Option) {
		t.Helper()
		_, err := closed(t, must(latte.Load("testdata/torch/"+net+".yaml"))).WriteTorch(t.Context(), filepath.Join(dir, name), options...)
		ok(t, err)
	}
	check := func(t *testing.T, tests ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), python, append([]string{"-B", "testdata/torch/check.py", "cpu"}, tests...)...)
		cmd.Env = append(cmd.Environ(), "PYTHONPATH="+dir, "PATH=")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, output)
		}
	}
	for _, net := range []string{"distance", "selective", "mixed", "noisy"} {
		write(t, net, net)
	}
	check(t, "Module")
	_, err := latte.Load(filepath.Join(dir, "noisy"))
	testenv.WantError(t, err, "a package for PyTorch")

	t.Run("example", func(t *testing.T) {
		own := t.TempDir()
		must(closed(t, must(latte.Load("examples/pytorch/net.yaml"))).WriteTorch(t.Context(), filepath.Join(own, "distance")))
		cmd := exec.CommandContext(t.Context(), python, "-B", "examples/pytorch/train.py")
		cmd.Env = append(cmd.Environ(), "PYTHONPATH="+own)
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "test accuracy: 0.9") {
			t.Errorf("%v\n%s", err, output)
		}
	})
	t.Run("cuda", func(t *testing.T) {
		_, err := cuda.NVRTCVersion()
		testenv.Require(t, err)
		write(t, "distance", "on_card", latte.WithTargets("sm_90"))
		check(t, "CardWithoutACard")
	})
}
