package engine

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"unsafe"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/internal/serve"
)

// weightStore gives each parameter its values: from files of weights, or else from the model.
type weightStore struct {
	// Metadata holds the files' free-form strings.
	Metadata map[string]string

	files    fs.FS                  // nil for the system's
	holders  map[string]*weightFile // by the name of an array
	mappings []*storage.Mapped
	// lent says that the arrays are the caller's, and no file's, so kernels may read them in place.
	lent   bool
	seed   uint64
	copies serve.Weights
}

// openWeights returns a store for the settings' files. With none, every parameter has its initial values.
func openWeights(settings *Settings) (*weightStore, error) {
	s := &weightStore{Metadata: map[string]string{}, holders: map[string]*weightFile{}, files: settings.WeightsFS, seed: settings.Seed}
	for _, path := range settings.Weights {
		holders, err := s.open(path)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		again := slices.DeleteFunc(slices.Sorted(maps.Keys(holders)), func(name string) bool { return s.holders[name] == nil })
		if len(again) > 0 {
			settings.Warnf("%s: replaces the values that an earlier file has for %s", path, message.List(again))
		}
		maps.Copy(s.holders, holders)
	}
	return s, nil
}

// weightsOf returns a store of arrays in memory, which it does not copy.
func weightsOf(arrays map[string]array.Array, seed uint64) *weightStore {
	file := &weightFile{path: "the weights", Arrays: inMemory(arrays)}
	return &weightStore{holders: file.byName(), lent: true, seed: seed}
}

// wrappers are what PyTorch puts before the names of a model that was saved under DataParallel or torch.compile.
var wrappers = []string{"", "module.", "_orig_mod.", "module._orig_mod.", "_orig_mod.module."}

// storedName returns the name under which a file has a parameter, and whether one does.
func (s *weightStore) storedName(p *frontend.Param) (string, bool) {
	for _, wrapper := range wrappers {
		if name := wrapper + p.Tensor.Name(); s.holders[name] != nil {
			return name, true
		}
	}
	return "", false
}

// Match compares the files' names with a model's. Of the needed parameters that no file has, drawn will be random, and kept
// have the values in the model's own file. The model has no use for unused. A name that starts with $ is the solver's.
func (s *weightStore) Match(params []*frontend.Param, needed func(*frontend.Param) bool) (drawn, kept, unused []string) {
	used := map[string]bool{}
	for _, p := range params {
		switch name, given := s.storedName(p); {
		case given:
			used[name] = true
		case needed(p) && p.Stored:
			kept = append(kept, p.Tensor.Name())
		case needed(p):
			drawn = append(drawn, p.Tensor.Name())
		}
	}
	unused = slices.DeleteFunc(slices.Sorted(maps.Keys(s.holders)), func(name string) bool { return used[name] || strings.HasPrefix(name, "$") })
	return drawn, kept, unused
}

// Read returns a parameter's values in its own type. They may map a file, read-only
// and unaligned, so both the call and their use belong under [Job.readWeights].
func (s *weightStore) Read(p *frontend.Param) (a array.Array, err error) {
	t, origin := p.Tensor, "the model"
	if name, given := s.storedName(p); given {
		origin = s.holders[name].path
		if a, err = s.holders[name].ArrayIn(nil, name); err != nil {
			return a, fmt.Errorf("%s: %w", origin, err)
		}
	} else if a, err = p.Initial(s.seed); err != nil {
		return a, err
	}
	switch {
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

// Close unmaps the files, and frees the copies that kernels read.
func (s *weightStore) Close() error {
	err := s.copies.Free()
	for _, mapping := range s.mappings {
		err = errors.Join(err, mapping.Close())
	}
	return err
}
