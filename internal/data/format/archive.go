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

// Arrays is the content of a file of named arrays.
type Arrays interface {
	// Names returns the names of the arrays, sorted.
	Names() []string
	// ArrayIn returns an array, which shares the file's memory or is kept in store.
	ArrayIn(store *storage.Spill, name string) (array.Array, error)
}

func isArchive(data []byte) bool {
	return isZip(data) || isOldTorch(data) || storage.IsSafetensors(data)
}

func isZip(data []byte) bool {
	return bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("PK\x05\x06"))
}

// DecodeArchive reads the directory of a safetensors file, an npz file or a file of torch.save, as its content shows.
func DecodeArchive(data []byte) (Arrays, error) {
	const tarMagicAt = 257
	switch {
	case isZip(data):
		return decodeZip(data)
	case isOldTorch(data):
		return decodeOldTorch(data)
	case storage.IsSafetensors(data):
		return storage.DecodeSafetensors(data)
	case isLFSPointer(data):
		return nil, errLFSPointer
	case bytes.HasPrefix(data[min(len(data), tarMagicAt):], []byte("ustar")):
		return nil, errors.New("it is a tar archive: unpack it or, if the first PyTorch wrote it, have torch.load and torch.save write it anew")
	}
	return nil, errors.New("not a safetensors file, nor an npz file or one that torch.save wrote")
}

// zipFile is a zip file in memory.
type zipFile struct {
	*zip.Reader
	data []byte
}

// npz is a zip file of .npy files.
type npz struct {
	*zipFile
	members map[string]*zip.File
}

func decodeZip(data []byte) (Arrays, error) {
	r, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, fmt.Errorf("the zip file is truncated or damaged: %w", err)
	}
	z := &npz{&zipFile{r, data}, map[string]*zip.File{}}
	if folder := torchFolder(z.zipFile); folder != "" {
		return decodeTorch(z.zipFile, folder)
	}
	for _, member := range r.File {
		if name, ok := strings.CutSuffix(member.Name, ".npy"); ok && !strings.HasPrefix(name, "__MACOSX/") {
			z.members[name] = member
		}
	}
	if len(z.members) == 0 {
		return nil, errors.New("the zip file holds no .npy arrays and no PyTorch tensors: unpack it, or export a spreadsheet as CSV")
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

// content returns a member's bytes. They share the file's memory, or are kept in store.
func (z *zipFile) content(store *storage.Spill, member *zip.File) ([]byte, error) {
	offset, err := member.DataOffset()
	if err != nil {
		return nil, err
	}
	if offset < 0 || offset > int64(len(z.data)) || member.CompressedSize64 > uint64(len(z.data))-uint64(offset) {
		return nil, errors.New("truncated: it lies past the end of the file")
	}
	packed := z.data[offset:][:member.CompressedSize64]
	if member.Method == zip.Store {
		if member.CRC32 != 0 && crc32.ChecksumIEEE(packed) != member.CRC32 { // torch.save can leave it out.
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
