package export

import (
	"bytes"
	"hash/fnv"
	"maps"
	"unsafe"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// weightsFile is what C code knows of the weights, so that it need parse nothing.
type weightsFile struct {
	Bytes       int
	Fingerprint uint64
	offsets     map[string]int64
}

func (w *writer) writeWeights() (*weightsFile, error) {
	arrays := map[string]array.Array{}
	maps.Copy(arrays, w.Params)
	for _, b := range w.Builds {
		for _, program := range b.Programs {
			moveConstants(program.Plan, arrays)
		}
	}
	var content bytes.Buffer
	if err := storage.WriteSafetensors(&content, arrays, w.Metadata); err != nil {
		return nil, err
	}
	w.folder.add(serve.WeightsFile, content.Bytes())
	return indexWeights(content.Bytes())
}

// moveConstants turns a plan's constants into parameters, named by their content so that plans share them.
func moveConstants(p *plan.Plan, arrays map[string]array.Array) {
	for i := range p.Buffers {
		if b := &p.Buffers[i]; b.Space == plan.Constant {
			b.Name = "$constant/" + b.DType.String() + "/" + serve.DescribeFile(b.Data).SHA256
			arrays[b.Name] = array.Array{DType: b.DType, Shape: b.Shape, Data: b.Data}
			b.Space, b.Data = plan.Param, nil
		}
	}
}

func indexWeights(content []byte) (*weightsFile, error) {
	file, err := storage.DecodeSafetensors(content)
	if err != nil {
		return nil, err
	}
	hash := fnv.New64a()
	_, _ = hash.Write(content)
	index := &weightsFile{len(content), hash.Sum64(), map[string]int64{}}
	for _, name := range file.Names() {
		a, err := file.Array(name)
		if err != nil {
			return nil, err
		}
		if len(a.Data) > 0 { // It shares the content's memory.
			index.offsets[name] = int64(uintptr(unsafe.Pointer(&a.Data[0])) - uintptr(unsafe.Pointer(&content[0])))
		}
	}
	return index, nil
}
