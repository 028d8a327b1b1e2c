package onnx_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/ir"
)

var damages = flag.Int("damages", 20, "how many damaged copies to make of each of ONNX's test models")

// TestDamagedModels reaches every operator with attributes, types, shapes and values
// that are slightly off. Each must end in an error or in a well-formed program.
func TestDamagedModels(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 1))
	for _, path := range modelPaths(t) {
		content, values := smallCase(path)
		for k := 0; content != nil && k < *damages; k++ {
			m, _ := onnx.DecodeModel(content)
			v := vandal{random, m, slices.Clone(values)}
			for range 1 + random.IntN(3) {
				v.damage()
			}
			if err := v.lower(); err != nil {
				t.Errorf("%s: %v", path, err)
				break
			}
		}
	}
}

func modelPaths(t *testing.T) []string {
	t.Helper()
	var paths []string
	for _, suite := range []string{"node", ownSuite} {
		found, err := filepath.Glob(filepath.Join(suiteFolder(t, suite), "*", "model.onnx"))
		if err != nil {
			t.Fatal(err)
		}
		paths = append(paths, found...)
	}
	return paths
}

// smallCase returns a model and its inputs, or nil.
func smallCase(path string) (content []byte, values []array.Array) {
	content, _ = os.ReadFile(path)
	m, err := onnx.Parse(path, content)
	if err != nil || len(content) > 2000 {
		return nil, nil
	}
	for i := range m.Inputs() {
		a, err := onnx.ReadTensor(filepath.Join(filepath.Dir(path), "test_data_set_0", fmt.Sprintf("input_%d.pb", i)))
		if err != nil || a.Len() > 1e4 {
			return nil, nil
		}
		values = append(values, a)
	}
	return content, values
}

type vandal struct {
	*rand.Rand
	model  *onnx.ModelProto
	values []array.Array
}

func anyOf[T any](v vandal, options ...T) T { return options[v.IntN(len(options))] }

func (v vandal) number() int {
	return anyOf(v, 0, 0, 1, 2, 3, 7, -1, -2, -7, 1<<20, 1<<30, 1<<62, math.MaxInt, math.MinInt)
}

// list changes, drops or adds one number.
func (v vandal) list(numbers []int, next func() int) []int {
	at := v.IntN(len(numbers) + 1)
	return slices.Concat(numbers[:at], []int{next()}[:v.IntN(2)], numbers[min(at+v.IntN(2), len(numbers)):])
}

func (v vandal) damage() {
	n := anyOf(v, v.model.Graph.Nodes...)
	switch kind := v.IntN(10); {
	case kind == 0:
		v.model.Opset = 1 + v.IntN(29)
	case kind == 1 && len(n.Inputs) > 0:
		n.Inputs[v.IntN(len(n.Inputs))] = anyOf(v, "", anyOf(v, n.Inputs...))
	case kind == 2:
		n.Outputs = append(n.Outputs, fmt.Sprint(v.Int()))
	case kind < 6 && len(n.Attributes) > 0:
		if a := anyOf(v, n.Attributes...); a.Kind == onnx.IntsKind {
			a.Ints = v.list(a.Ints, v.number)
		} else {
			a.Ints, a.Floats = []int{v.number()}, []float64{anyOf(v, float64(v.number()), math.NaN())}
		}
	case len(v.values) > 0:
		v.damageInput(v.IntN(len(v.values)))
	}
}

func (v vandal) damageInput(i int) {
	old, declared := v.values[i], &v.model.Graph.Inputs[i]
	shape, elements := old.Shape, append(old.Floats(), 1)
	switch v.IntN(5) {
	case 0:
		declared.Type = anyOf(v, onnx.TypeFloat, onnx.TypeDouble, onnx.TypeInt8, onnx.TypeUint8, onnx.TypeInt64, onnx.TypeBool)
	case 1, 2:
		shape = v.list(shape, func() int { return v.IntN(4) })
	default:
		elements[v.IntN(len(elements))] = float64(v.number())
	}
	dtype, _ := onnx.DTypeOf(declared.Type, ir.F32)
	v.values[i], declared.Dims = array.New(dtype, shape...), nil
	for k := range v.values[i].Len() {
		v.values[i].Set(k, elements[k%len(elements)])
	}
}

func (v vandal) lower() (fault error) {
	defer func() {
		if caught := recover(); caught != nil {
			fault = fmt.Errorf("panic: %v\n%s", caught, debug.Stack())
		}
	}()
	r := onnx.LowerRequest{Declared: v.model.Graph.Inputs, Values: inputs{}, Training: true}
	for i, a := range v.values {
		name := r.Declared[i].Name
		r.Inputs, r.Values[name] = append(r.Inputs, ir.NewTensor(ir.Input, name, a.DType, a.Shape...)), a
	}
	if g, err := onnx.LowerGraph(ir.NewBuilder(&ir.Program{}, ir.F32), v.model, r); err == nil {
		return g.Program.Verify()
	}
	return nil
}
