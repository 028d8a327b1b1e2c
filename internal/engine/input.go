package engine

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/dataset"
	"github.com/latte/latte/internal/format"
	"github.com/latte/latte/internal/graph"
	"github.com/latte/latte/internal/onnx"
)

// ReadInput reads the values of an input from a file. Tables, pictures and arrays of integers are raw
// data, and are prepared as the training data was. An array of floats is taken to be ready, unless
// the net standardizes it. The scaling and picture options of custom replace the net's.
func (j *Job) ReadInput(name, path string, custom dataset.Source) (array.Array, error) {
	in, err := j.Net.Input(name)
	if err != nil {
		return array.Array{}, err
	}
	if shape := j.Shapes[name]; shape != nil {
		in.Shape = shape
	}
	a, kind, err := readArray(cmp.Or(j.ownSource(name).Key, name), path)
	source := j.rawSource(name, kind, custom)
	if (kind == format.Table || kind == format.Picture) && (err == nil || len(in.Shape) > 0) {
		source.File = path
		return j.prepare(in, source)
	}
	switch {
	case err != nil || !in.DType.IsFloat() && !flattened(a.Shape, in):
		return a, err
	case a.DType.IsFloat() && scales(source) && !scales(custom) && !source.Standardize:
		j.warn("%s holds floats, so it is used as it is, without the scaling of the net's data section", path)
		source = dataset.Source{}
	}
	if !scales(source) && !flattened(a.Shape, in) {
		return a, nil
	}
	source.Array = &a
	if a, err = j.prepare(in, source); err != nil {
		return a, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

func isRange(columns string) bool { return strings.Contains(columns, "..") }

func scales(s dataset.Source) bool { return len(s.Scale)+len(s.Mean)+len(s.Std) > 0 || s.Standardize }

// flattened reports whether an array differs from an input only by axes of size 1 within each item, as IDX images do.
func flattened(shape []int, in graph.Input) bool {
	squeeze := func(s []int) []int { return slices.DeleteFunc(slices.Clone(s[1:]), func(n int) bool { return n == 1 }) }
	return in.Batched() && len(shape) > 0 && len(shape) != len(in.Shape) && slices.Equal(squeeze(shape), squeeze(in.Shape))
}

// readArray reads a file with no options. One that fails may be a table that needs some.
// Of an archive with several arrays it reads the one named key.
func readArray(key, path string) (array.Array, format.Kind, error) {
	if strings.EqualFold(filepath.Ext(path), ".pb") {
		a, err := onnx.ReadTensor(path)
		return a, format.Plain, err
	}
	file, err := format.Open(path, format.Options{DefaultKey: key})
	if err != nil {
		return array.Array{}, format.Table, err
	}
	a := clone(file.Array)
	return a, file.Kind, file.Close()
}

// ownSource returns the net's own data for an input, if it has any.
func (j *Job) ownSource(name string) dataset.Source {
	if own, found := j.Net.Test[name]; found {
		return own
	}
	return j.Net.Train[name]
}

// rawSource returns the options of the net's own data for an input, as far as they suit this kind of file.
func (j *Job) rawSource(name string, kind format.Kind, custom dataset.Source) dataset.Source {
	own := j.ownSource(name)
	source := dataset.Source{Scale: own.Scale, Mean: own.Mean, Std: own.Std, Standardize: own.Standardize}
	if scales(custom) {
		source = dataset.Source{Scale: custom.Scale, Mean: custom.Mean, Std: custom.Std}
	}
	switch kind {
	case format.Table:
		source.Columns, source.OneHot, source.Labels, source.Missing = own.Columns, own.OneHot, own.Labels, own.Missing
		source.Header, source.Delimiter, source.Decimal = own.Header, own.Delimiter, own.Decimal
	case format.Picture:
		source.Resize, source.BGR = cmp.Or(custom.Resize, own.Resize), custom.BGR || own.BGR
	}
	return source
}

func (j *Job) prepare(in graph.Input, source dataset.Source) (array.Array, error) {
	learned, err := j.Learned()
	switch {
	case err != nil:
		return array.Array{}, err
	case len(in.Shape) == 0:
		return array.Array{}, j.Net.errorf("input %q has no batch axis or no known shape, so give it an array that needs no preparing", in.Name)
	case source.Standardize && learned[in.Name].Mean == nil:
		return array.Array{}, j.Net.errorf("input %q is standardized, but no weights with its mean and deviation were given", in.Name)
	}
	if columns := learned[in.Name].Columns; len(columns) > 0 && columns[0].Name != "" && slices.ContainsFunc(source.Columns, isRange) {
		source.Columns = nil // The stored names say what the range meant, whatever this table's order.
	}
	set, err := dataset.Open([]dataset.Input{{Name: in.Name, Shape: in.Shape[1:], DType: in.DType, Source: source}}, learned)
	if err != nil {
		return array.Array{}, err
	}
	arrays, err := set.Aligned() // Leaving a row out would give each later one its neighbour's answer.
	if err != nil {
		return array.Array{}, errors.Join(err, set.Close())
	}
	if set.Dropped() > 0 {
		j.warn("%d of %d rows lack a value, and are read as NaN; the first is %s", set.Dropped(), arrays[0].Shape[0], set.FirstDropped())
	}
	return arrays[0], set.Close()
}
