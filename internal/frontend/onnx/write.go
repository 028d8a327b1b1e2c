package onnx

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/ir"
)

// maxFileSize is the largest message that protocol buffer libraries read.
const maxFileSize = math.MaxInt32

// WriteWeights atomically writes a copy of the model to path, which may be the model's own.
// Each float initializer that weights names gets those values, in the type that the file gave it;
// other names are passed over, but at least one must match. External data moves into the copy.
func (m *Model) WriteWeights(path string, weights map[string]array.Array) error {
	data := map[*tensorProto][]byte{}
	for _, t := range m.proto.Graph.Initializers {
		values, given := weights[t.Name]
		if !given || !t.Type.IsFloat() {
			continue
		}
		if !slices.Equal(values.Shape, t.Shape) {
			return m.blame(fmt.Errorf("initializer %q has shape %v, but its new values have %v", t.Name, t.Shape, values.Shape))
		}
		data[t] = encodeFloats(values, t.Type)
	}
	if len(data) == 0 {
		return m.blame(fmt.Errorf("none of the %d weights has the name of a float initializer", len(weights)))
	}
	for _, t := range m.proto.Tensors {
		if _, replaced := data[t]; !replaced && t.External != nil {
			data[t] = t.Raw
		}
	}
	var pieces filePieces
	if err := storage.Guard(func() error { pieces = rewriteModel(m.content, data); return nil }, m.Files()...); err != nil {
		return err
	}
	if pieces.Size() > maxFileSize {
		return fmt.Errorf("cannot write %s: it would pass ONNX's limit of 2 GiB a file; save the weights as .safetensors", path)
	}
	return storage.Replace(path, 0o666, func(w io.Writer) error {
		return storage.Guard(func() error {
			for _, piece := range pieces {
				if _, err := w.Write(piece); err != nil {
					return err
				}
			}
			return nil
		}, m.Files()...)
	})
}

func encodeFloats(values array.Array, stored dataType) []byte {
	switch stored {
	case typeFloat:
		return values.Convert(ir.F32).Data
	case typeDouble:
		return values.Convert(ir.F64).Data
	}
	fractionBits := 10
	if stored == typeBFloat16 {
		fractionBits = 7
	}
	data := make([]byte, 0, 2*values.Len())
	for i := range values.Len() {
		data = binary.LittleEndian.AppendUint16(data, toHalf(values.At(i), fractionBits))
	}
	return data
}

// toHalf rounds x, ties to even, to a 16-bit float with so many bits of fraction.
func toHalf(x float64, fractionBits int) uint16 {
	bias := 1<<(14-fractionBits) - 1
	infinity := (2*bias + 1) << fractionBits
	sign := uint16(math.Float64bits(x)>>48) & 0x8000
	switch {
	case math.IsNaN(x):
		return uint16(infinity | 1<<(fractionBits-1))
	case math.IsInf(x, 0):
		return sign | uint16(infinity)
	}
	exponent := max(math.Ilogb(x), 1-bias)
	// The significand's leading one, and any carry from rounding, add to the exponent field.
	significand := int(math.RoundToEven(math.Ldexp(math.Abs(x), fractionBits-exponent)))
	return sign | uint16(min((exponent+bias-1)<<fractionBits+significand, infinity))
}
