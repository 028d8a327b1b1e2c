package caffe

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/ir"
)

// maxEntries limits the layers, blobs, names and axes of a file together.
const maxEntries = 1 << 20

// layerProto is what a file says of one layer.
type layerProto struct {
	name, kind string
	blobs      []blobProto
	transposed bool // an inner product's weight is [inputs, outputs]
}

// blobProto is a BlobProto.
type blobProto struct {
	shape []int
	dtype ir.DType
	data  []byte
}

// generation numbers the fields of a layer in one version of the format.
type generation struct {
	name, kind, blobs, product, older protowire.Number
}

var (
	current = generation{name: 1, kind: 2, blobs: 7, product: 117}
	v1      = generation{name: 4, kind: 5, blobs: 6, product: 17, older: 1}
	v0      = generation{name: 1, kind: 2, blobs: 50}
)

// v1InnerProduct is the number of the only old type whose blobs need their type to be understood.
const v1InnerProduct = 14

type modelDecoder struct{ frontend.WireDecoder }

func newModelDecoder() *modelDecoder {
	return &modelDecoder{frontend.WireDecoder{Format: "a Caffe model", Limit: maxEntries, Entries: "layers, blobs, names and axes"}}
}

// decodeLayers returns the layers of a NetParameter that have blobs.
func decodeLayers(message []byte) (layers []layerProto, err error) {
	d := newModelDecoder()
	for f := range d.Fields(message) {
		var l layerProto
		switch f.Number {
		case 100:
			d.layer(d.Bytes(f), current, &l)
		case 2:
			d.layer(d.Bytes(f), v1, &l)
		}
		if len(l.blobs) > 0 {
			layers = append(layers, l)
		}
	}
	if len(layers) == 0 {
		d.Failf("not a trained Caffe model: it has no layer with weights")
	}
	return layers, d.Err()
}

func (d *modelDecoder) layer(message []byte, g generation, l *layerProto) {
	for f := range d.Fields(message) {
		switch f.Number {
		case g.name:
			l.name = d.Text(f)
		case g.kind:
			if g != v1 {
				l.kind = d.Text(f)
			} else if d.Integer(f) == v1InnerProduct {
				l.kind = "InnerProduct"
			}
		case g.blobs:
			l.blobs = append(l.blobs, d.blob(d.Bytes(f)))
		case g.product:
			for option := range d.Fields(d.Bytes(f)) {
				if option.Number == 6 {
					l.transposed = d.Integer(option) != 0
				}
			}
		case g.older:
			d.layer(d.Bytes(f), v0, l)
		}
	}
}

func (d *modelDecoder) blob(message []byte) blobProto {
	b := blobProto{dtype: ir.F32}
	var doubles []byte
	var old []int // num, channels, height and width
	for f := range d.Fields(message) {
		switch f.Number {
		case 1, 2, 3, 4:
			if old == nil {
				old = make([]int, 4)
			}
			old[f.Number-1] = d.Integer(f)
		case 5:
			b.data = d.AppendFixed(b.data, f)
		case 7:
			for dim := range d.Fields(d.Bytes(f)) {
				if dim.Number == 1 {
					b.shape = d.AppendInts(b.shape, dim)
				}
			}
		case 8:
			doubles = d.AppendFixed(doubles, f)
		}
	}
	if old != nil {
		b.shape = old
	}
	if len(doubles) > 0 {
		b.dtype, b.data = ir.F64, doubles
	}
	return b
}
