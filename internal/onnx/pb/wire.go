// Package pb reads and rewrites the protocol buffers that ONNX files are made of.
// Tensor data stays in the memory that it was decoded from.
package pb

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Limits on a file, which bound the memory and the stack that decoding takes.
const (
	MaxEntries = 1 << 22 // nodes, attributes, tensors, names and axes together
	MaxNesting = 32      // of graphs within graphs
)

// decoder keeps its first error, after which every message reads as empty.
type decoder struct {
	err     error
	entries int
	depth   int
	tensors []*Tensor
}

// field is one field of a message.
type field struct {
	number  protowire.Number
	wire    protowire.Type
	scalar  uint64
	payload []byte // without tag and length
	whole   []byte
}

func (d *decoder) failf(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

func (d *decoder) malformed(code int) {
	if errors.Is(protowire.ParseError(code), io.ErrUnexpectedEOF) {
		d.failf("truncated, or not ONNX: a field runs past the end of its message")
	}
	d.failf("damaged, or not ONNX: a field is not a valid protocol buffer field")
}

// count charges one entry against MaxEntries.
func (d *decoder) count() {
	if d.entries++; d.entries > MaxEntries {
		d.failf("more than %d nodes, attributes, tensors, names and axes", MaxEntries)
	}
}

func (d *decoder) fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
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
func nextField(message []byte) (f field, size int) {
	var tag int
	if f.number, f.wire, tag = protowire.ConsumeTag(message); tag < 0 {
		return f, tag
	}
	rest := message[tag:]
	if size = protowire.ConsumeFieldValue(f.number, f.wire, rest); size < 0 {
		return f, size
	}
	f.payload, f.whole = rest[:size], message[:tag+size]
	switch f.wire {
	case protowire.BytesType:
		f.payload, _ = protowire.ConsumeBytes(rest)
	case protowire.VarintType:
		f.scalar, _ = protowire.ConsumeVarint(rest)
	}
	return f, tag + size
}

func (d *decoder) expect(f field, wires ...protowire.Type) bool {
	for _, wire := range wires {
		if f.wire == wire {
			return true
		}
	}
	d.failf("damaged, or not ONNX: field %d has the wrong wire type", f.number)
	return false
}

func (d *decoder) bytes(f field) []byte {
	if d.count(); !d.expect(f, protowire.BytesType) {
		return nil
	}
	return f.payload
}

func (d *decoder) text(f field) string { return string(d.bytes(f)) }

func (d *decoder) integer(f field) int {
	d.expect(f, protowire.VarintType)
	return int(f.scalar)
}

// varints yields the elements of a repeated integer field, packed or not.
func (d *decoder) varints(f field) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		d.expect(f, protowire.VarintType, protowire.BytesType)
		for rest := f.payload; len(rest) > 0 && d.err == nil; {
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

func (d *decoder) appendInts(to []int, f field) []int {
	for v := range d.varints(f) {
		d.count()
		to = append(to, int(v))
	}
	return to
}

func (d *decoder) appendFloats(to []float64, f field) []float64 {
	d.expect(f, protowire.Fixed32Type, protowire.BytesType)
	for rest := f.payload; len(rest) > 0 && d.err == nil; {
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
