package onnx_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/ir"
)

// This file encodes small models. Each function returns one or more fields of a message.

func nested(number protowire.Number, fields ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(fields...))
}

// words encodes each word as a field. An underscore is the empty string.
func words(number protowire.Number, list string) (fields []byte) {
	for word := range strings.FieldsSeq(list) {
		if word == "_" {
			word = ""
		}
		fields = append(fields, nested(number, []byte(word))...)
	}
	return fields
}

func numbers(number protowire.Number, values ...int) (fields []byte) {
	for _, v := range values {
		fields = protowire.AppendVarint(protowire.AppendTag(fields, number, protowire.VarintType), uint64(v))
	}
	return fields
}

func model(opset int, graph ...[]byte) []byte {
	return slices.Concat(numbers(1, 8), nested(7, graph...), nested(8, numbers(2, opset)))
}

// node encodes a graph's node from text such as "y = Add a b", where the operator may follow a domain and a colon.
func node(text string, attributes ...[]byte) []byte {
	return nested(1, nodeFields(text, attributes...))
}

func nodeFields(text string, attributes ...[]byte) []byte {
	outputs, call, _ := strings.Cut(text, " = ")
	op, inputs, _ := strings.Cut(call, " ")
	domain, name, found := strings.Cut(op, ":")
	if !found {
		domain, name = "", op
	}
	return slices.Concat(words(1, inputs), words(2, outputs), words(4, name), words(7, domain), slices.Concat(attributes...))
}

func attribute(name string, kind onnx.AttributeKind, value []byte) []byte {
	return nested(5, words(1, name), numbers(20, int(kind)), value)
}

func intAttr(name string, v int) []byte { return attribute(name, onnx.IntKind, numbers(3, v)) }

func intsAttr(name string, v ...int) []byte { return attribute(name, onnx.IntsKind, numbers(8, v...)) }

func stringAttr(name, v string) []byte { return attribute(name, onnx.StringKind, words(4, v)) }

func floatAttr(name string, v float32) []byte {
	return attribute(name, onnx.FloatKind, protowire.AppendFixed32(protowire.AppendTag(nil, 2, protowire.Fixed32Type), math.Float32bits(v)))
}

func graphAttr(name string, graph ...[]byte) []byte {
	return attribute(name, onnx.GraphKind, nested(6, graph...))
}

// input declares an input. A size of -1 is named "n", and one of -2 is unknown.
func input(name string, elem onnx.DataType, shape ...int) []byte {
	var dims []byte
	for _, size := range shape {
		dim := map[int][]byte{-1: words(2, "n"), -2: nil}[size]
		if size >= 0 {
			dim = numbers(1, size)
		}
		dims = append(dims, nested(1, dim)...)
	}
	return nested(11, words(1, name), nested(2, nested(1, numbers(1, int(elem)), nested(2, dims))))
}

func outputs(names string) (fields []byte) {
	for name := range strings.FieldsSeq(names) {
		fields = append(fields, nested(12, words(1, name))...)
	}
	return fields
}

func tensorFields(name string, elem onnx.DataType, shape []int, data ...[]byte) []byte {
	return slices.Concat(words(8, name), numbers(2, int(elem)), numbers(1, shape...), slices.Concat(data...))
}

func initializer(name string, elem onnx.DataType, shape []int, data ...[]byte) []byte {
	return nested(5, tensorFields(name, elem, shape, data...))
}

func raw[T array.Element](values ...T) []byte { return nested(9, array.Bytes(values)) }

func floats(name string, values ...float32) []byte {
	return initializer(name, onnx.TypeFloat, []int{len(values)}, raw(values...))
}

func ints(name string, values ...int) []byte {
	return initializer(name, onnx.TypeInt64, []int{len(values)}, numbers(7, values...))
}

// external says where a tensor's data is, by keys and values.
func external(entries ...string) []byte {
	fields := numbers(14, 1)
	for entry := range slices.Chunk(entries, 2) {
		fields = append(fields, nested(13, words(1, entry[0]), words(2, entry[1]))...)
	}
	return fields
}

func parse(t *testing.T, content []byte) *onnx.Model {
	t.Helper()
	m, err := onnx.Parse("model.onnx", content)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func vector(values ...float64) array.Array { return array.FromFloats(ir.F32, values, len(values)) }

type inputs = map[string]array.Array

// wantOutputs evaluates a model, and compares the elements of its outputs.
func wantOutputs(t *testing.T, m *onnx.Model, given inputs, want ...[]float64) *trial {
	t.Helper()
	tr, err := newTrial(m, given)
	if err != nil {
		t.Fatal(err)
	}
	tr.wantOutputs(t, want...)
	return tr
}

func (tr *trial) wantOutputs(t *testing.T, want ...[]float64) {
	t.Helper()
	got, err := tr.evaluate()
	if err != nil {
		t.Fatal(err)
	}
	if !slices.EqualFunc(got, want, func(g, w []float64) bool { return slices.EqualFunc(g, w, isClose) }) {
		t.Errorf("outputs %v, want %v", got, want)
	}
}
