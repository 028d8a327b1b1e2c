package format

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
)

// npz is a .npz file: a zip file of named arrays.
type npz struct {
	data    []byte
	members map[string]*zip.File
}

// isNPZ reports whether data starts as a zip file does.
func isNPZ(data []byte) bool {
	return bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("PK\x05\x06"))
}

// decodeNPZ reads the directory of a .npz file.
func decodeNPZ(data []byte) (*npz, error) {
	r, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, fmt.Errorf("the npz file is truncated or damaged: %w", err)
	}
	z := &npz{data: data, members: map[string]*zip.File{}}
	for _, member := range r.File {
		if name, ok := strings.CutSuffix(member.Name, ".npy"); ok && !strings.HasPrefix(name, "__MACOSX/") {
			z.members[name] = member
		}
	}
	if len(z.members) == 0 {
		return nil, errors.New("the zip file holds no .npy arrays: export a spreadsheet as CSV, and PyTorch tensors as safetensors")
	}
	return z, nil
}

// Names returns the names of the arrays, sorted.
func (z *npz) Names() []string { return slices.Sorted(maps.Keys(z.members)) }

// ArrayIn returns the array with the given name. It shares the file's memory, or is kept in store.
func (z *npz) ArrayIn(store *storage.Spill, name string) (array.Array, error) {
	member, ok := z.members[name]
	if !ok {
		return array.Array{}, fmt.Errorf("no array %q", name)
	}
	var a array.Array
	content, err := z.content(store, member)
	if err == nil {
		a, err = decodeNPYIn(store, content)
	}
	if err != nil {
		return array.Array{}, fmt.Errorf("array %q: %w", name, err)
	}
	return a, nil
}

func (z *npz) content(store *storage.Spill, member *zip.File) ([]byte, error) {
	offset, err := member.DataOffset()
	if err != nil {
		return nil, err
	}
	if offset < 0 || offset > int64(len(z.data)) || member.CompressedSize64 > uint64(len(z.data))-uint64(offset) {
		return nil, errors.New("truncated: it lies past the end of the file")
	}
	packed := z.data[offset:][:member.CompressedSize64]
	if member.Method == zip.Store {
		if crc32.ChecksumIEEE(packed) != member.CRC32 {
			return nil, errors.New("damaged: its checksum is wrong")
		}
		return packed, nil
	}
	r, err := member.Open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	return inflate(store, r, member.UncompressedSize64, len(packed))
}
