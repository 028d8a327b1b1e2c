// Package pb reads and rewrites the protocol buffers that ONNX files are made of.
// Tensor data stays in the memory that it was decoded from.
package pb

import "github.com/latte/latte/internal/format/wire"

// Limits on a file, which bound the memory and the stack that decoding takes.
const (
	maxEntries = 1 << 21
	maxNesting = 32 // of graphs within graphs
)

type decoder struct {
	wire.Decoder
	depth   int
	tensors []*Tensor
}

func newDecoder() *decoder {
	return &decoder{Decoder: wire.Decoder{Format: "ONNX", Limit: maxEntries, Entries: "nodes, attributes, tensors, names and axes"}}
}
