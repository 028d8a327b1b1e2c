package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/serve"
)

// readers holds the reader of each kind of model, by the file's extension. A new front end is added here.
var readers = map[string]func(path string, o OpenOptions) (*Net, error){
	".yaml": readYAML,
	".yml":  readYAML,
	".onnx": readONNX,

	".prototxt": readCaffe,
}

// OpenOptions say how to read a model.
type OpenOptions struct {
	// FS holds the model and the files that it names. It is nil for the system's.
	FS fs.FS
	// Shapes are the caller's for its inputs, which some formats let replace their own.
	Shapes map[string][]int
	// Outputs, if any, are all that will be asked of the model, so a reader may leave out what they do not need.
	Outputs []string
}

// Open reads the model at path.
func Open(path string, o OpenOptions) (*Net, error) {
	if serve.IsBundle(o.FS, path) {
		return readBundle(path, o)
	}
	if netfile.IsCheckpoint(o.FS, path) {
		net, _, err := readCheckpoint(o.FS, path)
		return net, err
	}
	extension := filepath.Ext(path)
	read := readers[strings.ToLower(extension)]
	if read == nil {
		known := strings.Join(slices.Sorted(maps.Keys(readers)), ", ")
		return nil, fmt.Errorf("%s: is not named like a model, which ends in one of %s, and is not a bundle's folder or one with a config.json", path, known)
	}
	net, err := read(path, o)
	if err != nil {
		return nil, err
	}
	if net.Path = path; net.Name == "" {
		net.Name = strings.TrimSuffix(filepath.Base(path), extension)
	}
	return net, nil
}

func readYAML(path string, o OpenOptions) (*Net, error) {
	file, err := netfile.ReadIn(o.FS, path)
	if err != nil {
		return nil, err
	}
	return fromFile(file)
}

func fromFile(file *netfile.File) (*Net, error) {
	net, err := FromEnsemble(file.Net)
	if err != nil {
		return nil, err
	}
	net.Name, net.Train, net.Test = file.Name, file.Train, file.Test
	net.Validation, net.HoldOut = file.Validation, file.HoldOut
	if file.Solver != nil {
		net.Solver = *file.Solver
	}
	for prefix, model := range file.Checkpoints {
		if err := net.addCheckpoint(prefix, model); err != nil {
			return nil, errors.Join(err, net.Close())
		}
	}
	return net, nil
}

// FromEnsemble checks a net that was built in Go.
func FromEnsemble(net *ensemble.Net) (*Net, error) {
	source, err := ensemble.Source(net)
	return &Net{Source: source}, err
}

// ONNXModels returns the ONNX files that the net's weights are mapped from.
func (n *Net) ONNXModels() []*onnx.Model { return onnxModels(n.Source) }

func onnxModels(source frontend.Source) []*onnx.Model {
	switch source := source.(type) {
	case *pretrained:
		return onnxModels(source.Source)
	case *onnx.Model:
		return []*onnx.Model{source}
	case interface{ Imports() []*onnx.Model }:
		return source.Imports()
	}
	return nil
}

// files returns the mapped files of the net's source.
func (n *Net) files() (files []*storage.Mapped) {
	for _, model := range n.ONNXModels() {
		files = append(files, model.Files()...)
	}
	for s, is := n.Source.(*pretrained); is; s, is = s.Source.(*pretrained) {
		files = append(files, s.store.mappings...)
	}
	return files
}

func readONNX(path string, o OpenOptions) (*Net, error) {
	model, err := onnx.OpenIn(o.FS, path, o.Outputs...)
	return &Net{Source: model}, err
}
