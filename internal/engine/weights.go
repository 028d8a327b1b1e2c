package engine

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/caffe"
	"github.com/latte/latte/internal/message"
)

// arrayFile is a file of named arrays, which stay valid until Close.
type arrayFile interface {
	Names() []string
	Has(name string) bool
	Array(name string) (array.Array, error)
	// Release lets the file's pages leave memory.
	Release()
	Close() error
}

// openArrayFile reads a file of weights and its metadata. A new format is added here.
func openArrayFile(path string) (arrayFile, map[string]string, error) {
	if strings.EqualFold(filepath.Ext(path), ".caffemodel") {
		file, err := caffe.OpenWeights(path)
		return file, nil, err
	}
	file, err := storage.OpenSafetensors(path)
	if err != nil {
		return nil, nil, err
	}
	return file, file.Metadata, nil
}

// weightStore gives each parameter its values: from a file of weights, or else from the model.
type weightStore struct {
	// Metadata holds the file's free-form strings.
	Metadata map[string]string
	// Partial lets a parameter that the file lacks keep its initial values.
	Partial bool

	path string
	file arrayFile
	seed uint64
	kept map[string]array.Array
}

// openWeights returns a store for the settings' file. With none, every parameter has its initial values.
func openWeights(settings *Settings) (*weightStore, error) {
	s := weightsOf(nil, settings.Seed)
	if s.path, s.Partial = settings.Weights, settings.PartialWeights; s.path == "" {
		return s, nil
	}
	var err error
	if s.file, s.Metadata, err = openArrayFile(s.path); err != nil {
		return nil, err
	}
	return s, nil
}

// weightsOf returns a store of arrays in memory, which it does not copy.
func weightsOf(arrays map[string]array.Array, seed uint64) *weightStore {
	return &weightStore{file: inMemory(arrays), seed: seed, kept: map[string]array.Array{}}
}

type inMemory map[string]array.Array

func (m inMemory) Names() []string                        { return slices.Sorted(maps.Keys(m)) }
func (m inMemory) Has(name string) bool                   { _, has := m[name]; return has }
func (m inMemory) Array(name string) (array.Array, error) { return m[name], nil }
func (inMemory) Release()                                 {}
func (inMemory) Close() error                             { return nil }

// Match compares the file's names with a model's. It returns the needed parameters that will be
// drawn at random, and the names that the model has no use for. A name that starts with $ is the solver's.
func (s *weightStore) Match(params []*frontend.Param, needed func(*frontend.Param) bool) (drawn, unused []string, err error) {
	known := map[string]bool{}
	for _, p := range params {
		known[p.Tensor.Name()] = true
		if needed(p) && !p.Stored && !s.file.Has(p.Tensor.Name()) {
			drawn = append(drawn, p.Tensor.Name())
		}
	}
	if s.path == "" {
		return drawn, nil, nil
	}
	names := s.file.Names()
	unused = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return known[name] || strings.HasPrefix(name, "$") })
	switch {
	case len(drawn) > 0 && !s.Partial:
		hint := message.DidYouMean(drawn[0], unused)
		if hint == "" && len(unused) > 0 {
			hint = ", but has " + message.List(unused)
		}
		err = fmt.Errorf("%s: has no weights for %s%s", s.path, message.List(drawn), hint)
	case len(params) > 0 && len(unused) == len(names):
		err = fmt.Errorf("%s: holds none of the model's parameters, such as %q", s.path, params[0].Tensor.Name())
	}
	return drawn, unused, err
}

// Read returns a parameter's values in its own type. They may map a file, read-only and unaligned.
func (s *weightStore) Read(p *frontend.Param) (a array.Array, err error) {
	t, origin := p.Tensor, s.path
	if !s.file.Has(t.Name()) {
		origin = "the model"
	}
	switch a, err = s.find(p); {
	case err != nil:
		return a, err
	case !slices.Equal(a.Shape, t.Shape()):
		return a, fmt.Errorf("%s: %q has shape %v, but the model needs %v", origin, t.Name(), a.Shape, t.Shape())
	case a.DType.IsFloat() != t.DType().IsFloat():
		return a, fmt.Errorf("%s: %q is %s, but the model needs %s", origin, t.Name(), a.DType, t.DType())
	case a.DType != t.DType() && !aligned(a):
		a.Data = bytes.Clone(a.Data)
	}
	return a.Convert(t.DType()), nil
}

func aligned(a array.Array) bool {
	return uintptr(unsafe.Pointer(unsafe.SliceData(a.Data)))%uintptr(a.DType.Size()) == 0
}

// Keep is Read for values that kernels use in place. They are aligned, and later calls share them.
func (s *weightStore) Keep(p *frontend.Param) (a array.Array, err error) {
	if a, kept := s.kept[p.Tensor.Name()]; kept && slices.Equal(a.Shape, p.Tensor.Shape()) {
		return a, nil
	}
	if a, err = s.Read(p); err != nil {
		return a, err
	}
	if !aligned(a) {
		a.Data = bytes.Clone(a.Data)
	}
	s.kept[p.Tensor.Name()] = a
	return a, nil
}

// Fill copies the values of params into a new block, in their order.
// It calls release after each one, so that the files' pages and the block are never both whole in memory.
func (s *weightStore) Fill(params []*frontend.Param, release func()) (*Flat, error) {
	flat, err := NewFlat("the parameters", frontend.Tensors(params))
	if err != nil {
		return nil, err
	}
	for _, p := range params {
		values, err := s.Read(p)
		if err != nil {
			return nil, errors.Join(err, flat.Free())
		}
		if copy(flat.Arrays[p.Tensor.Name()].Data, values.Data) > 1<<20 {
			release()
		}
	}
	release()
	return flat, nil
}

// InPlace reports whether kernels could read a parameter straight from a file or from the caller's memory.
func (s *weightStore) InPlace(p *frontend.Param) bool {
	if !p.Stored && !s.file.Has(p.Tensor.Name()) {
		return false
	}
	a, err := s.find(p)
	return err == nil && a.DType == p.Tensor.DType() && aligned(a)
}

func (s *weightStore) find(p *frontend.Param) (array.Array, error) {
	if s.file.Has(p.Tensor.Name()) {
		return s.file.Array(p.Tensor.Name())
	}
	return p.Initial(s.seed)
}

// Release lets the file's pages leave memory. Its arrays stay valid.
func (s *weightStore) Release() { s.file.Release() }

// Close unmaps the file.
func (s *weightStore) Close() error {
	s.kept = nil
	return s.file.Close()
}
