package frontend

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// WireDecoder walks the fields of binary protocol buffers, without copying them.
// It keeps its first error, after which every message reads as empty.
type WireDecoder struct {
	// Format names what the file should be, for errors.
	Format string
	// Limit bounds the strings, messages and listed numbers that are read, and so the memory
	// that they take. Entries says what those are in this format.
	Limit   int
	Entries string

	err     error
	entries int
}

// WireField is one field of a message.
type WireField struct {
	Number  protowire.Number
	Payload []byte // without tag and length
	Whole   []byte

	wire   protowire.Type
	scalar uint64
}

// Err returns the first error.
func (d *WireDecoder) Err() error { return d.err }

// Failf records an error, unless there is one already.
func (d *WireDecoder) Failf(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

func (d *WireDecoder) malformed(code int) {
	if errors.Is(protowire.ParseError(code), io.ErrUnexpectedEOF) {
		d.Failf("truncated, or not %s: a field runs past the end of its message", d.Format)
	}
	d.Failf("damaged, or not %s: a field is not a valid protocol buffer field", d.Format)
}

// count charges one entry against the limit.
func (d *WireDecoder) count() {
	if d.entries++; d.entries > d.Limit {
		d.Failf("more than %d %s", d.Limit, d.Entries)
	}
}

// Fields yields the fields of a message in the order that they are stored in.
func (d *WireDecoder) Fields(message []byte) iter.Seq[WireField] {
	return func(yield func(WireField) bool) {
		for len(message) > 0 && d.err == nil {
			f, size := nextField(message)
			if size < 0 {
				d.malformed(size)
				return
			}
			if !yield(f) {
				return
			}
			message = message[size:]
		}
	}
}

// nextField returns the first field and its size, or a negative error code.
func nextField(message []byte) (f WireField, size int) {
	var tag int
	if f.Number, f.wire, tag = protowire.ConsumeTag(message); tag < 0 {
		return f, tag
	}
	rest := message[tag:]
	if size = protowire.ConsumeFieldValue(f.Number, f.wire, rest); size < 0 {
		return f, size
	}
	f.Payload, f.Whole = rest[:size], message[:tag+size]
	switch f.wire {
	case protowire.BytesType:
		f.Payload, _ = protowire.ConsumeBytes(rest)
	case protowire.VarintType:
		f.scalar, _ = protowire.ConsumeVarint(rest)
	}
	return f, tag + size
}

func (d *WireDecoder) expect(f WireField, wires ...protowire.Type) bool {
	ok := slices.Contains(wires, f.wire)
	if !ok {
		d.Failf("damaged, or not %s: field %d has the wrong wire type", d.Format, f.Number)
	}
	return ok
}

// Bytes returns a field that holds bytes or a message.
func (d *WireDecoder) Bytes(f WireField) []byte {
	if d.count(); !d.expect(f, protowire.BytesType) {
		return nil
	}
	return f.Payload
}

// Text returns a field that holds a string.
func (d *WireDecoder) Text(f WireField) string { return string(d.Bytes(f)) }

// Integer returns a field that holds an integer, an enum or a bool.
func (d *WireDecoder) Integer(f WireField) int {
	d.expect(f, protowire.VarintType)
	return int(f.scalar)
}

// Varints yields the elements of a repeated integer field, packed or not.
func (d *WireDecoder) Varints(f WireField) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		d.expect(f, protowire.VarintType, protowire.BytesType)
		for rest := f.Payload; len(rest) > 0 && d.err == nil; {
			v, size := protowire.ConsumeVarint(rest)
			if size < 0 {
				d.malformed(size)
			} else if !yield(v) {
				return
			}
			rest = rest[max(size, 0):]
		}
	}
}

// AppendInts appends the elements of a repeated integer field.
func (d *WireDecoder) AppendInts(to []int, f WireField) []int {
	for v := range d.Varints(f) {
		d.count()
		to = append(to, int(v))
	}
	return to
}

// AppendFloats appends the elements of a repeated float field.
func (d *WireDecoder) AppendFloats(to []float64, f WireField) []float64 {
	d.expect(f, protowire.Fixed32Type, protowire.BytesType)
	for rest := f.Payload; len(rest) > 0 && d.err == nil; {
		bits, size := protowire.ConsumeFixed32(rest)
		if size < 0 {
			d.malformed(size)
			break
		}
		d.count()
		to, rest = append(to, float64(math.Float32frombits(bits))), rest[size:]
	}
	return to
}

// AppendFixed appends the little-endian bytes of a repeated float or double field.
// A field that holds them all in one piece is not copied.
func (d *WireDecoder) AppendFixed(to []byte, f WireField) []byte {
	d.expect(f, protowire.BytesType, protowire.Fixed32Type, protowire.Fixed64Type)
	if to == nil {
		return slices.Clip(f.Payload)
	}
	return append(to, f.Payload...)
}
