// Package onnx reads ONNX models, lowers them to stages, and writes trained weights back.
//
// The proto_ files decode and rewrite the protocol buffers, and leave tensor data in the memory that it was
// decoded from. A lowering then walks the graph, scope by scope, and works out what decides a shape as it goes:
// a constant, a formula of the call's sizes, or a count that a stage computes.
//
// Each op_ file holds one family of operators and its rows of the table. An operator reads
// its inputs and attributes through a node, whose methods end the lowering with an error
// when something is amiss. An attribute that no one has read is refused.
package onnx

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// Model is a mapped ONNX file. Its methods, apart from Close, may be called at once.
type Model struct {
	files    fs.FS // nil for the system's
	path     string
	content  []byte
	file     *storage.Mapped // nil after Parse, like external
	external externalFiles
	proto    *modelProto
	inputs   []valueInfoProto // those that no initializer supplies
}

var _ frontend.Source = (*Model)(nil)

// Open maps and checks the model at path. Its error lists every operator that is not supported.
func Open(path string) (*Model, error) { return OpenIn(nil, path) }

// OpenIn is Open for a model in files, or with nil in the system's. Outputs, if any, name
// the values to give in place of the model's own, and what they do not need is left out.
func OpenIn(files fs.FS, path string, outputs ...string) (*Model, error) {
	file, err := storage.MapIn(files, path)
	if err != nil {
		return nil, err
	}
	m := &Model{path: path, files: files, file: file, external: externalFiles{}}
	if err := storage.Guard(func() error { return m.load(file.Bytes(), outputs...) }, file); err != nil {
		return nil, errors.Join(m.blame(err), m.Close())
	}
	return m, nil
}

// Parse is Open for a model in memory, which must not change afterwards. The name is for errors.
// Such a model has no folder, and so no external data.
func Parse(name string, content []byte) (*Model, error) {
	m := &Model{path: name}
	if err := m.load(content); err != nil {
		return nil, m.blame(err)
	}
	return m, nil
}

func (m *Model) blame(err error) error { return fmt.Errorf("%s: %w", m.path, err) }

func (m *Model) load(content []byte, outputs ...string) (err error) {
	m.content = content
	if bytes.HasPrefix(content, []byte("version https://git-lfs")) {
		return errors.New("it is a Git LFS pointer, not the model: fetch that with `git lfs pull`")
	}
	if m.proto, err = decodeModel(content); err != nil {
		return err
	}
	if err := m.proto.cut(outputs); err != nil {
		return err
	}
	if err := supported(m.proto); err != nil {
		return err
	}
	for _, t := range m.proto.Tensors {
		if err := m.external.attach(t, m.files, m.path); err != nil {
			return t.blame(err)
		}
		if _, err := t.Bytes(); err != nil {
			return t.blame(err)
		}
	}
	if len(m.proto.Graph.Outputs) == 0 {
		return errors.New("the graph has no outputs")
	}
	return m.findInputs()
}

func (m *Model) findInputs() error {
	stored := map[string]bool{}
	for _, t := range m.proto.Graph.Initializers {
		stored[t.Name] = true
	}
	for _, input := range m.proto.Graph.Inputs {
		if stored[input.Name] {
			continue
		}
		if input.Type == typeUndefined {
			return fmt.Errorf("input %q is not a tensor: sequences, maps and optionals cannot be inputs", input.Name)
		}
		if _, err := computedDType(input.Type, ir.F32); err != nil {
			return fmt.Errorf("input %q: %w", input.Name, err)
		}
		m.inputs = append(m.inputs, input)
	}
	return nil
}

// Inputs describes the inputs that no initializer supplies. A Shape is nil if the file gives no rank.
func (m *Model) Inputs() []frontend.Input {
	inputs := make([]frontend.Input, len(m.inputs))
	for i, input := range m.inputs {
		dtype, _ := computedDType(input.Type, ir.F32) // Open has checked it.
		inputs[i] = frontend.Input{Name: input.Name, DType: dtype, Shape: declaredShape(input)}
		for _, dim := range input.Dims {
			inputs[i].Axes = append(inputs[i].Axes, dim.Name)
		}
	}
	return inputs
}

// Files returns the mapped files. Lower, Import and a parameter's Initial read them, and so belong under a [storage.Guard].
func (m *Model) Files() []*storage.Mapped {
	return append(slices.Collect(maps.Values(m.external)), m.file)
}

// Close unmaps the model's files.
func (m *Model) Close() error { return errors.Join(m.file.Close(), m.external.close()) }

// ReadTensor reads a file that holds one TensorProto. The array owns its memory.
func ReadTensor(path string) (array.Array, error) {
	file, err := storage.MapFile(path)
	if err != nil {
		return array.Array{}, err
	}
	defer func() { _ = file.Close() }()
	a, err := readTensor(file.Bytes(), path)
	if err != nil {
		return array.Array{}, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

func readTensor(content []byte, path string) (array.Array, error) {
	t, err := decodeTensor(content)
	if err != nil {
		return array.Array{}, err
	}
	external := externalFiles{}
	defer func() { _ = external.close() }()
	if err := external.attach(t, nil, path); err != nil {
		return array.Array{}, err
	}
	shared, err := t.Array()
	if err != nil {
		return array.Array{}, err
	}
	owned := array.New(shared.DType, slices.Clone(shared.Shape)...)
	copy(owned.Data, shared.Data)
	return owned, nil
}
