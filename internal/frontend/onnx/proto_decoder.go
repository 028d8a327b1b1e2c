package onnx

import "github.com/latte/latte/internal/data/storage"

// This file reads and rewrites the protocol buffers that ONNX files are made of.
// Tensor data stays in the memory that it was decoded from.

// Limits on a file, which bound the memory and the stack that decoding takes.
const (
	maxEntries = 1 << 21
	maxNesting = 32 // of graphs within graphs
)

type decoder struct {
	storage.WireDecoder
	depth   int
	tensors []*tensorProto
}

func newDecoder() *decoder {
	return &decoder{WireDecoder: storage.WireDecoder{Format: "ONNX", Limit: maxEntries, Entries: "nodes, attributes, tensors, names and axes"}}
}
