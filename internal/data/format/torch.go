package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/nlpodyssey/gopickle/types"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
)

// torchFile is what torch.save writes: a pickle in which each tensor is a strided view of a storage, and the
// storages' bytes. Since PyTorch 1.6 it is a zip file, of NAME/data.pkl and NAME/data/KEY. Before, it was
//
//	pickles of: a magic number, a version, the system's sizes, the object, the storages' keys
//	for each key: the count of elements in 8 bytes, then the elements
type torchFile struct {
	tensors map[string]*torchTensor
	order   binary.ByteOrder
	// storages gives the bytes of each storage, by its key.
	storages map[string]func() ([]byte, error)
	// types holds the element type that the pickle gives for each key.
	types map[string]string
}

// torchStorage is a storage, or in old files the part of one from an element on.
type torchStorage struct {
	key    string
	offset int
}

type torchTensor struct {
	storage        torchStorage
	dtype          string
	shape, strides []int
	// refusal, if not empty, says what kind of tensor this is that cannot be read.
	refusal string
}

// torchTypes has the classes of typed storages, and the dtypes that newer tensors give beside an untyped one.
var torchTypes = map[string]storage.Scalar{
	"HalfStorage": storage.F16, "BFloat16Storage": storage.BF16, "FloatStorage": storage.F32, "DoubleStorage": storage.F64,
	"CharStorage": storage.I8, "ShortStorage": storage.I16, "IntStorage": storage.I32, "LongStorage": storage.I64,
	"ByteStorage": storage.U8, "UntypedStorage": storage.U8, "BoolStorage": storage.Bool,
	"uint16": storage.U16, "uint32": storage.U32, "uint64": storage.U64,
}

const torchMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"

// isOldTorch looks past the pickle's protocol, and its frame if it has one.
func isOldTorch(data []byte) bool {
	return bytes.HasPrefix(data, []byte{0x80}) && bytes.Contains(data[:min(len(data), longestSignature)], []byte(torchMagic))
}

// torchFolder returns the folder of a zip file that torch.save wrote, or "" for any other.
func torchFolder(z *zipFile) string {
	for _, member := range z.File {
		if folder, name, _ := strings.Cut(member.Name, "/"); name == "data.pkl" {
			return folder + "/"
		}
	}
	return ""
}

func newTorchFile() *torchFile {
	return &torchFile{order: binary.LittleEndian, storages: map[string]func() ([]byte, error){}, types: map[string]string{}}
}

func decodeTorch(z *zipFile, folder string) (*torchFile, error) {
	f, pickled := newTorchFile(), []byte(nil)
	for _, member := range z.File {
		var err error
		switch name := strings.TrimPrefix(member.Name, folder); {
		case name == "data.pkl":
			pickled, err = z.content(nil, member)
		case name == "byteorder":
			var order []byte
			if order, err = z.content(nil, member); string(order) == "big" {
				f.order = binary.BigEndian
			}
		case path.Dir(name) == "data":
			f.storages[path.Base(name)] = sync.OnceValues(func() ([]byte, error) { return z.content(nil, member) })
		}
		if err != nil {
			return nil, fmt.Errorf("%.80q: %w", member.Name, err)
		}
	}
	_, err := f.load(pickled)
	return f, err
}

func decodeOldTorch(data []byte) (f *torchFile, err error) {
	for range 3 {
		if _, data, err = unpickle(data, nil, nil); err != nil {
			return nil, err
		}
	}
	f = newTorchFile()
	if data, err = f.load(data); err != nil {
		return nil, err
	}
	list, data, err := unpickle(data, nil, nil)
	keys, ok := list.(*types.List)
	if !ok {
		return nil, errors.Join(err, errors.New("the list of storages is damaged"))
	}
	for _, item := range *keys {
		key, _ := item.(string)
		stored, known := torchTypes[f.types[key]]
		if !known {
			return nil, fmt.Errorf("storage %.80q has type %.80q, which is not read", key, f.types[key])
		}
		if len(data) < 8 || binary.LittleEndian.Uint64(data) > uint64((len(data)-8)/stored.Size()) {
			return nil, fmt.Errorf("truncated: storage %.80q ends early", key)
		}
		content := data[8:][:int(binary.LittleEndian.Uint64(data))*stored.Size()]
		f.storages[key] = func() ([]byte, error) { return content, nil } //nolint:unparam // Those of a zip file can fail.
		data = data[8+len(content):]
	}
	return f, nil
}

