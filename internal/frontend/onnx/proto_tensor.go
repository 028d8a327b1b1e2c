package onnx

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
)

// The fields of a TensorProto.
const (
	tensorDims     = 1
	tensorType     = 2
	tensorFloats   = 4
	tensorInt32s   = 5
	tensorInt64s   = 7
	tensorName     = 8
	tensorRaw      = 9
	tensorDoubles  = 10
	tensorUint64s  = 11
	tensorExternal = 13
	tensorLocation = 14
)

// tensorProto is a TensorProto.
type tensorProto struct {
	Name  string
	Type  dataType
	Shape []int
	// External, if not nil, says where in another file the data is. The caller then sets Raw.
	External map[string]string
	// Raw holds the little-endian elements, or is nil where the message lists them one by one.
	Raw []byte

	message []byte
}

// decodeTensor decodes a TensorProto.
func decodeTensor(message []byte) (*tensorProto, error) {
	d := newDecoder()
	t := d.tensor(message)
	if t.Type == typeUndefined {
		d.Failf("not an ONNX tensor: it has no element type")
	}
	return t, d.Err()
}

func (d *decoder) tensor(message []byte) *tensorProto {
	t := &tensorProto{Shape: []int{}, message: message}
	external, elsewhere := map[string]string{}, false
	for f := range d.Fields(message) {
		switch f.Number {
		case tensorDims:
			t.Shape = d.AppendInts(t.Shape, f)
		case tensorType:
			t.Type = dataType(d.Integer(f))
		case tensorName:
			t.Name = d.Text(f)
		case tensorRaw:
			t.Raw = d.Bytes(f)
		case tensorExternal:
			d.entry(d.Bytes(f), external)
		case tensorLocation:
			elsewhere = d.Integer(f) == 1
		}
	}
	if elsewhere {
		t.External = external
	}
	d.tensors = append(d.tensors, t)
	return t
}

// entry stores a StringStringEntryProto.
func (d *decoder) entry(message []byte, into map[string]string) {
	var key, value string
	for f := range d.Fields(message) {
		switch f.Number {
		case 1:
			key = d.Text(f)
		case 2:
			value = d.Text(f)
		}
	}
	into[key] = value
}

// Size returns the bytes that the tensor's type and shape call for.
func (t *tensorProto) Size() (int, error) {
	stored, err := t.Type.Scalar()
	if err != nil {
		return 0, err
	}
	size, err := stored.Bytes(t.Shape)
	if bits := packedBits[t.Type]; bits > 0 {
		size = ceilDiv(size, 8/bits)
	}
	return size, err
}

// Bytes returns the little-endian elements, or an error if they do not fill the shape exactly.
// It copies only those that the message does not hold in one piece.
func (t *tensorProto) Bytes() ([]byte, error) {
	size, err := t.Size()
	if err != nil {
		return nil, err
	}
	data := t.Raw
	if len(data) == 0 {
		if data, err = t.listed(scalars[t.Type].Size()); err != nil {
			return nil, err
		}
	}
	return data, storage.CheckSize(t.Shape, size, len(data))
}

// listed gathers the elements of the typed fields, each of width bytes.
func (t *tensorProto) listed(width int) ([]byte, error) {
	d := newDecoder()
	var data []byte
	for f := range d.Fields(t.message) {
		switch f.Number {
		case tensorFloats, tensorDoubles:
			data = d.AppendFixed(data, f)
		case tensorInt32s, tensorInt64s, tensorUint64s:
			for v := range d.Varints(f) {
				data = binary.LittleEndian.AppendUint64(data, v)[:len(data)+width]
			}
		}
	}
	return data, d.Err()
}

// Array returns the elements in the narrowest type that holds them exactly. Floats of 32 and
// 64 bits share the memory that they were decoded from, which need not be aligned.
func (t *tensorProto) Array() (array.Array, error) {
	data, err := t.Bytes()
	if err != nil {
		return array.Array{}, t.blame(err)
	}
	stored := scalars[t.Type]
	if t.Type == typeFloat || t.Type == typeDouble {
		return array.Array{DType: stored.DType(), Shape: slices.Clone(t.Shape), Data: data}, nil
	}
	if bits := packedBits[t.Type]; bits > 0 {
		a, low := array.New(stored.DType(), slices.Clone(t.Shape)...), int(ranges[t.Type].low)
		for i := range a.Len() {
			a.Set(i, float64((int(data[i*bits/8]>>(i*bits%8))-low)&(1<<bits-1)+low))
		}
		return a, nil
	}
	a, err := storage.DecodeScalars(stored, binary.LittleEndian, slices.Clone(t.Shape), data)
	return a, t.blame(err)
}

// blame puts the tensor's name, if it has one, before an error.
func (t *tensorProto) blame(err error) error {
	if err == nil || t.Name == "" {
		return err
	}
	return fmt.Errorf("tensor %q: %w", t.Name, err)
}
