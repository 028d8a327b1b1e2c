package neuron_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
)

const tour = "testdata/neurons.py"

// eachClass runs a subtest for every neuron of the tour.
func eachClass(t *testing.T, test func(t *testing.T, class string, m *model)) {
	source, err := os.ReadFile(tour)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`(?m)^class (\w+)`).FindAllStringSubmatch(string(source), -1) {
		t.Run(match[1], func(t *testing.T) { test(t, match[1], build(t, string(source), match[1], standard())) })
	}
}

func TestValuesArePythons(t *testing.T) {
	values := build(t, forward("pass"), "N", standard()).values
	var items []map[string]any
	for n := range batch {
		items = append(items, map[string]any{
			"x": values["x"][5*n:][:5], "long": values["long"][20*n:][:20], "grid": slices.Collect(slices.Chunk(values["grid"][12*n:][:12], 4)),
		})
	}
	input, err := json.Marshal(items)
	if err != nil {
		t.Fatal(err)
	}
	oracle := exec.CommandContext(t.Context(), testenv.Tool(t, "python3"), "testdata/oracle.py", tour)
	oracle.Stdin, oracle.Stderr = bytes.NewReader(input), os.Stderr
	output, err := oracle.Output()
	if err != nil {
		t.Fatal(err)
	}
	var want map[string][]float64
	if err := json.Unmarshal(output, &want); err != nil {
		t.Fatal(err)
	}
	eachClass(t, func(t *testing.T, class string, m *model) { wantClose(t, class, m.evaluate(m.out), want[class], 1e-12) })
}

func (m *model) arrays() judge.Values {
	values := judge.Values{}
	for _, tensor := range m.variables() {
		values[tensor.Name()] = array.FromFloats(ir.F64, m.values[tensor.Name()], tensor.Shape()...)
	}
	return values
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	eachClass(t, func(t *testing.T, _ string, m *model) {
		if err := judge.Gradients(m.Program, m.out, m.variables(), m.arrays()); err != nil {
			t.Error(err)
		}
	})
}

func TestCompiledCodeMatchesTheEvaluator(t *testing.T) {
	machine, err := judge.CPU(cpu.Options{})
	if err != nil {
		t.Fatal(err)
	}
	eachClass(t, func(t *testing.T, _ string, m *model) {
		m.Program.Outputs = m.Outputs
		p, err := judge.WithGradients(m.Program, m.out, m.variables())
		if err == nil {
			err = machine.Agree(p, m.arrays(), 1e-10)
		}
		if err != nil {
			t.Error(err)
		}
	})
}
