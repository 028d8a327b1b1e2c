package format

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/latte/latte/internal/data/storage"
)

// Data may unpack to maxRatio times its size or to allowance bytes, whichever is more.
const (
	maxRatio  = 100
	allowance = 128 << 20
)

// deflateRatio is the most that the deflate algorithm can expand anything.
const deflateRatio = 1032

func unpackLimit(packed int) uint64 { return max(uint64(packed)*maxRatio, allowance) }

// plausible reports whether packed bytes can and may unpack to size.
func plausible(size uint64, packed int) bool {
	return size <= min(unpackLimit(packed), uint64(packed)*deflateRatio)
}

// isGzip reports whether data starts as a gzip file does.
func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte{0x1f, 0x8b, 8}) }

// peekGzip returns the first size bytes of a gzip file's content, or as many as can be read.
func peekGzip(data []byte, size int) []byte {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil
	}
	start, _ := io.ReadAll(io.LimitReader(r, int64(size)))
	return start
}

// gunzip returns the content of a gzip file. The limit holds for the part read
// so far too, so a bomb of any size is refused once it has used the allowance.
func gunzip(store *storage.Spill, data []byte) ([]byte, error) {
	packed := bytes.NewReader(data)
	r, err := gzip.NewReader(packed)
	if err != nil {
		return nil, damagedStream(err)
	}
	// The trailer gives the size, unless the file is cut short, has several members or passes 4 GiB.
	expected := uint64(binary.LittleEndian.Uint32(data[len(data)-4:]))
	if !plausible(expected, len(data)) {
		expected = 0
	}
	return unpack(store.Create(int(expected)), r, func(size uint64) error {
		if used := len(data) - packed.Len(); size > unpackLimit(used) {
			return tooLarge(used)
		}
		return nil
	})
}

// inflate returns all that r unpacks from packed bytes, which must come to exactly size bytes.
func inflate(store *storage.Spill, r io.Reader, size uint64, packed int) ([]byte, error) {
	if size > unpackLimit(packed) {
		return nil, tooLarge(packed)
	}
	wrongSize := damagedStream(errors.New("it does not have the size that it declares"))
	if !plausible(size, packed) {
		return nil, wrongSize
	}
	content, err := unpack(store.Create(int(size)), r, func(soFar uint64) error {
		if soFar > size {
			return wrongSize
		}
		return nil
	})
	if err == nil && uint64(len(content)) != size {
		return nil, wrongSize
	}
	return content, err
}

// unpack reads r to its end, which verifies the checksum, and calls check with the size as it grows.
func unpack(w *storage.SpillWriter, r io.Reader, check func(size uint64) error) ([]byte, error) {
	chunk, size := make([]byte, 1<<15), uint64(0)
	for w.Err() == nil {
		n, err := r.Read(chunk)
		size += uint64(n)
		if err := check(size); err != nil {
			return nil, err
		}
		_, _ = w.Write(chunk[:n])
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, damagedStream(err)
		}
	}
	return w.Finish()
}

func tooLarge(packed int) error {
	return fmt.Errorf("%d compressed bytes unpack to more than the limit of %d: "+
		"if the file is sound, store it uncompressed", packed, unpackLimit(packed))
}

func damagedStream(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return errors.New("truncated: the compressed data ends early")
	}
	return fmt.Errorf("the compressed data is damaged: %w", err)
}
