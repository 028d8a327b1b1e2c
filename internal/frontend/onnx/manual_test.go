package onnx_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/judge/testenv"
)

var update = flag.Bool("update", false, "write docs/onnx-operators.md again")

const manualHeader = `# ONNX operators

These are the operators that lattec runs, on every back end: those of ONNX's default domain, and then ONNX Runtime's.
Each follows the rules of the model's own opset. [ONNX models](onnx.md) has the element types and the limits.

This page is generated from the code by ` + "`go test ./internal/frontend/onnx -run Manual -update`.\n"

func TestManualIsCurrent(t *testing.T) {
	docs, want := filepath.Join(testenv.Root(t), "docs"), manualHeader+onnx.Manual()
	if *update {
		testenv.Write(t, docs, "onnx-operators.md", want)
	}
	if got, err := os.ReadFile(filepath.Join(docs, "onnx-operators.md")); err != nil || string(got) != want {
		t.Errorf("docs/onnx-operators.md differs from the table of operators (error %v): run this test with -update", err)
	}
}
