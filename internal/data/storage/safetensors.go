package storage

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/message"
)

// maxHeader is the limit on the bytes of a file's JSON header.
const maxHeader = 16 << 20

// formatVersion is stored in the metadata of every file written, under versionKey.
// It numbers the meaning of the names and metadata; a file of a later version is refused.
const (
	formatVersion = 1
	versionKey    = "latte.version"
)

const metadataKey = "__metadata__"

var safetensorsTypes = map[string]Scalar{
	"F16": F16, "BF16": BF16, "F32": F32, "F64": F64,
	"I8": I8, "I16": I16, "I32": I32, "I64": I64,
	"U8": U8, "U16": U16, "U32": U32, "U64": U64, "BOOL": Bool,
}

// safetensorsEntry describes one tensor in the header.
type safetensorsEntry struct {
	DType   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
}

// Safetensors is an open safetensors file.
type Safetensors struct {
	// Metadata holds the file's free-form strings.
	Metadata map[string]string

	entries map[string]safetensorsEntry
	body    []byte
	mapping *Mapped
}

// IsSafetensors reports whether data starts as a safetensors file does: a modest length, then a JSON object.
func IsSafetensors(data []byte) bool {
	return len(data) > 8 && data[8] == '{' && binary.LittleEndian.Uint32(data[4:]) == 0
}

// OpenSafetensors maps a file and checks its header. Errors name the file.
func OpenSafetensors(path string) (f *Safetensors, err error) {
	mapping, err := ReadMapped(path, func(content []byte) (err error) {
		f, err = DecodeSafetensors(content)
		return err
	})
	if err != nil {
		return nil, err
	}
	f.mapping = mapping
	return f, nil
}

// DecodeSafetensors checks the header of a file held in memory, which its arrays will share.
func DecodeSafetensors(data []byte) (*Safetensors, error) {
	if !IsSafetensors(data) {
		return nil, errors.New("not a safetensors file")
	}
	size, data := int(binary.LittleEndian.Uint32(data)), data[8:]
	if size > maxHeader {
		return nil, fmt.Errorf("the header has %d bytes, and the limit is %d", size, maxHeader)
	}
	if size > len(data) {
		return nil, fmt.Errorf("truncated: the header needs %d bytes, but there are %d", size, len(data))
	}
	f := &Safetensors{entries: map[string]safetensorsEntry{}, body: data[size:]}
	if err := f.parseHeader(data[:size]); err != nil {
		return nil, fmt.Errorf("the header is damaged: %w", err)
	}
	if stored, ok := f.Metadata[versionKey]; ok {
		if version, err := strconv.Atoi(stored); err != nil || version > formatVersion {
			return nil, fmt.Errorf("the file has format version %.16s, and this lattec reads up to %d: upgrade it", stored, formatVersion)
		}
	}
	if err := f.checkLayout(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *Safetensors) parseHeader(header []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(header, &fields); err != nil {
		return err
	}
	for name, field := range fields {
		var err error
		if name == metadataKey {
			err = json.Unmarshal(field, &f.Metadata)
		} else {
			var e safetensorsEntry
			err = json.Unmarshal(field, &e)
			f.entries[name] = e
		}
		if err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
	}
	return nil
}

// checkLayout makes sure that the tensors tile the body. Without overlaps,
// converting all of them takes memory in proportion to the file.
func (f *Safetensors) checkLayout() error {
	names := f.Names()
	slices.SortStableFunc(names, func(a, b string) int {
		x, y := f.entries[a].Offsets, f.entries[b].Offsets
		return cmp.Or(cmp.Compare(x[0], y[0]), cmp.Compare(x[1], y[1]))
	})
	end := 0
	for _, name := range names {
		e := f.entries[name]
		if err := e.check(end, len(f.body)); err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		end = e.Offsets[1]
	}
	if end < len(f.body) {
		return fmt.Errorf("%d bytes follow the last tensor", len(f.body)-end)
	}
	return nil
}

func (e safetensorsEntry) check(start, bodySize int) error {
	stored, known := safetensorsTypes[e.DType]
	if !known {
		return fmt.Errorf("dtype %.16q is not supported: save it as F32, F16 or BF16", e.DType)
	}
	size, err := stored.Bytes(e.Shape)
	switch {
	case err != nil:
		return err
	case e.Offsets != [2]int{start, start + size}:
		return fmt.Errorf("its data_offsets are %v, but its shape %v and its place need [%d %d]", e.Offsets, e.Shape, start, start+size)
	case start+size > bodySize:
		return fmt.Errorf("truncated: its data ends at byte %d of %d", start+size, bodySize)
	}
	return nil
}

// Names returns the names of the tensors, sorted.
func (f *Safetensors) Names() []string { return slices.Sorted(maps.Keys(f.entries)) }

// Has reports whether the file holds a tensor of that name.
func (f *Safetensors) Has(name string) bool {
	_, ok := f.entries[name]
	return ok
}

// Array returns a tensor, which is read-only and valid until Close.
// F16 and BF16 become float32, and narrow integers are widened.
func (f *Safetensors) Array(name string) (array.Array, error) { return f.ArrayIn(nil, name) }

// ArrayIn is Array with converted elements kept in store.
func (f *Safetensors) ArrayIn(store *Spill, name string) (array.Array, error) {
	e, ok := f.entries[name]
	if !ok {
		return array.Array{}, fmt.Errorf("no tensor %q%s", name, message.DidYouMean(name, f.Names()))
	}
	a, err := DecodeScalarsIn(store, safetensorsTypes[e.DType], binary.LittleEndian, slices.Clone(e.Shape), f.body[e.Offsets[0]:e.Offsets[1]])
	if err != nil {
		return array.Array{}, fmt.Errorf("tensor %q: %w", name, err)
	}
	return a, nil
}

// Close unmaps the file.
func (f *Safetensors) Close() error {
	f.entries, f.body = nil, nil
	return f.mapping.Close()
}
