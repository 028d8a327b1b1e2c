package storage

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/latte/latte/internal/data/array"
)

// WriteSafetensorsFile is WriteSafetensors to a file that is replaced atomically.
func WriteSafetensorsFile(path string, tensors map[string]array.Array, metadata map[string]string) error {
	return Replace(path, 0o666, func(w io.Writer) error { return WriteSafetensors(w, tensors, metadata) })
}

// WriteSafetensors stores tensors, straight from their memory, with metadata and the format's version.
// Equal arguments give equal bytes.
func WriteSafetensors(w io.Writer, tensors map[string]array.Array, metadata map[string]string) error {
	// The format allows no padding, so the widest elements go first to keep each tensor aligned.
	names := slices.SortedFunc(maps.Keys(tensors), func(a, b string) int {
		return cmp.Or(cmp.Compare(tensors[b].DType.Size(), tensors[a].DType.Size()), cmp.Compare(a, b))
	})
	header, err := encodeHeader(names, tensors, metadata)
	if err != nil {
		return err
	}
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)); err != nil {
		return err
	}
	for _, name := range names {
		if _, err := w.Write(tensors[name].Data); err != nil {
			return err
		}
	}
	return nil
}

func encodeHeader(names []string, tensors map[string]array.Array, metadata map[string]string) ([]byte, error) {
	stamped := map[string]string{"format": "pt"} // Says that layouts are PyTorch's.
	maps.Copy(stamped, metadata)
	stamped[versionKey] = strconv.Itoa(formatVersion)
	fields, end := map[string]any{metadataKey: stamped}, 0
	for _, name := range names {
		if name == metadataKey || !utf8.ValidString(name) {
			return nil, fmt.Errorf("a tensor cannot be named %q", name)
		}
		a := tensors[name]
		if err := CheckSize(a.Shape, a.Len()*a.DType.Size(), len(a.Data)); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		fields[name] = safetensorsEntry{typeName(ScalarOf(a.DType)), append([]int{}, a.Shape...), [2]int{end, end + len(a.Data)}}
		end += len(a.Data)
	}
	header, err := json.Marshal(fields)
	for len(header)%8 != 0 {
		header = append(header, ' ')
	}
	if len(header) > maxHeader {
		return nil, fmt.Errorf("the header needs %d bytes, and the limit is %d", len(header), maxHeader)
	}
	return header, err
}

func typeName(t Scalar) string {
	for name, stored := range safetensorsTypes {
		if stored == t {
			return name
		}
	}
	return ""
}
