// Package netfile reads net.yaml: a net, its solver and its data. The architectures of checkpoints are such files too. Each error
// starts with the file and line, and names the layer.
package netfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/ir"
)

// Version is the newest version of the format. A file that gives none has version 1.
const Version = 1

// The limits on a file.
const (
	maxBytes  = 4 << 20 // of net.yaml, and of its neurons file
	maxLayers = 100_000 // with blocks expanded
	maxValues = 2 << 20 // with aliases and blocks expanded
	maxArgs   = 256     // of one block
	maxDepth  = 64      // of nested values, and of nested blocks
)

// File is the content of a net.yaml.
type File struct {
	Name string
	Net  *ensemble.Net
	// Solver has been validated. It is nil if the file has none.
	Solver *solver.Config
	// Train, Validation and Test map inputs to their data, with paths as they were written.
	Train, Validation, Test map[string]data.Source
	// HoldOut is the fraction of the training data that serves in place of Validation.
	HoldOut float64
	// Checkpoints holds those that layers import, by what the names of their parameters start with. The caller gives those their values.
	Checkpoints map[string]*Checkpoint
}

// document is the top level of a file.
type document struct {
	Version   int       `yaml:"version" option:"min=1"`
	Name      string    `yaml:"name"`
	Neurons   string    `yaml:"neurons"`
	Constants yaml.Node `yaml:"constants"`
	Inputs    yaml.Node `yaml:"inputs" option:"required"`
	Blocks    yaml.Node `yaml:"blocks"`
	Layers    yaml.Node `yaml:"layers" option:"required"`
	Outputs   []output  `yaml:"outputs"`

	Solver *solver.Config `yaml:"solver"`
	Data   dataSection    `yaml:"data"`
}

// input is the long form of an entry of inputs.
type input struct {
	Shape []int    `yaml:"shape" option:"required,min=-1"`
	DType ir.DType `yaml:"dtype"`
}

// output is an entry of outputs. A bare name is that of a layer.
type output struct {
	Name string `yaml:"name" option:"required"`
	From string `yaml:"from"`
}

// Read reads the net.yaml at path.
func Read(path string) (*File, error) { return ReadIn(nil, path) }

// ReadIn is Read where files holds the net.yaml and all that it names. With nil they are the system's.
func ReadIn(files fs.FS, path string) (*File, error) {
	data, err := format.ReadTextIn(files, path, maxBytes)
	if err != nil {
		return nil, err
	}
	return parse(origin{files: files, path: path}, data)
}

// Parse reads a net.yaml from memory, as if it were the file at path.
func Parse(path string, data []byte) (*File, error) { return parse(origin{path: path}, data) }

func parse(o origin, data []byte) (*File, error) {
	path := o.path
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s: the file is larger than the limit of %d bytes", path, maxBytes)
	}
	data, err := format.DecodeText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	root, err := parseTree(data)
	if err != nil {
		return nil, inFile(path, err)
	}
	return fromTree(o, root)
}

// FromTree reads a net.yaml that was translated from the file at path, whose lines its nodes have.
func FromTree(path string, root *yaml.Node) (*File, error) { return fromTree(origin{path: path}, root) }

func fromTree(o origin, root *yaml.Node) (*File, error) {
	r := &reader{origin: o, net: &ensemble.Net{}, blocks: map[string]*block{}, checkpoints: map[string]*Checkpoint{}}
	file, err := r.file(root)
	return file, inFile(o.path, err)
}

// reader builds the net of one file.
type reader struct {
	origin origin
	net    *ensemble.Net
	inputs []string // in the file's order
	blocks map[string]*block
	// connections are made last, when the names made up for layers are final.
	connections []func()
	budget      budget
	checkpoints map[string]*Checkpoint
	importing   bool // the layers in hand are a checkpoint's
}

// inFile starts a lineError with its file and line.
func inFile(path string, err error) error {
	if located, ok := errors.AsType[*lineError](err); ok {
		return fmt.Errorf("%s:%d: %w", path, located.line, located.cause)
	}
	return err
}

func (r *reader) position(n *yaml.Node) string { return fmt.Sprintf("%s:%d", r.origin.path, n.Line) }

func (r *reader) file(root *yaml.Node) (*File, error) {
	// A later version may have keys that this one lacks, so it is looked at first.
	var doc document
	if n := child(root, "version"); n != nil && decode(n, "version", &doc.Version) == nil && doc.Version > Version {
		return nil, errorAt(n, "the file has version %d, but this lattec reads up to version %d", doc.Version, Version)
	}
	root, err := withConstants(root)
	if err != nil {
		return nil, err
	}
	if err := decode(root, "the file", &doc); err != nil {
		return nil, err
	}
	for _, section := range []func(*yaml.Node, *document) error{r.readNeurons, r.readInputs, r.readBlocks, r.readLayers, r.checkData, checkSolver} {
		if err := section(root, &doc); err != nil {
			return nil, err
		}
	}
	file := &File{Name: doc.Name, Net: r.net, Solver: doc.Solver, Train: doc.Data.Train, Test: doc.Data.Test, Checkpoints: r.checkpoints}
	if err := doc.Data.readValidation(file); err != nil {
		return nil, err
	}
	for _, o := range doc.Outputs {
		r.net.At(r.position(child(root, "outputs"))).OutputAs(o.Name, cmp.Or(o.From, o.Name))
	}
	return file, nil
}

func (r *reader) readNeurons(root *yaml.Node, doc *document) error {
	if doc.Neurons == "" {
		return nil
	}
	r.origin.neurons = r.origin.resolve(doc.Neurons)
	var err error
	if r.origin.neuronSource, err = format.ReadTextIn(r.origin.files, r.origin.neurons, maxBytes); err != nil {
		return errorAt(child(root, "neurons"), "neurons: %w", err)
	}
	return nil
}

func (r *reader) readInputs(_ *yaml.Node, doc *document) error {
	if doc.Inputs.Kind != yaml.MappingNode || len(doc.Inputs.Content) == 0 {
		return errorAt(&doc.Inputs, "inputs must map names to shapes, as in {image: [1, 28, 28]}")
	}
	for key, value := range pairs(&doc.Inputs) {
		var in input
		var target any = &in.Shape
		if value.Kind == yaml.MappingNode {
			target = &in
		}
		if err := decode(value, "shape", target); err != nil {
			return within(err, "input %q", key.Value)
		}
		if key.Value == "" {
			return errorAt(key, "an input needs a name")
		}
		r.net.At(r.position(key)).Input(key.Value, in.DType, in.Shape...)
		r.inputs = append(r.inputs, key.Value)
	}
	return nil
}

func checkSolver(root *yaml.Node, doc *document) error {
	if doc.Solver == nil {
		return nil
	}
	// To the solver a 0 means that the key was left out, which is not what its author meant.
	counts := map[string]int{
		"batch": doc.Solver.Batch, "epochs": doc.Solver.Epochs, "steps": doc.Solver.Steps, "accumulate": doc.Solver.Accumulate,
		"validate_every": doc.Solver.ValidateEvery, "patience": doc.Solver.Patience,
	}
	for key := range pairs(child(root, "solver")) {
		if count, ok := counts[key.Value]; ok && count == 0 {
			return errorAt(key, "solver: %s is 0, but must be at least 1", key.Value)
		}
	}
	err := doc.Solver.Validate()
	if err == nil {
		return nil
	}
	path := []string{"solver"}
	if bad, ok := errors.AsType[*solver.KeyError](err); ok {
		path = append(path, strings.Split(bad.Key, ".")...)
	}
	return errorAt(descend(root, path...), "%w", err)
}
