package netfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/message"
)

// importCheckpoint adds an import layer whose file is a checkpoint. It is a use of a block, which has the architecture's layers.
func (r *reader) importCheckpoint(n *yaml.Node, e entry, options *ensemble.Import, outer *scope) error {
	if e.Name == "" {
		return errorAt(n, "it needs a name, with which those of its parameters will start")
	}
	if r.importing {
		return errorAt(n, "a text model that is imported cannot import another")
	}
	model, err := readImported(options.FS, options.File)
	if err != nil {
		return errorAt(n, "%w", err)
	}
	inner := &reader{net: r.net, blocks: map[string]*block{}}
	whole, err := inner.asBlock(model.YAML, n.Line, options.Output)
	if err != nil {
		return errorAt(n, "%s: %w", model.Path(), err)
	}
	if max(len(e.From), 1) != len(whole.Inputs) {
		return errorAt(n, "it takes from: %s, but is given %d", message.List(whole.Inputs), max(len(e.From), 1))
	}
	s := &scope{prefix: outer.prefix + e.Name + "."}
	inherit, err := e.inheritance(s.prefix, func(owner string) string { return outer.lookUp(owner)() })
	if err != nil {
		return err
	}
	s.inherited, r.checkpoints[s.prefix] = append(slices.Clip(outer.inherited), inherit), model
	own := r.blocks
	defer func() { r.blocks, r.importing = own, false }()
	r.blocks, r.importing = inner.blocks, true
	if err := r.round(whole, nil, s, outer.sources(e.From)); err != nil {
		return err
	}
	_, err = r.add(n, outer, e, ensemble.Identity{}, []reference{s.previous})
	return err
}

// readImported describes a checkpoint. One that has been converted is what its net.yaml says, since that may have been edited.
func readImported(files fs.FS, dir string) (c *Checkpoint, err error) {
	if !IsConverted(files, dir) {
		return ReadCheckpoint(files, dir)
	}
	c = &Checkpoint{FS: files, Dir: dir, converted: true}
	c.YAML, err = format.ReadTextIn(files, c.Path(), maxBytes)
	return c, err
}

// asBlock reads the blocks of a net.yaml, and returns its layers, up to any that last names, as one more. All are put on one line.
func (r *reader) asBlock(content []byte, line int, last string) (*block, error) {
	root, err := parseTree(content)
	if err == nil {
		root, err = withConstants(root)
	}
	var doc document
	if err == nil {
		moveTo(root, line)
		err = errors.Join(decode(root, "the file", &doc), r.readBlocks(root, &doc))
	}
	if err != nil {
		return nil, err
	}
	b, places := &block{Layers: doc.Layers}, map[string]int{}
	for key := range pairs(&doc.Inputs) {
		b.Inputs = append(b.Inputs, key.Value)
	}
	for i, layer := range b.Layers.Content {
		if name := child(layer, "name"); name != nil {
			places[name.Value] = i + 1
		}
	}
	if last != "" && places[last] == 0 {
		return nil, fmt.Errorf("it has no layer %q to be the output, but has %q", last, slices.Sorted(maps.Keys(places)))
	}
	b.Layers.Content = b.Layers.Content[:cmp.Or(places[last], len(b.Layers.Content))]
	return b, nil
}

func moveTo(n *yaml.Node, line int) {
	n.Line = line
	for _, part := range n.Content {
		moveTo(part, line)
	}
}
