package onnx

import (
	"fmt"
	"strings"
)

// The tests encode models, and damage them between decoding and lowering.

var DecodeModel, DecodeTensor, DTypeOf, LowerGraph = decodeModel, decodeTensor, computedDType, lowerGraph

type (
	ModelProto    = modelProto
	LowerRequest  = request
	DataType      = dataType
	AttributeKind = attributeKind
)

const (
	TypeFloat, TypeDouble, TypeFloat16, TypeBFloat16     = typeFloat, typeDouble, typeFloat16, typeBFloat16
	TypeInt8, TypeInt32, TypeInt64, TypeBool, TypeString = typeInt8, typeInt32, typeInt64, typeBool, typeString
	TypeUint8, TypeUint16, TypeUint64                    = typeUint8, typeUint16, typeUint64

	FloatKind, IntKind, IntsKind, StringKind, GraphKind = floatKind, intKind, intsKind, stringKind, graphKind
)

// Manual returns the table as Markdown.
func Manual() string {
	var page strings.Builder
	for _, f := range families() {
		if f.domain != "" {
			f.title += " of `" + f.domain + "`"
		}
		fmt.Fprintf(&page, "\n## %s\n\n| Operator | From opset | Notes |\n|---|---|---|\n", f.title)
		for _, op := range f.operators {
			fmt.Fprintf(&page, "| %s | %d | %s |\n", op.name, op.since, op.note)
		}
	}
	return page.String()
}

// OpenShapes lets the inputs have any shapes.
func (m *Model) OpenShapes() {
	for i := range m.inputs {
		m.inputs[i].Dims = nil
	}
}
