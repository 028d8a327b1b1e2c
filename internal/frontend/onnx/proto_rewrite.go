package onnx

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// filePieces is an encoded message, as the runs of bytes that make it up.
type filePieces [][]byte

// Size returns the bytes of all the pieces.
func (p filePieces) Size() (size int) {
	for _, piece := range p {
		size += len(piece)
	}
	return size
}

type messageKind int

const (
	inModel messageKind = iota + 1
	inFunction
	inGraph
	inNode
	inAttribute
	inTensor
)

// children lists, for each kind of message, the fields that can lead to a tensor.
var children = map[messageKind]map[protowire.Number]messageKind{
	inModel:     {modelGraph: inGraph, modelFunction: inFunction},
	inFunction:  {functionNode: inNode},
	inGraph:     {graphNode: inNode, graphInitializer: inTensor},
	inNode:      {nodeAttribute: inAttribute},
	inAttribute: {attributeTensor: inTensor, attributeGraph: inGraph},
}

// rewriteModel returns the message that a model was decoded from, with the given raw
// data inside some of its tensors. All else is kept byte for byte, and is not copied.
func rewriteModel(message []byte, data map[*tensorProto][]byte) filePieces {
	r := rewriter{decoder: newDecoder(), data: map[*byte][]byte{}}
	for t, raw := range data {
		r.data[&t.message[0]] = raw
	}
	return r.message(message, inModel)
}

type rewriter struct {
	*decoder
	data map[*byte][]byte // by the first byte of the tensor's message
}

func (r *rewriter) message(message []byte, kind messageKind) (pieces filePieces) {
	if kind == inTensor {
		return r.withData(message)
	}
	for f := range r.Fields(message) {
		if child := children[kind][f.Number]; child != 0 && len(f.Payload) > 0 {
			pieces = appendField(pieces, f.Number, r.message(f.Payload, child))
		} else {
			pieces = append(pieces, f.Whole)
		}
	}
	return pieces
}

var dataFields = []protowire.Number{
	tensorFloats, tensorInt32s, tensorInt64s, tensorRaw, tensorDoubles, tensorUint64s, tensorExternal, tensorLocation,
}

func (r *rewriter) withData(tensor []byte) (pieces filePieces) {
	raw, replaced := r.data[&tensor[0]]
	if !replaced {
		return filePieces{tensor}
	}
	for f := range r.Fields(tensor) {
		if !slices.Contains(dataFields, f.Number) {
			pieces = append(pieces, f.Whole)
		}
	}
	return appendField(pieces, tensorRaw, filePieces{raw})
}

func appendField(pieces filePieces, number protowire.Number, payload filePieces) filePieces {
	header := protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.BytesType), uint64(payload.Size()))
	return append(append(pieces, header), payload...)
}
