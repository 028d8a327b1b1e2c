// Package format decodes the files that users bring: arrays, tables, pictures and text.
// [Open] tells the format of a file of data from its content.
package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/message"
)

// Kind is a family of formats that take the same options.
type Kind string

// The kinds of file, worded for messages.
const (
	Plain   Kind = "an array"             // npy, IDX
	Archive Kind = "an archive of arrays" // npz, safetensors, torch.save
	Table   Kind = "a table"              // CSV
	Picture Kind = "a picture"            // PNG, JPEG, BMP, WebP, GIF
)

// Options holds the options of every kind of file. Those of other kinds are ignored.
type Options struct {
	// Key names an array in an archive. Without it, the only array is taken, or else DefaultKey.
	Key, DefaultKey string
	CSV             CSVOptions
	Image           ImageOptions
}

// File is an array read from a file.
type File struct {
	Kind Kind
	// Array is read-only and valid until Close. Its first axis counts rows; a picture is one row.
	Array array.Array
	// Table is set for a file of that kind.
	Table *csvTable

	mapping *storage.Mapped
	store   storage.Spill
}

// Open reads a file, gzipped or not, in the format that its content shows. Elements that need no
// conversion are mapped, and others spill to disk if there are many. Errors name the file.
func Open(path string, options Options) (*File, error) {
	mapping, err := storage.MapFile(path)
	if err != nil {
		return nil, err
	}
	f := &File{mapping: mapping}
	if err := f.Guard(func() error { return f.decode(path, mapping.Bytes(), options) }); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	if !mapping.Holds(f.Array.Data) {
		f.mapping, err = nil, mapping.Close()
	}
	return f, errors.Join(err, f.trim())
}

// Guard calls read, which may read the array. It fails if the file has changed under that: see [storage.Guard].
func (f *File) Guard(read func() error) error { return storage.Guard(read, f.mapping) }

// Close lets go of the file and of what was decoded from it.
func (f *File) Close() error {
	f.Array, f.Table = array.Array{}, nil
	return errors.Join(f.mapping.Close(), f.store.Close())
}

// Mapped reports whether the array is read from a disk as it is used.
func (f *File) Mapped() bool { return f.mapping != nil || f.store.Holds(f.Array.Data) }

// KindOf returns the kind that Open would find, from a file's first bytes.
func KindOf(path string) (kind Kind, err error) {
	mapping, err := storage.ReadMapped(path, func(data []byte) error {
		if isGzip(data) {
			data = peekGzip(data, longestSignature)
		}
		kind = kindOf(data)
		return nil
	})
	return kind, errors.Join(err, mapping.Close())
}

const longestSignature = 32

func kindOf(data []byte) Kind {
	switch {
	case isArchive(data): // Before IDX, as which a header's length may look.
		return Archive
	case isNPY(data), isIDX(data):
		return Plain
	case isImage(data):
		return Picture
	}
	return Table
}

// Decode is Open for a file held in memory, which the array may share.
func Decode(name string, data []byte, options Options) (*File, error) {
	f := &File{}
	if err := f.decode(name, data, options); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, f.trim()
}

// trim frees what only the decoding needed.
func (f *File) trim() error {
	if f.Table != nil {
		return f.store.Retain(f.Table.Memory()...)
	}
	return f.store.Retain(f.Array.Data)
}

func (f *File) decode(name string, data []byte, options Options) (err error) {
	if isGzip(data) {
		if data, err = gunzip(&f.store, data); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	switch f.Kind = kindOf(data); f.Kind {
	case Plain:
		f.Array, err = decodePlain(&f.store, data)
	case Archive:
		f.Array, err = decodeFromArchive(&f.store, data, options)
	case Picture:
		f.Array, err = decodePicture(data, options.Image)
	case Table:
		if err = checkMayBeTable(name, data); err == nil {
			return f.decodeTable(name, data, options.CSV)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (f *File) decodeTable(name string, data []byte, options CSVOptions) (err error) {
	if f.Table, err = decodeCSV(&f.store, name, data, options); err == nil {
		f.Array = f.Table.Values
	}
	return err
}

func decodePlain(store *storage.Spill, data []byte) (array.Array, error) {
	if isNPY(data) {
		return decodeNPYIn(store, data)
	}
	return decodeIDX(store, data)
}

func decodePicture(data []byte, o ImageOptions) (array.Array, error) {
	picture, err := DecodeImage(data)
	if err != nil {
		return array.Array{}, err
	}
	a, err := picture.Array(o)
	a.Shape = slices.Insert(a.Shape, 0, 1)
	return a, err
}

func decodeFromArchive(store *storage.Spill, data []byte, options Options) (array.Array, error) {
	z, err := DecodeArchive(data)
	if err != nil {
		return array.Array{}, err
	}
	names, key := z.Names(), cmp.Or(options.Key, options.DefaultKey)
	if options.Key == "" && len(names) == 1 {
		key = names[0]
	}
	if !slices.Contains(names, key) {
		return array.Array{}, fmt.Errorf("no array %q%s: set `key` to one of: %.300s", key, message.DidYouMean(key, names), strings.Join(names, ", "))
	}
	return z.ArrayIn(store, key)
}

var binaryExtensions = []string{".npy", ".npz", ".idx", ".safetensors", ".pth", ".pt"}

var otherPictures = []string{".avif", ".heic", ".tif", ".tiff"}

func extensionOf(name string) string { return strings.ToLower(filepath.Ext(name)) }

var errLFSPointer = errors.New("the file is only a Git LFS pointer: run `git lfs pull`")

func isLFSPointer(data []byte) bool { return bytes.HasPrefix(data, []byte("version https://git-lfs")) }

// checkMayBeTable keeps a damaged binary file from being reported as a bad table.
func checkMayBeTable(name string, data []byte) error {
	extension := extensionOf(strings.TrimSuffix(strings.ToLower(name), ".gz"))
	start := string(data[:min(len(data), 512)])
	switch {
	case len(data) == 0:
		return errors.New("the file is empty")
	case isLFSPointer(data):
		return errLFSPointer
	case slices.Contains(binaryExtensions, extension), slices.Contains(pictureExtensions, extension):
		return fmt.Errorf("the file does not start as a %s file does", extension)
	case slices.Contains(otherPictures, extension):
		return fmt.Errorf("%s pictures are not read: convert it to PNG or JPEG", extension)
	case strings.Contains(start, "\x00\x00\x00"):
		return errors.New("unknown format: use npy, npz, safetensors, IDX, CSV, " + pictureFormats)
	}
	return nil
}
