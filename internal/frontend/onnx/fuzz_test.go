package onnx_test

import (
	"testing"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/onnx"
)

func FuzzModel(f *testing.F) {
	for _, c := range badModels() {
		if len(c.content) < 300 {
			f.Add(c.content)
		}
	}
	f.Add(normalising("y m v = BatchNormalization x scale bias mean var"))
	f.Fuzz(func(t *testing.T, content []byte) {
		m, err := onnx.Parse("model.onnx", content)
		if err != nil {
			return
		}
		if g, err := m.Lower(frontend.Request{Training: true}); err == nil && len(g.Outputs) == 0 {
			t.Error("a graph without outputs was accepted")
		}
	})
}

func FuzzTensor(f *testing.F) {
	f.Add(tensorFields("x", onnx.TypeInt8, []int{1, 2}, numbers(5, -3, 4)))
	f.Add(tensorFields("x", onnx.TypeFloat, []int{2}, raw[float32](1, 2)))
	f.Fuzz(func(t *testing.T, content []byte) {
		tensor, err := onnx.DecodeTensor(content)
		if err != nil {
			return
		}
		if a, err := tensor.Array(); err == nil && (len(a.Data) != a.Len()*a.DType.Size() || a.Len() > len(content)) {
			t.Errorf("%d bytes of %s for shape %v, from a file of %d", len(a.Data), a.DType, a.Shape, len(content))
		}
	})
}
