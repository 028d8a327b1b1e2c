package pb

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Pieces is an encoded message, as the runs of bytes that make it up.
type Pieces [][]byte

// Size returns the bytes of all the pieces.
func (p Pieces) Size() (size int) {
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

// Rewrite returns the message that a model was decoded from, with the given raw
// data inside some of its tensors. All else is kept byte for byte, and is not copied.
func Rewrite(message []byte, data map[*Tensor][]byte) Pieces {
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

func (r *rewriter) message(message []byte, kind messageKind) (pieces Pieces) {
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

func (r *rewriter) withData(tensor []byte) (pieces Pieces) {
	raw, replaced := r.data[&tensor[0]]
	if !replaced {
		return Pieces{tensor}
	}
	for f := range r.Fields(tensor) {
		if !slices.Contains(dataFields, f.Number) {
			pieces = append(pieces, f.Whole)
		}
	}
	return appendField(pieces, tensorRaw, Pieces{raw})
}

func appendField(pieces Pieces, number protowire.Number, payload Pieces) Pieces {
	header := protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.BytesType), uint64(payload.Size()))
	return append(append(pieces, header), payload...)
}