// load finds the tensors in the pickle of the saved object, and returns the bytes after it.
func (f *torchFile) load(data []byte) ([]byte, error) {
	first := func(args ...any) (any, error) { return args[0], nil }
	refuse := func(kind string) pyFunction {
		return func(...any) (any, error) { return &torchTensor{refusal: kind}, nil }
	}
	saved, rest, err := unpickle(data, map[string]pyFunction{
		"torch._utils._rebuild_tensor":               f.rebuildTensor,
		"torch._utils._rebuild_tensor_v2":            f.rebuildTensor,
		"torch._utils._rebuild_tensor_v3":            f.rebuildTensor,
		"torch._utils._rebuild_parameter":            first,
		"torch._utils._rebuild_parameter_with_state": first,
		"torch._utils._rebuild_qtensor":              refuse("quantized"),
		"torch._utils._rebuild_sparse_tensor":        refuse("sparse"),
		"torch._tensor._rebuild_from_type_v2": func(args ...any) (any, error) {
			return args[0].(types.Callable).Call(*args[2].(*types.Tuple)...)
		},
	}, f.findStorage)
	if err == nil {
		f.tensors, err = stateDict(saved)
	}
	return rest, err
}

// findStorage takes ("storage", class, key, device, count), and in old files then None or (key, offset, count) of a part.
func (f *torchFile) findStorage(fields []any) any {
	if fields[0] != "storage" {
		return &pyObject{} // The source of a module's class.
	}
	s := torchStorage{key: fields[2].(string)}
	f.types[s.key] = lastName(fields[1])
	if part, ok := fields[len(fields)-1].(*types.Tuple); ok {
		s.offset = part.Get(1).(int)
	}
	return s
}

func lastName(class any) string { return strings.TrimPrefix(path.Ext(class.(*pyObject).name), ".") }

// rebuildTensor takes a storage, an offset, a shape and strides. After those may come a dtype, and flags.
func (f *torchFile) rebuildTensor(args ...any) (any, error) {
	integers := func(tuple any) []int {
		values := []int{}
		for _, v := range *tuple.(*types.Tuple) {
			values = append(values, v.(int))
		}
		return values
	}
	t := &torchTensor{storage: args[0].(torchStorage)}
	if _, err := storage.U8.Bytes(make([]int, max(args[2].(*types.Tuple).Len(), args[3].(*types.Tuple).Len()))); err != nil {
		return nil, err
	}
	t.storage.offset += args[1].(int)
	t.dtype, t.shape, t.strides = f.types[t.storage.key], integers(args[2]), integers(args[3])
	for _, extra := range args[min(6, len(args)):min(8, len(args))] {
		if _, isDType := extra.(*pyObject); isDType {
			t.dtype = lastName(extra)
		} else if flags, ok := extra.(*types.Dict); ok && flags.Len() > 0 {
			t.refusal = "a negated or conjugated view"
		}
	}
	return t, nil
}

// Names returns the names of the tensors, sorted.
func (f *torchFile) Names() []string { return slices.Sorted(maps.Keys(f.tensors)) }

// ArrayIn returns a tensor. It shares the file's memory, or is kept in store.
func (f *torchFile) ArrayIn(store *storage.Spill, name string) (array.Array, error) {
	t, ok := f.tensors[name]
	if !ok {
		return array.Array{}, fmt.Errorf("no tensor %q", name)
	}
	a, err := f.array(store, t)
	if err != nil {
		return array.Array{}, fmt.Errorf("tensor %q: %w", name, err)
	}
	return a, nil
}

func (f *torchFile) array(store *storage.Spill, t *torchTensor) (array.Array, error) {
	stored, known := torchTypes[t.dtype]
	switch {
	case t.refusal != "":
		return array.Array{}, fmt.Errorf("it is %s: save it as a plain tensor", t.refusal)
	case !known:
		return array.Array{}, fmt.Errorf("its type %.80q is not read: save it as float32, float16 or bfloat16", t.dtype)
	case f.storages[t.storage.key] == nil:
		return array.Array{}, fmt.Errorf("the file lacks its storage, %.80q", t.storage.key)
	}
	data, err := f.storages[t.storage.key]()
	if err == nil {
		data, err = rowMajor(store, data, stored, view{t.storage.offset, t.shape, t.strides})
	}
	if err != nil {
		return array.Array{}, err
	}
	return storage.DecodeScalarsIn(store, stored, f.order, slices.Clone(t.shape), data)
}
