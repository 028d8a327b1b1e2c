package onnx_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
)

// compiled runs trials on the CPU, many to a program, which saves starting the C compiler for each.
func compiled(t *testing.T, trials []*trial) (results [][][]float64) {
	t.Helper()
	for group := range slices.Chunk(trials, 64) {
		results = append(results, runTogether(t, group)...)
	}
	return results
}

func runTogether(t *testing.T, trials []*trial) [][][]float64 {
	t.Helper()
	joined, values := &ir.Program{}, judge.Values{}
	for _, tr := range trials {
		tr.appendTo(joined, values)
	}
	outputs, err := judge.Run(joined, values)
	if half := len(trials) / 2; err != nil && half > 0 {
		t.Fail()
		return append(runTogether(t, trials[:half]), runTogether(t, trials[half:])...)
	} else if err != nil {
		t.Errorf("%s: %v", trials[0].name, err)
		return evaluated(t, trials)
	}
	results := make([][][]float64, len(trials))
	for k, tr := range trials {
		for _, output := range tr.graph.Outputs {
			elements := outputs[tr.qualify(output.Name)].Floats()
			if count, counted := outputs[tr.qualify(output.Name+"/count")]; counted {
				elements = elements[:int(count.At(0))]
			}
			results[k] = append(results[k], elements)
		}
	}
	return results
}

func (tr *trial) qualify(name string) string { return fmt.Sprintf("%s/%s", tr.name, name) }

// appendTo adds the trial to a program, with its inputs, weights and outputs under names of its own.
func (tr *trial) appendTo(p *ir.Program, values judge.Values) {
	renamed := map[*ir.Tensor]*ir.Tensor{}
	for t, elements := range tr.values {
		renamed[t] = ir.NewTensor(t.Role(), tr.qualify(t.Name()), t.DType(), t.Shape()...)
		values[renamed[t].Name()] = array.FromFloats(t.DType(), elements, t.Shape()...)
	}
	for _, s := range tr.graph.Program.Stages {
		p.Stages = append(p.Stages, s.Rewrite(func(e *ir.Expr) *ir.Expr {
			if t := renamed[e.Tensor()]; t != nil {
				return t.AtOr(e.Number(), e.Indices()...)
			}
			return e
		}))
	}
	for _, output := range tr.graph.Outputs {
		t := cmp.Or(renamed[output.Tensor], output.Tensor)
		if b, whole := ir.NewBuilder(p, ir.F32), t; t.IsLimited() { // The names of counts are unique only within a trial.
			count := b.Map("count", nil, func([]ir.Index) *ir.Expr { return ir.Value(whole.Lengths().Len()) })
			t = b.Map("listed", ir.Dims(t.Room()), func(i []ir.Index) *ir.Expr { return whole.At(whole.Lengths().Unflatten(i[0])...) })
			p.Outputs = append(p.Outputs, ir.Output{Name: tr.qualify(output.Name + "/count"), Tensor: count})
		}
		p.Outputs = append(p.Outputs, ir.Output{Name: tr.qualify(output.Name), Tensor: t})
	}
}

// newForms matches those of our own cases that bring forms of stage which ONNX's tests lack: guards and
// subscripts that depend on data, packed codes, and reductions in a loop.
var newForms = regexp.MustCompile("^(attention_static_cache|grouped_prompt|grouped_step|tensor_scatter_ring|roi_avg_0_16|bits_4|int4|gated_delta)$")

func TestConformanceCompiled(t *testing.T) {
	testenv.Long(t)
	conform(t, compiled, func(suite string, tr *trial) bool { return suite == ownSuite && !newForms.MatchString(tr.name) })
}

// sharedTrials reads the cases in a folder, whose inputs and results are .npy files.
func sharedTrials(t *testing.T, folder string) (trials []*trial) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(testenv.Shared(t, "cases", folder), "*", "model.onnx"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no models in %s (error %v)", folder, err)
	}
	for _, path := range paths {
		dir := filepath.Dir(path)
		tr, err := openTrial(dir, func(output bool, _ int, name string) (array.Array, error) {
			content, err := os.ReadFile(filepath.Join(dir, map[bool]string{false: "in", true: "want"}[output], name+".npy"))
			if err != nil {
				return array.Array{}, err
			}
			return format.DecodeNPY(content)
		})
		if err != nil {
			t.Fatal(err)
		}
		trials = append(trials, tr)
	}
	return trials
}

func TestEdgeCases(t *testing.T) {
	for name, run := range map[string]runner{"evaluated": evaluated, "compiled": compiled} {
		t.Run(name, func(t *testing.T) { judgeTrials(t, run, sharedTrials(t, "edges")) })
	}
}

func TestPublishedModels(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles whole models")
	}
	judgeTrials(t, compiled, sharedTrials(t, "onnx"))
}
