// Package inflate unpacks compressed data within limits that refuse a bomb before it is unpacked.
package inflate

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/ir"
)

// Data may unpack to MaxRatio times its size or to Allowance bytes, whichever is more,
// and never to more than MaxSize.
const (
	MaxRatio  = 100
	Allowance = 128 << 20
	MaxSize   = 1<<32 - 1
)

// deflateRatio is the most that the deflate algorithm can expand anything.
const deflateRatio = 1032

// IsGzip reports whether data starts as a gzip file does.
func IsGzip(data []byte) bool { return bytes.HasPrefix(data, []byte{0x1f, 0x8b, 8}) }

// Gzip returns the content of a gzip file.
func Gzip(data []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, damaged(err)
	}
	// The trailer gives the size, unless the file is cut short or has several members.
	// Then the content is measured first, which takes no memory.
	size := uint64(binary.LittleEndian.Uint32(data[len(data)-4:]))
	if content, err := Read(r, size, len(data)); err == nil {
		return content, nil
	}
	if err := r.Reset(bytes.NewReader(data)); err != nil {
		return nil, damaged(err)
	}
	measured, err := io.Copy(io.Discard, io.LimitReader(r, int64(limit(len(data)))+1))
	if err != nil {
		return nil, damaged(err)
	}
	if err := r.Reset(bytes.NewReader(data)); err != nil {
		return nil, damaged(err)
	}
	return Read(r, uint64(measured), len(data))
}

// Read returns all that r unpacks from packed bytes, which must come to exactly size bytes.
// The result is aligned for any element type.
func Read(r io.Reader, size uint64, packed int) ([]byte, error) {
	if most := limit(packed); size > most {
		return nil, fmt.Errorf("%d compressed bytes unpack to more than the limit of %d: "+
			"if the file is sound, store it uncompressed", packed, most)
	}
	content := array.New(ir.U8, int(size)).Data
	if _, err := io.ReadFull(r, content); err != nil {
		return nil, damaged(err)
	}
	// Reading on to the end also verifies the checksum.
	if n, err := io.CopyN(io.Discard, r, 1); n > 0 {
		return nil, damaged(errors.New("it is longer than it declares"))
	} else if !errors.Is(err, io.EOF) {
		return nil, damaged(err)
	}
	return content, nil
}

func limit(packed int) uint64 {
	n := uint64(packed)
	return min(max(n*MaxRatio, Allowance), n*deflateRatio, MaxSize)
}

func damaged(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return errors.New("truncated: the compressed data ends early")
	}
	return fmt.Errorf("the compressed data is damaged: %w", err)
}
