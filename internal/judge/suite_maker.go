package judge

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

// maker builds a case.
type maker struct {
	*ir.Builder
	t      testing.TB
	values Values
	floats []*ir.Tensor // the inputs and parameters that have gradients
	sizes  []*ir.Size   // that each call gives
}

func (m *maker) random(role ir.Role, shape ...int) *ir.Tensor {
	t := ir.NewTensor(role, fmt.Sprint("x", len(m.values)), m.Float(), shape...)
	maps.Copy(m.values, Random(uint64(len(m.values)), t))
	m.floats = append(m.floats, t)
	return t
}

func (m *maker) input(shape ...int) *ir.Tensor { return m.random(ir.Input, shape...) }

func (m *maker) param(shape ...int) *ir.Tensor { return m.random(ir.Param, shape...) }

// given returns an input whose n'th element is value(n).
func (m *maker) given(dtype ir.DType, value func(n int) float64, shape ...int) *ir.Tensor {
	t := ir.NewTensor(ir.Input, fmt.Sprint("x", len(m.values)), dtype, shape...)
	m.values[t.Name()] = array.New(dtype, shape...)
	for n := range t.Len() {
		m.values[t.Name()].Set(n, value(n))
	}
	return t
}

// cycling returns an input that repeats the values.
func (m *maker) cycling(dtype ir.DType, values []float64, shape ...int) *ir.Tensor {
	return m.given(dtype, func(n int) float64 { return values[n%len(values)] }, shape...)
}

func (m *maker) must(t *ir.Tensor, err error) *ir.Tensor {
	if err != nil {
		m.t.Fatal(err)
	}
	return t
}

func (m *maker) output(tensors ...*ir.Tensor) {
	for _, t := range tensors {
		p := m.Program()
		p.Outputs = append(p.Outputs, ir.Output{Name: fmt.Sprint("y", len(p.Outputs)), Tensor: t})
	}
}

// differentiate outputs y, and a gradient for each random tensor made since the last call.
func (m *maker) differentiate(y *ir.Tensor) {
	m.output(y)
	p, err := WithGradients(m.Program(), y, m.floats)
	if err != nil {
		m.t.Fatal(err)
	}
	p.Outputs = slices.DeleteFunc(p.Outputs, func(o ir.Output) bool { return o.Name == LossName })
	*m.Program(), m.floats = *p, nil
}
