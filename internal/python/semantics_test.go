package python_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"github.com/latte/latte/internal/testenv"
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

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	eachClass(t, func(t *testing.T, _ string, m *model) {
		const h = 1e-6
		sumAt := func(element *float64, x float64) (sum float64) {
			*element = x
			for _, y := range m.evaluate(m.out) {
				sum += y
			}
			return sum
		}
		for name, got := range m.gradients() {
			for i := 0; i < len(got); i += 4 {
				element, x := &m.values[name][i], m.values[name][i]
				slope := (sumAt(element, x+h) - sumAt(element, x-h)) / (2 * h)
				*element = x
				wantClose(t, "a gradient of "+name, got[i:i+1], []float64{slope}, 1e-5)
			}
		}
	})
}
