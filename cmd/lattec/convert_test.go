package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

const caffeNet = `layer { name: "in" type: "Data" top: "data" top: "label" data_param { source: "db" batch_size: 4 } }
layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param { num_output: 2 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }`

func TestConvertedNetTrains(t *testing.T) {
	dir := t.TempDir()
	net, solver := testenv.Write(t, dir, "net.prototxt", caffeNet), testenv.Write(t, dir, "solver.prototxt", "base_lr: 1 max_iter: 20")
	rows, labels := testenv.Write(t, dir, "x.csv", "1,0\n0,1\n1,0\n0,1\n"), testenv.Write(t, dir, "y.csv", "0\n1\n0\n1\n")
	convert := []string{"convert", net, "--solver", solver, "--shape", "data=1x2", "--train", "data=" + rows, "--train", "label=" + labels, "-o", dir}
	model := lattecJSON(t, convert...)["model"].(string)
	if result := lattecJSON(t, "train", model); result["steps"] != 20.0 || result["loss"].(float64) > 0.3 {
		t.Errorf("training gave %v", result)
	}
	_, stderr := lattec(t, 1, convert...)
	wantText(t, stderr, "net.yaml exists already", "--force")
	lattec(t, 0, append(convert, "--force")...)
}

func TestCaffeNetsSayWhatTheyLack(t *testing.T) {
	dir := t.TempDir()
	net, out := testenv.Write(t, dir, "net.prototxt", caffeNet), filepath.Join(dir, "out")
	other := filepath.Join(testenv.Root(t), "internal", "frontend", "caffe", "testdata", "siamese.0.caffemodel")
	for want, args := range map[string][]string{
		"--shape":                        {"build", net},
		"Caffe's databases are not read": {"train", net, "--shape", "data=4x2"},
		`has no weights for "fc.weight"`: {"convert", net, "--shape", "data=1x2", "--weights", other, "-o", out},
		`did you mean "label"`:           {"convert", net, "--train", "labels=y.csv", "-o", out},
		"is not a Caffe solver":          {"convert", net, "--solver", net, "-o", out},
	} {
		_, stderr := lattec(t, 1, args...)
		wantText(t, stderr, want)
	}
	if _, err := os.Stat(out); err == nil {
		t.Error("a conversion that failed wrote something")
	}
	lattec(t, 2, "convert", net, "--train", "y.csv")
}

func TestBuildSaysWhereAShapeCameFrom(t *testing.T) {
	dir := t.TempDir()
	net := testenv.Write(t, dir, "net.prototxt", caffeNet)
	_, stderr := lattec(t, exitFailure, "build", net)
	wantText(t, stderr, "--shape data=1xCxHxW")
	testenv.Write(t, dir, "deploy.prototxt", `input: "data" input_dim: [1, 1, 1, 2] `+strings.Split(caffeNet, "\n")[1])
	_, stderr = lattec(t, 0, "build", net)
	wantText(t, stderr, "warning:", "[1 1 2] from", "deploy.prototxt")
}
