package caffe

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
)

// DecodeWeights returns the parameters of a NetParameter as LAYER.weight, LAYER.bias and so on, in the
// shapes that the layers of net.yaml give them. Most share its memory, and may be unaligned.
func DecodeWeights(message []byte) (map[string]array.Array, error) {
	if bytes.HasPrefix(message, []byte("version https://git-lfs")) {
		return nil, errors.New("this is a Git LFS pointer, not the weights: run git lfs pull")
	}
	layers, err := decodeLayers(message)
	if err != nil {
		return nil, err
	}
	arrays := map[string]array.Array{}
	for _, l := range layers {
		params, err := l.params()
		if err != nil {
			return nil, fmt.Errorf("layer %.80q: %w", l.name, err)
		}
		for name, a := range params {
			arrays[l.name+"."+name] = a
		}
	}
	return arrays, nil
}

// The limits that keep the names of a layer's parameters, each of which repeats the layer's, in proportion to the file.
const (
	maxBlobs = 64
	maxName  = 1024
)

func (l *layerProto) params() (map[string]array.Array, error) {
	if len(l.blobs) > maxBlobs || len(l.name) > maxName {
		return nil, fmt.Errorf("it has %d blobs and a name of %d bytes, but the limits are %d and %d", len(l.blobs), len(l.name), maxBlobs, maxName)
	}
	arrays := make([]array.Array, len(l.blobs))
	for i, b := range l.blobs {
		size, err := storage.ScalarOf(b.dtype).Bytes(b.shape)
		if err = cmp.Or(err, storage.CheckSize(b.shape, size, len(b.data))); err != nil {
			return nil, fmt.Errorf("blob %d: %w", i, err)
		}
		if size == 0 {
			return nil, fmt.Errorf("blob %d has no elements", i)
		}
		arrays[i] = array.Array{DType: b.dtype, Shape: b.shape, Data: b.data}
	}
	switch strings.ToLower(l.kind) {
	case "batchnorm":
		return statistics(arrays)
	case "innerproduct":
		arrays[0] = matrix(arrays[0], l.transposed)
	case "prelu", "scale":
		arrays[0] = vector(arrays[0])
	}
	params := map[string]array.Array{"weight": arrays[0]}
	for i, a := range arrays[1:] {
		if i == 0 {
			params["bias"] = vector(a)
		} else {
			params[fmt.Sprint("blob", i+1)] = a
		}
	}
	return params, nil
}

// vector drops the axes of size 1 that old files pad a vector with.
func vector(a array.Array) array.Array {
	if len(a.Shape) == 0 || slices.Max(a.Shape) == a.Len() {
		a.Shape = []int{a.Len()}
	}
	return a
}

// matrix returns an inner product's weight as [outputs, inputs].
func matrix(a array.Array, transposed bool) array.Array {
	for len(a.Shape) > 2 && a.Shape[0] == 1 {
		a.Shape = a.Shape[1:]
	}
	if !transposed || len(a.Shape) != 2 {
		return a
	}
	rows, columns, size := a.Shape[0], a.Shape[1], a.DType.Size()
	flipped := array.New(a.DType, columns, rows)
	for i := range a.Len() {
		copy(flipped.Data[(i%columns*rows+i/columns)*size:], a.Data[i*size:][:size])
	}
	return flipped
}

// statistics turns BatchNorm's running sums, and the count that divides them, into a mean and a variance.
func statistics(blobs []array.Array) (map[string]array.Array, error) {
	if len(blobs) != 3 || blobs[2].Len() != 1 {
		return nil, fmt.Errorf("BatchNorm has a mean, a variance and one factor, but this one has %d blobs of other forms", len(blobs))
	}
	for i, b := range blobs {
		var err error
		if blobs[i], err = storage.DecodeScalars(storage.ScalarOf(b.DType), binary.LittleEndian, vector(b).Shape, bytes.Clone(b.Data)); err != nil {
			return nil, err
		}
	}
	factor := 0.0
	if count := blobs[2].At(0); count != 0 {
		factor = 1 / count
	}
	for _, sums := range blobs[:2] {
		for i := range sums.Len() {
			sums.Set(i, sums.At(i)*factor)
		}
	}
	return map[string]array.Array{"running_mean": blobs[0], "running_var": blobs[1], "running_count": blobs[2]}, nil
}

// meanShape returns the shape of one picture in a mean file, which holds a BlobProto.
func meanShape(path string) (shape []int, err error) {
	mapping, err := storage.ReadMapped(path, func(content []byte) error {
		d := newModelDecoder()
		shape = d.blob(content).shape
		return d.Err()
	})
	if err = errors.Join(err, mapping.Close()); err != nil {
		return nil, err
	}
	if len(shape) < 3 || slices.Min(shape) < 1 {
		return nil, fmt.Errorf("%s: its shape %v is not a picture's", path, shape)
	}
	return shape[len(shape)-3:], nil
}
