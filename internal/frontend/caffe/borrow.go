package caffe

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// maxSiblings bounds the files that are read in search of a deploy net.
const maxSiblings = 32

// borrowShapes completes the shapes that data layers leave open from files that Caffe's users keep
// beside a net: its mean picture, or else its deploy version. It returns a note for each shape that it took.
func (n *net) borrowShapes() (notes []string) {
	twins := sync.OnceValue(n.twins)
	for _, in := range n.inputs {
		if in.labels || in.settled() || len(n.Shapes[in.name]) > 0 {
			continue
		}
		shape, path := n.meanShape(in)
		if shape == nil {
			shape, path = agreedShape(in, twins())
		}
		if shape != nil {
			in.shape = shape
			notes = append(notes, fmt.Sprintf("input %q takes its shape %v from %s; --shape gives another", in.name, shape, path))
		}
	}
	return notes
}

// meanShape returns the input's shape with its open sizes taken from its mean file, which Caffe requires
// to have the shape of the database's pictures. It returns nil if no such file can be read.
func (n *net) meanShape(in *input) (shape []int, path string) {
	f := cmp.Or(in.feeds[train], in.feeds[test], &feed{})
	path, found := locate(f.meanFile, filepath.Dir(n.file.Path()))
	if !found {
		return nil, ""
	}
	shape, err := meanShape(path)
	if err != nil || len(shape) != len(in.shape) {
		return nil, ""
	}
	for d, size := range in.shape {
		if size != open {
			shape[d] = size
		}
	}
	return shape, path
}

func (in *input) settled() bool { return in.shape != nil && !slices.Contains(in.shape, open) }

// admits reports whether a whole shape agrees with all that is known of the input's.
func (in *input) admits(shape []int) bool {
	return in.shape == nil || slices.EqualFunc(in.shape, shape, func(own, other int) bool { return own == open || own == other })
}

// agreedShape returns the shape that the nets give an input, and a file that has it. It returns nil if they differ.
func agreedShape(in *input, nets []*net) (shape []int, path string) {
	for _, n := range nets {
		switch other := n.fed[in.name]; {
		case other == nil || !other.settled() || !in.admits(other.shape):
		case shape == nil:
			shape, path = other.shape, n.file.Path()
		case !slices.Equal(shape, other.shape):
			return nil, ""
		}
	}
	return shape, path
}

// twins returns the nets in this one's folder that are part of it. A file that cannot be read is none of them.
func (n *net) twins() (twins []*net) {
	dir := filepath.Dir(n.file.Path())
	entries, _ := os.ReadDir(dir)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) != ".prototxt" })
	if len(entries) > maxSiblings {
		return nil
	}
	own := n.learning()
	for _, entry := range entries {
		file, err := readPrototxt(filepath.Join(dir, entry.Name()))
		if err != nil || isSolver(file) {
			continue
		}
		if other := newNet(file, nil, Options{}); other.readLayers() == nil && isPart(other.learning(), own) {
			twins = append(twins, other)
		}
	}
	return twins
}

// learning gives the type and options of each layer that has weights, by its name.
func (n *net) learning() map[string]string {
	layers := map[string]string{}
	for _, l := range n.layers {
		if len(l.params) > 0 {
			layers[l.name] = fmt.Sprint(l.kind, l.mapping)
		}
	}
	return layers
}

// isPart allows the whole more layers, since a training net may have classifiers that only help it learn.
func isPart(part, whole map[string]string) bool {
	for name, layer := range part {
		if whole[name] != layer {
			return false
		}
	}
	return len(part) > 0
}
