package bundle_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/bundle"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/serve"
)

func TestRangesFromGoAndC(t *testing.T) {
	dir := write(t, latte.WithRanges("x", latte.Range{Least: 1, Most: 9}, latte.Range{Least: 3, Most: 3}))
	model, want := closed(t, must(bundle.Open(dir))), compiled(t, 9)
	if least, most := model.Range("int"); fmt.Sprint(least, most, model.Outputs()[0].Shape) != "[1] [9] [-1 5]" {
		t.Errorf("the range is %v to %v, and the outputs are %v", least, most, model.Outputs())
	}
	program := cc(t, "gcc -O1 -std=c11 -fsanitize=address,undefined", filepath.Join(dir, "example", "main.c"), dir)
	inC := func(inputs bundle.Tensors) ([]float64, error) {
		command := []string{program, filepath.Join(dir, "weights.safetensors")}
		for _, name := range []string{"x", "int"} {
			command = append(command, filepath.Join(t.TempDir(), "input.npy"))
			ok(t, format.WriteNPYFile(command[len(command)-1], serve.Array(inputs[name])))
		}
		return numbers(command...)
	}
	for _, n := range []int{9, 1, 4} {
		inputs := first(items(9), n)
		near(t, must(model.Run(t.Context(), inputs))[output].Floats(), want[:5*n])
		near(t, must(inC(inputs)), want[:5*n])
	}
	for problem, inputs := range map[string]bundle.Tensors{
		"outside the range 1..9x3": items(10),
		"needs [2] to agree":       {"x": items(2)["x"], "int": items(3)["int"]},
	} {
		_, err := model.Run(t.Context(), inputs)
		if testenv.WantError(t, err, problem); !errors.Is(err, bundle.ErrBadInput) {
			t.Errorf("this is not ErrBadInput: %v", err)
		}
		_, err = inC(inputs)
		testenv.WantError(t, err, "outside the ranges x=1..9x3 int=1..9")
	}
	testenv.WantError(t, errors.New(string(must(os.ReadFile(filepath.Join(dir, "manifest.json"))))), `"version": 2`)
}

// first returns so many of the items.
func first(all bundle.Tensors, n int) bundle.Tensors {
	some := bundle.Tensors{}
	for name, t := range all {
		a := serve.Array(t)
		a.Data, a.Shape = a.Data[:len(a.Data)/a.Shape[0]*n], append([]int{n}, a.Shape[1:]...)
		some[name] = serve.Tensor(a)
	}
	return some
}
