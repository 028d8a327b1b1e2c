// Package caffe translates Caffe's nets and solvers to net.yaml. Running a prototxt and
// converting it share that one translation, so they cannot disagree.
// It also reads trained weights: see [DecodeWeights].
package caffe

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/internal/frontend/netfile"
)

// Options supplies what a net's file leaves out.
type Options struct {
	// Solver is the path of a solver's file. The net that it names is not read.
	Solver string
	// Shapes gives inputs their shapes, batch axis included, in place of the file's.
	Shapes map[string][]int
	// Train and Test give inputs their data files, in place of the databases of the file's data layers.
	Train, Test map[string]string
}

// Model is a translated net.
type Model struct {
	// Notes say what the translation leaves for the user to do.
	Notes []string
	// Borrowed says which shapes were taken from another file. It is among the notes too.
	Borrowed []string

	path string // of the file that holds the net
	tree *yaml.Node
}

// Read translates the prototxt at path: a net, or a solver with the net that it holds or names.
func Read(path string, o Options) (*Model, error) {
	file, err := readPrototxt(path)
	if err != nil {
		return nil, err
	}
	var solver *textMessage
	switch {
	case isSolver(file) && o.Solver != "":
		return nil, fmt.Errorf("%s: is a solver itself, so it cannot go with the solver %s", path, o.Solver)
	case isSolver(file):
		solver = file
		file, err = netOf(solver)
	case o.Solver != "":
		if solver, err = readPrototxt(o.Solver); err == nil && !isSolver(solver) {
			err = fmt.Errorf("%s: is not a Caffe solver: it has no base_lr", o.Solver)
		} else if err == nil {
			solver.Ignore("net_param", "train_net_param")
		}
	}
	if err != nil {
		return nil, err
	}
	n := newNet(file, solver, o)
	if err := n.readLayers(); err != nil {
		return nil, err
	}
	borrowed := n.borrowShapes()
	model, err := n.model(solver)
	if err == nil {
		model.Borrowed, model.Notes = borrowed, slices.Concat(borrowed, model.Notes)
	}
	return model, err
}

// translateNet translates a NetParameter with its SolverParameter, which may be nil. It reads no other file.
func translateNet(file, solver *textMessage, o Options) (*Model, error) {
	n := newNet(file, solver, o)
	if err := n.readLayers(); err != nil {
		return nil, err
	}
	return n.model(solver)
}

// model puts together a net whose layers have been read.
func (n *net) model(solver *textMessage) (*Model, error) {
	file := n.file
	document := mapping{{"version", netfile.Version}}
	setUnless(&document, "name", file.String("name"), "")
	document = append(document, pair{"inputs", n.inputsSection()}, pair{"layers", n.layersSection()}, pair{"outputs", n.outputsSection()})
	if section := n.solverSection(solver); len(section) > 0 {
		document.set("solver", block(section, file.Line()))
	}
	if section := n.dataSection(); len(section) > 0 {
		document.set("data", block(section, file.Line()))
	}
	file.Ignore("force_backward", "debug_info")
	err := file.Finish()
	if solver != nil {
		err = cmp.Or(err, solver.Finish())
	}
	if err != nil {
		return nil, err
	}
	return &Model{Notes: n.notes, path: file.Path(), tree: block(document, file.Line())}, nil
}

// File returns the model as the reader of net.yaml gives it, with positions in the prototxt.
func (m *Model) File() (*netfile.File, error) { return netfile.FromTree(m.path, m.tree) }

// YAML returns the text of the model's net.yaml, which starts with its notes.
func (m *Model) YAML() ([]byte, error) {
	var text bytes.Buffer
	for _, note := range m.Notes {
		text.WriteString("# " + strings.Join(strings.Fields(note), " ") + "\n")
	}
	dumper, err := yaml.NewDumper(&text, yaml.WithIndent(2), yaml.WithLineWidth(-1), yaml.WithCompactSeqIndent(false))
	if err != nil {
		return nil, err
	}
	err = errors.Join(dumper.Dump(m.tree), dumper.Close())
	return text.Bytes(), err
}
