package onnx_test

import (
	"archive/zip"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

var testData = flag.String("testdata", "/usr/share/libonnx-testdata/data", "the folder of ONNX's back-end tests")

// suites are the folders of ONNX's tests, with how many cases of version 1.12 must pass. The others must be refused.
var suites = []struct {
	folder string
	least  int
}{{"node", 841}, {"pytorch-converted", 82}, {"pytorch-operator", 35}, {"simple", 15}, {ownSuite, 0}}

// ownSuite covers what is newer than ONNX's tests, and ONNX Runtime's operators. None of its cases may be refused.
const ownSuite = "testdata/cases.zip"

func suiteFolder(t *testing.T, suite string) string {
	t.Helper()
	if suite != ownSuite {
		return testenv.File(t, filepath.Join(*testData, suite))
	}
	archive, err := zip.OpenReader(suite)
	if err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	if err := errors.Join(os.CopyFS(folder, archive), archive.Close()); err != nil {
		t.Fatal(err)
	}
	return folder
}

// leftOut matches the cases whose expected values come from NumPy's generator, and those that later versions corrected.
var leftOut = regexp.MustCompile("test_cast_.*BFLOAT16|training_dropout|bernoulli|downsample_scales_(linear|cubic)_align_corners|maxunpool_export_with_output_shape")

// A trial is a lowered model, with the values of its inputs and weights, and what it must give.
type trial struct {
	name   string
	graph  *frontend.Graph
	values map[*ir.Tensor][]float64
	want   []array.Array
	// uncounted is the trial as it is lowered for training, if that differs by having no counts.
	uncounted *trial
}

// A runner returns the outputs of each trial.
type runner func(t *testing.T, trials []*trial) [][][]float64

func evaluated(t *testing.T, trials []*trial) [][][]float64 {
	t.Helper()
	results := make([][][]float64, len(trials))
	for k, tr := range trials {
		var err error
		if results[k], err = tr.evaluate(); err != nil {
			t.Fatalf("%s: %v", tr.name, err)
		}
	}
	return results
}

func (tr *trial) evaluator() *ir.Evaluator {
	return ir.NewEvaluator(tr.graph.Program, func(t *ir.Tensor) []float64 { return tr.values[t] })
}

// shapeOf returns the shape that a tensor has in the trial.
func (tr *trial) shapeOf(t *ir.Tensor) []int {
	shape, _ := tr.evaluator().Shape(t) // evaluate reports any error.
	return shape
}

func (tr *trial) evaluate() ([][]float64, error) {
	ev := tr.evaluator()
	// Quantisation breaks ties by the last bit of a float32, so each stage is rounded to its type.
	for _, s := range tr.graph.Program.Stages {
		values, err := ev.Values(s.Out)
		if err != nil {
			return nil, err
		}
		if s.Out.DType() == ir.F32 {
			copy(values, array.FromFloats(ir.F32, values, len(values)).Floats())
		}
	}
	for _, check := range tr.graph.Program.Checks {
		values, err := ev.Values(check.Tensor)
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(values, func(v float64) bool { return v < float64(check.Low) || v > float64(check.High) }); at >= 0 {
			return nil, fmt.Errorf("%s: %s %g is out of range", check.Layer, check.What, values[at])
		}
	}
	outputs := make([][]float64, len(tr.graph.Outputs))
	for i, output := range tr.graph.Outputs {
		var err error
		if outputs[i], err = ev.Values(output.Tensor); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

// newTrial lowers a model for inputs.
func newTrial(m *onnx.Model, inputs map[string]array.Array) (*trial, error) {
	return lowerTrial(m, inputs, false)
}

func isCount(s *ir.Stage) bool { return s.Out.Holds() != nil }

func lowerTrial(m *onnx.Model, inputs map[string]array.Array, training bool) (*trial, error) {
	g, err := m.Lower(frontend.Request{Values: inputs, Training: training})
	if err != nil {
		return nil, err
	}
	tr := &trial{graph: g, values: map[*ir.Tensor][]float64{}}
	for _, input := range g.Inputs {
		tr.values[input] = inputs[input.Name()].Floats()
	}
	return tr, tr.loadWeights()
}

func (tr *trial) loadWeights() error {
	for _, p := range tr.graph.Params {
		weights, err := p.Initial(0)
		if err != nil {
			return err
		}
		tr.values[p.Tensor] = weights.Floats()
	}
	return nil
}

// openTrial reads a case's folder. The reader is given the position and the name of each input and output.
func openTrial(dir string, read func(output bool, i int, name string) (array.Array, error)) (tr *trial, err error) {
	m, err := onnx.Open(filepath.Join(dir, "model.onnx"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	inputs := map[string]array.Array{}
	for i, input := range m.Inputs() {
		if inputs[input.Name], err = read(false, i, input.Name); err != nil {
			return nil, err
		}
	}
	if tr, err = newTrial(m, inputs); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(tr.graph.Program.Stages, isCount) {
		if tr.uncounted, err = lowerTrial(m, inputs, true); err != nil {
			return nil, err
		}
	}
	tr.name, tr.want = filepath.Base(dir), make([]array.Array, len(tr.graph.Outputs))
	for i, output := range tr.graph.Outputs {
		if tr.want[i], err = read(true, i, output.Name); err != nil {
			tr.want[i].Shape = []int{-1} // A model whose outputs cannot be read should have been refused.
		}
	}
	return tr, nil
}

func suiteTrials(t *testing.T, suite string) (trials []*trial) {
	t.Helper()
	folder := suiteFolder(t, suite)
	entries, err := os.ReadDir(folder)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if leftOut.MatchString(entry.Name()) {
			continue
		}
		dir := filepath.Join(folder, entry.Name())
		tr, err := openTrial(dir, func(output bool, i int, _ string) (array.Array, error) {
			name := map[bool]string{false: "input_%d.pb", true: "output_%d.pb"}[output]
			return onnx.ReadTensor(filepath.Join(dir, "test_data_set_0", fmt.Sprintf(name, i)))
		})
		switch {
		case err == nil:
			trials = append(trials, tr)
		case suite == ownSuite:
			t.Error(err)
		default:
			t.Logf("refused %v", err)
		}
	}
	return trials
}

// compare is NumPy's allclose, with the tolerances of ONNX's own runner.
func (tr *trial) compare(outputs [][]float64) error {
	for i, want := range tr.want {
		output := tr.graph.Outputs[i]
		if !slices.Equal(tr.shapeOf(output.Tensor), want.Shape) || output.Tensor.DType() != want.DType {
			return fmt.Errorf("%q is %s %v, want %s %v", output.Name, output.Tensor.DType(), tr.shapeOf(output.Tensor), want.DType, want.Shape)
		}
		for k, w := range want.Floats() {
			if got := outputs[i][k]; !isClose(got, w) {
				return fmt.Errorf("element %d of %q is %g, want %g", k, output.Name, got, w)
			}
		}
	}
	return nil
}

func isClose(got, want float64) bool {
	return got == want || math.IsNaN(got) && math.IsNaN(want) || !math.IsInf(want, 0) && math.Abs(got-want) <= 1e-5+1e-3*math.Abs(want)
}

func judgeTrials(t *testing.T, run runner, trials []*trial) {
	t.Helper()
	for k, outputs := range run(t, trials) {
		if err := trials[k].compare(outputs); err != nil {
			t.Errorf("wrong %s: %v", trials[k].name, err)
		}
	}
}

func (tr *trial) work() (work int) {
	for _, s := range tr.graph.Program.Stages {
		work += ir.Volume(s.Vars())
	}
	return work
}

// conform runs the cases that skip lets through.
func conform(t *testing.T, run runner, skip func(suite string, tr *trial) bool) {
	for _, suite := range suites {
		t.Run(suite.folder, func(t *testing.T) {
			trials := suiteTrials(t, suite.folder)
			t.Logf("%d cases are accepted", len(trials))
			if len(trials) < suite.least {
				t.Errorf("only %d cases are accepted, want at least %d", len(trials), suite.least)
			}
			judgeTrials(t, run, slices.DeleteFunc(trials, func(tr *trial) bool { return skip(suite.folder, tr) }))
		})
	}
}

func TestConformanceEvaluated(t *testing.T) {
	conform(t, evaluated, func(_ string, tr *trial) bool { return tr.work() > 1e7 })
}
