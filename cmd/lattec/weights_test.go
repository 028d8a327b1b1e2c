package main

import (
	"path/filepath"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestReportedFiles(t *testing.T) {
	for _, name := range []string{"weights_two_shards", "weights_pth", "png_exif", "png_16_bit", "picture_bmp"} {
		t.Run(name, func(t *testing.T) { runCase(t, testenv.Shared(t, "reported", name, "model.onnx")) })
	}
}

func TestWhatFlagsLeaveOutIsWarnedOf(t *testing.T) {
	dir := testenv.Shared(t, "reported", "weights_two_shards")
	args := []string{"run", filepath.Join(dir, "model.onnx"), "--input", filepath.Join(dir, "in", "x.npy"), "--weights", filepath.Join(dir, "weights.2.safetensors")}
	_, stderr := lattec(t, 0, args...)
	wantText(t, stderr, "warning", "has no weights for", "keep the values in the model's file")
	if _, stderr = lattec(t, 0, append(args, "--partial")...); stderr != "" {
		t.Errorf("with --partial: %s", stderr)
	}
	_, stderr = lattec(t, exitUsage, append(args, "--weights", "")...)
	wantText(t, stderr, "--weights is empty")

	net := testenv.Write(t, t.TempDir(), "net.yaml", "inputs: {x: [2]}\nlayers: [relu]")
	_, stderr = lattec(t, 0, "build", net, "--shape", "x=3x2", "--shape", "x=1x2")
	wantText(t, stderr, "warning: --shape x=1x2 replaces --shape x=3x2")
}
