package data

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/ir"
)

// Source says where an input's values come from, as net.yaml and a bundle's manifest spell it.
//
// A float input gets (x*Scale - Mean) / Std. Each of the three has one number,
// or one for each channel: the first axis of an item, or the last of a picture stored so.
// Those that are not given, and Resize and BGR, are the training data's.
type Source struct {
	// File is a file, or a folder with a folder of pictures for each class.
	File string `yaml:"file" json:"file,omitempty"`
	// Array, if set, holds the values in place of File.
	Array *array.Array `yaml:"-" json:"-"`
	// Key names the array in an npz or safetensors file. The default is the only one, or the input's name.
	Key string `yaml:"key,omitempty" json:"key,omitempty"`

	Scale []float64 `yaml:"scale,omitempty" json:"scale,omitempty"`
	Mean  []float64 `yaml:"mean,omitempty" json:"mean,omitempty"`
	Std   []float64 `yaml:"std,omitempty" json:"std,omitempty"`
	// Standardize takes Mean and Std from the training data.
	Standardize bool `yaml:"standardize,omitempty" json:"standardize,omitempty"`
	// Labels names the classes of an integer input, in the order of their numbers.
	Labels []string `yaml:"labels,omitempty" json:"labels,omitempty"`

	// These are for tables: see format.CSVOptions.
	Columns   []string `yaml:"columns,omitempty" json:"columns,omitempty"`
	OneHot    []string `yaml:"one_hot,omitempty" json:"one_hot,omitempty"`
	Missing   string   `yaml:"missing,omitempty" json:"missing,omitempty"`
	Header    *bool    `yaml:"header,omitempty" json:"header,omitempty"`
	Delimiter string   `yaml:"delimiter,omitempty" json:"delimiter,omitempty"`
	Decimal   string   `yaml:"decimal,omitempty" json:"decimal,omitempty"`
	// Exclude lists more columns to leave out by default, beside those of the set's other inputs.
	Exclude []string `yaml:"-" json:"-"`

	// These are for pictures: see format.ImageOptions.
	Resize int  `yaml:"resize,omitempty" json:"resize,omitempty"`
	BGR    bool `yaml:"bgr,omitempty" json:"bgr,omitempty"`

	// Tokenizer makes the file a text, which is cut into windows. It is ByteTokenizer, or else a name for Tokenize.
	Tokenizer string   `yaml:"tokenizer,omitempty" json:"tokenizer,omitempty"`
	Tokenize  Tokenize `yaml:"-" json:"-"`
	// Shift starts each window so many tokens later.
	Shift int `yaml:"shift,omitempty" json:"shift,omitempty" option:"min=0"`

	Augmentation `yaml:",inline" json:"-"`
}

// dropMissing is the one value of Missing that a folder of pictures takes too. It leaves out those that cannot be read.
const dropMissing = "drop"

// Scales reports whether the source asks for any scaling.
func (s *Source) Scales() bool {
	return len(s.Scale)+len(s.Mean)+len(s.Std) > 0 || s.Standardize
}

// check finds the mistakes that show without opening the file.
func (s *Source) check(dtype ir.DType) error {
	switch {
	case s.File == "" && s.Array == nil:
		return errors.New("no file is given")
	case s.Scales() && !dtype.IsFloat():
		return fmt.Errorf("scale, mean, std and standardize are for float inputs, and this one is %s", dtype)
	case len(s.Labels) > 0 && dtype.IsFloat():
		return fmt.Errorf("labels are for integer inputs, and this one is %s", dtype)
	case len(slices.Compact(slices.Sorted(slices.Values(s.Labels)))) < len(s.Labels):
		return errors.New("labels has the same name twice")
	case s.Shift < 0 || s.Shift > 0 && s.Tokenizer == "":
		return errors.New("shift is a count of tokens, and needs a tokenizer, such as bytes")
	case s.Standardize && len(s.Mean)+len(s.Std) > 0:
		return errors.New("standardize works out mean and std: give it or them, not both")
	}
	return nil
}

// checkKind refuses options that would do nothing for this kind of file.
func (s *Source) checkKind(kind format.Kind) error {
	for _, option := range []struct {
		name string
		set  bool
		kind format.Kind
	}{
		{"key", s.Key != "", format.Archive},
		{"columns", len(s.Columns) > 0, format.Table},
		{"one_hot", len(s.OneHot) > 0, format.Table},
		{"missing", s.Missing != "" && (kind != format.Picture || s.Missing != dropMissing), format.Table},
		{"header", s.Header != nil, format.Table},
		{"delimiter", s.Delimiter != "", format.Table},
		{"decimal", s.Decimal != "", format.Table},
		{"resize", s.Resize != 0, format.Picture},
		{"bgr", s.BGR, format.Picture},
	} {
		if option.set && option.kind != kind {
			return fmt.Errorf("`%s` is for %s, and this is %s", option.name, option.kind, kind)
		}
	}
	return nil
}

// formatOptions returns how to read f's file. Columns that other inputs take from it are not f's by default.
func (f *feed) formatOptions(all []Input) format.Options {
	s, learned := &f.Source, &f.encoding
	table := format.CSVOptions{
		Columns: s.Columns, Exclude: slices.Clone(s.Exclude), OneHot: s.OneHot, Classes: !f.DType.IsFloat(), Labels: s.Labels, Missing: s.Missing,
		Header: s.Header, Delimiter: s.Delimiter, Decimal: s.Decimal, Schema: learned.Columns,
	}
	if learned.Labels != nil && learned.Columns == nil {
		table.Labels = learned.Labels
	}
	for _, other := range all {
		if other.Name != f.Name && other.Source.File == s.File {
			table.Exclude = append(table.Exclude, other.Source.Columns...)
		}
	}
	return format.Options{Key: s.Key, DefaultKey: f.Name, CSV: table, Image: f.imageOptions()}
}

// imageOptions reads the size and layout of a picture from the shape of an item.
func (f *feed) imageOptions() format.ImageOptions {
	o := format.ImageOptions{Resize: cmp.Or(f.Source.Resize, f.encoding.Resize), BGR: f.Source.BGR || f.encoding.BGR, For: f.DType}
	isChannels := func(n int) bool { return n == 1 || n == 3 || n == 4 }
	var size [3]int
	for axis, n := range f.Shape[:min(len(f.Shape), len(size))] {
		size[axis] = max(n, 0)
	}
	switch {
	case len(f.Shape) == 2:
		o.Channels, o.Height, o.Width = 1, size[0], size[1]
	case len(f.Shape) != 3: // The picture keeps its size, which has to fit.
	case !isChannels(size[0]) && isChannels(size[2]):
		o.Height, o.Width, o.Channels, o.ChannelsLast = size[0], size[1], size[2], true
	default:
		o.Channels, o.Height, o.Width = size[0], size[1], size[2]
	}
	return o
}
