package caffe

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/judge/testenv"
)

func messageField(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func integer(number protowire.Number, value int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(value))
}

func floatField(values ...float32) []byte { return messageField(5, array.Bytes(values)) }

func shaped(data []byte, shape ...int) []byte {
	var dims []byte
	for _, size := range shape {
		dims = append(dims, integer(1, size)...)
	}
	return messageField(7, messageField(7, dims), data)
}

// padded is an old blob, which always has four axes.
func padded(number protowire.Number, height, width int, data []byte) []byte {
	return messageField(number, integer(1, 1), integer(2, 1), integer(3, height), integer(4, width), data)
}

func modern(name, kind string, parts ...[]byte) []byte {
	return messageField(100, messageField(1, []byte(name)), messageField(2, []byte(kind)), slices.Concat(parts...))
}

var sample = slices.Concat(
	messageField(1, []byte("net")),
	modern("relu", "ReLU"),
	modern("fc", "InnerProduct", shaped(floatField(1, 2, 3, 4, 5, 6), 3, 2), messageField(117, integer(6, 1))),
	modern("slope", "PReLU", shaped(floatField(7))),
	modern("wide", "Scale", shaped(messageField(8, array.Bytes([]float64{0.1, 0.2})), 2)),
	modern("norm", "BatchNorm", shaped(floatField(2, 4), 2), shaped(slices.Concat(floatField(6), floatField(8)), 2), shaped(floatField(2), 1)),
	modern("fresh", "BatchNorm", shaped(floatField(2), 1), shaped(floatField(6), 1), shaped(floatField(0), 1)),
	messageField(2, messageField(4, []byte("v1")), integer(5, 14), padded(6, 1, 2, floatField(1, 2)), padded(6, 1, 1, floatField(3))),
	messageField(2, messageField(4, []byte("v1conv")), integer(5, 4), padded(6, 1, 2, floatField(1, 2))),
	messageField(2, messageField(1, messageField(1, []byte("v0")), messageField(2, []byte("innerproduct")), padded(50, 2, 1, floatField(1, 2)))),
)

func TestEveryGenerationOfLayersAndBlobs(t *testing.T) {
	arrays, err := DecodeWeights(sample)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]struct {
		shape  []int
		values []float64
	}{
		"fc.weight":          {[]int{2, 3}, []float64{1, 3, 5, 2, 4, 6}},
		"slope.weight":       {[]int{1}, []float64{7}},
		"wide.weight":        {[]int{2}, []float64{0.1, 0.2}},
		"norm.running_mean":  {[]int{2}, []float64{1, 2}},
		"norm.running_var":   {[]int{2}, []float64{3, 4}},
		"norm.running_count": {[]int{1}, []float64{2}},
		"fresh.running_var":  {[]int{1}, []float64{0}},
		"v1.weight":          {[]int{1, 2}, []float64{1, 2}},
		"v1.bias":            {[]int{1}, []float64{3}},
		"v1conv.weight":      {[]int{1, 1, 1, 2}, []float64{1, 2}},
		"v0.weight":          {[]int{2, 1}, []float64{1, 2}},
	} {
		got := arrays[name]
		if got.Data = bytes.Clone(got.Data); !slices.Equal(got.Shape, want.shape) || !slices.Equal(got.Floats(), want.values) {
			t.Errorf("%s is %v %v, want %v", name, got.Shape, got.Floats(), want)
		}
	}
}

func TestBadFiles(t *testing.T) {
	for want, data := range map[string][]byte{
		"no layer with weights":           nil,
		"truncated, or not a Caffe model": sample[:len(sample)-3],
		"wrong wire type":                 integer(100, 1),
		"Git LFS pointer":                 []byte("version https://git-lfs.github.com/spec/v1\n"),
		`layer "short": blob 0`:           modern("short", "", shaped(floatField(1), 2)),
		`layer "huge": blob 0`:            modern("huge", "", shaped(floatField(1), 1<<40, 1<<40)),
		`layer "negative": blob 0`:        modern("negative", "", shaped(floatField(1), -1, -1)),
		"has no elements":                 modern("empty", "", shaped(nil, 0)),
		"BatchNorm has a mean":            modern("norm", "BatchNorm", shaped(floatField(1), 1)),
		"the limits are 64 and 1024":      modern(strings.Repeat("n", 2000), "", shaped(floatField(1), 1)),
		"more than 1048576 layers":        bytes.Repeat(messageField(2), maxEntries+1),
	} {
		_, err := DecodeWeights(data)
		testenv.WantError(t, err, want)
	}
}

func FuzzCaffemodel(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, data []byte) {
		before := bytes.Clone(data)
		arrays, _ := DecodeWeights(data)
		for name, a := range arrays {
			if a.Len()*a.DType.Size() != len(a.Data) || len(a.Data) > len(data) {
				t.Errorf("%q has shape %v and %d bytes", name, a.Shape, len(a.Data))
			}
		}
		if !bytes.Equal(data, before) {
			t.Error("the file's memory was written")
		}
	})
}
