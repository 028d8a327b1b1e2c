package engine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/onnx"
)

// ReadInput reads the values of an input from a file, and prepares them as the training data was.
// The scaling and picture options of custom replace that data's.
func (j *Job) ReadInput(name, path string, custom data.Source) (array.Array, error) {
	in, err := j.Net.Input(name)
	if err != nil {
		return array.Array{}, err
	}
	if shape := j.Shapes[name]; shape != nil {
		in.Shape = shape
	} else if ranges := j.Ranges[name]; len(ranges) > 0 {
		in.Shape = nil
		for _, r := range ranges {
			if in.Shape = append(in.Shape, r.Most); varies(r) {
				in.Shape[len(in.Shape)-1] = -1
			}
		}
	}
	encoding, err := j.encoding(in, custom)
	if err != nil {
		return array.Array{}, err
	}
	kind, err := kindOf(path)
	if err != nil {
		return array.Array{}, err
	}
	source := data.Source{File: path}
	switch kind {
	case format.Table:
		return j.readTable(in, path, encoding)
	case format.Picture: // The encoding has its options.
	default:
		a, err := readArray(cmp.Or(j.ownSource(name).Key, name), path)
		if err != nil || !encoding.Scales() && !flattened(a.Shape, in) {
			return a, err
		}
		source.Array = &a
	}
	return j.prepare(in, source, encoding)
}

// encoding returns how an input's raw values are prepared: as custom says, or
// else as is stored with the weights, or else as the net's data section says.
func (j *Job) encoding(in frontend.Input, custom data.Source) (data.Encoding, error) {
	learned, err := j.Learned()
	if err != nil {
		return data.Encoding{}, err
	}
	e, train, test := learned[in.Name], j.Net.Train[in.Name], j.Net.Test[in.Name]
	e.Resize = cmp.Or(custom.Resize, e.Resize, test.Resize, train.Resize)
	e.BGR = custom.BGR || e.BGR || test.BGR || train.BGR
	switch {
	case !in.DType.IsFloat():
	case custom.Scales():
		e.Scale, e.Mean, e.Std, e.ScalesFloats = custom.Scale, custom.Mean, custom.Std, true
	case (train.Standardize || test.Standardize) && e.Mean == nil:
		return e, j.Net.Errorf("input %q is standardized, but no weights with its mean and deviation were given", in.Name)
	case e.Scales():
		j.warnRescaled(in.Name, e)
	default:
		e.Adopt(train)
		e.Adopt(test)
	}
	return e, nil
}

// flattened reports whether an array differs from an input only by axes of size 1 within each item, as IDX images do.
func flattened(shape []int, in frontend.Input) bool {
	squeeze := func(s []int) []int { return slices.DeleteFunc(slices.Clone(s[1:]), func(n int) bool { return n == 1 }) }
	return in.Batched() && len(shape) > 0 && len(shape) != len(in.Shape) && slices.Equal(squeeze(shape), squeeze(in.Shape))
}

func isTensorProto(path string) bool { return hasExtension(path, ".pb") }

func kindOf(path string) (format.Kind, error) {
	if isTensorProto(path) {
		return format.Plain, nil
	}
	return format.KindOf(path)
}

// readArray reads a file of one array or, of an archive with several, the one named key.
func readArray(key, path string) (array.Array, error) {
	if isTensorProto(path) {
		return onnx.ReadTensor(path)
	}
	file, err := format.Open(path, format.Options{DefaultKey: key})
	if err != nil {
		return array.Array{}, err
	}
	var a array.Array
	err = file.Guard(func() error { a = file.Array.Clone(); return nil })
	return a, errors.Join(err, file.Close())
}

// ownSource returns the net's own data for an input, if it has any.
func (j *Job) ownSource(name string) data.Source {
	if own, found := j.Net.Test[name]; found {
		return own
	}
	return j.Net.Train[name]
}

// readTable reads a table that has the input's columns by name, is laid out as the net's own, or holds nothing else.
func (j *Job) readTable(in frontend.Input, path string, encoding data.Encoding) (array.Array, error) {
	own := j.ownSource(in.Name)
	first := data.Source{
		File: path, OneHot: own.OneHot, Labels: own.Labels, Missing: own.Missing,
		Header: own.Header, Delimiter: own.Delimiter, Decimal: own.Decimal,
	}
	second := first
	switch named := len(encoding.Columns) > 0 && encoding.Columns[0].Name != ""; {
	case named && slices.Equal(own.Columns, j.Net.Train[in.Name].Columns):
		return j.prepare(in, first, encoding) // The stored names say what was meant, whatever this table's order.
	case len(own.Columns) > 0:
		first.Columns = own.Columns
	default:
		second.Exclude = j.othersColumns(in.Name, own.File)
	}
	a, err := j.prepare(in, first, encoding)
	if err != nil && len(first.Columns)+len(second.Exclude) > 0 {
		if a, again := j.prepare(in, second, encoding); again == nil {
			return a, nil
		}
	}
	return a, err
}

// othersColumns returns the columns that the net's other inputs take from a file.
func (j *Job) othersColumns(name, file string) (columns []string) {
	for _, other := range j.Net.Source.Inputs() {
		if source := j.ownSource(other.Name); other.Name != name && source.File == file {
			columns = append(columns, source.Columns...)
		}
	}
	return columns
}

func (j *Job) prepare(in frontend.Input, source data.Source, encoding data.Encoding) (array.Array, error) {
	if len(in.Shape) == 0 {
		return array.Array{}, j.Net.Errorf("input %q has no batch axis or no known shape, so give it an array that needs no preparing", in.Name)
	}
	input := data.Input{Name: in.Name, Shape: in.Shape[1:], DType: in.DType, Source: source}
	set, err := data.Open([]data.Input{input}, data.Learned{in.Name: encoding})
	if err != nil {
		return array.Array{}, err
	}
	j.warnAll(set.Warnings())
	arrays, err := set.Aligned() // Leaving a row out would give each later one its neighbour's answer.
	if err != nil {
		return array.Array{}, errors.Join(err, set.Close())
	}
	if set.Dropped() > 0 {
		j.Warnf("%d of %d rows lack a value, and are read as NaN; the first is %s", set.Dropped(), arrays[0].Shape[0], set.FirstDropped())
	}
	return arrays[0], set.Close()
}
