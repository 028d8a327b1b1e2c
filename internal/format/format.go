// Package format opens a file of array data, whichever of the supported formats it has.
package format

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/format/csv"
	"github.com/latte/latte/internal/format/idx"
	"github.com/latte/latte/internal/format/image"
	"github.com/latte/latte/internal/format/inflate"
	"github.com/latte/latte/internal/format/npy"
	"github.com/latte/latte/internal/format/safetensors"
	"github.com/latte/latte/internal/mapped"
	"github.com/latte/latte/internal/suggest"
)

// Kind is a family of formats that take the same options.
type Kind string

// The kinds of file, worded for messages.
const (
	Plain   Kind = "an array"             // npy, IDX
	Archive Kind = "an archive of arrays" // npz, safetensors
	Table   Kind = "a table"              // CSV
	Picture Kind = "a picture"            // PNG, JPEG
)

// Options holds the options of every kind of file. Those of other kinds are ignored.
type Options struct {
	// Key names an array in an archive. Without it, the only array is taken, or else DefaultKey.
	Key, DefaultKey string
	CSV             csv.Options
	Image           image.Options
}

// File is an array read from a file.
type File struct {
	Kind Kind
	// Array is read-only and valid until Close. Its first axis counts rows; a picture is one row.
	Array array.Array
	// Table is set for a file of that kind.
	Table *csv.Table

	mapping *mapped.File
}

// Open reads a file, gzipped or not, in the format that its content shows.
// Elements that need no conversion are mapped, not copied. Errors name the file.
func Open(path string, options Options) (*File, error) {
	mapping, err := mapped.Open(path)
	if err != nil {
		return nil, err
	}
	f, err := Decode(path, mapping.Bytes(), options)
	if err != nil || !mapping.Holds(f.Array.Data) {
		return f, errors.Join(err, mapping.Close())
	}
	f.mapping = mapping
	return f, nil
}

// Close unmaps the file.
func (f *File) Close() error {
	f.Array = array.Array{}
	return f.mapping.Close()
}

// Decode is Open for a file held in memory, which the array may share.
func Decode(name string, data []byte, options Options) (*File, error) {
	var err error
	if inflate.IsGzip(data) {
		if data, err = inflate.Gzip(data); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	f, err := decodeBinary(data, options)
	if err == nil && f == nil {
		err = checkMayBeTable(name, data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if f != nil {
		return f, nil
	}
	table, err := csv.Decode(name, data, options.CSV)
	if err != nil {
		return nil, err
	}
	return &File{Kind: Table, Array: table.Values, Table: table}, nil
}

// decodeBinary returns nil if data has none of the binary formats.
func decodeBinary(data []byte, options Options) (*File, error) {
	f := &File{Kind: Plain}
	var err error
	switch {
	case npy.Is(data):
		f.Array, err = npy.Decode(data)
	case npy.IsArchive(data):
		return decodeArchive(npy.DecodeArchive, data, options)
	case safetensors.Is(data):
		return decodeArchive(safetensors.Decode, data, options)
	case idx.Is(data):
		f.Array, err = idx.Decode(data)
	case image.Is(data):
		f.Kind = Picture
		f.Array, err = image.Decode(data, options.Image)
		f.Array.Shape = slices.Insert(f.Array.Shape, 0, 1)
	default:
		return nil, nil
	}
	return f, err
}

type archive interface {
	Names() []string
	Array(name string) (array.Array, error)
}

func decodeArchive[A archive](decode func([]byte) (A, error), data []byte, options Options) (*File, error) {
	z, err := decode(data)
	if err != nil {
		return nil, err
	}
	names, key := z.Names(), cmp.Or(options.Key, options.DefaultKey)
	if options.Key == "" && len(names) == 1 {
		key = names[0]
	}
	if !slices.Contains(names, key) {
		return nil, fmt.Errorf("no array %q%s: set `key` to one of: %.300s", key, suggest.DidYouMean(key, names), strings.Join(names, ", "))
	}
	a, err := z.Array(key)
	return &File{Kind: Archive, Array: a}, err
}

var binaryExtensions = []string{".npy", ".npz", ".idx", ".safetensors", ".png", ".jpg", ".jpeg"}

// checkMayBeTable keeps a damaged binary file from being reported as a bad table.
func checkMayBeTable(name string, data []byte) error {
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
	start := string(data[:min(len(data), 512)])
	switch {
	case len(data) == 0:
		return errors.New("the file is empty")
	case strings.HasPrefix(start, "version https://git-lfs"):
		return errors.New("the file is only a Git LFS pointer: run `git lfs pull`")
	case slices.Contains(binaryExtensions, extension):
		return fmt.Errorf("the file does not start as a %s file does", extension)
	case strings.Contains(start, "\x00\x00\x00"):
		return errors.New("unknown format: use npy, npz, safetensors, IDX, CSV, PNG or JPEG")
	}
	return nil
}
