package caffe

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/latte/latte/internal/caffe/prototxt"
)

// maxSiblings bounds the files that are read in search of a deploy net.
const maxSiblings = 32

// borrowShapes completes the shapes that data layers leave open from the net's deploy version,
// which Caffe's users keep beside it. It returns a note for each shape that it took.
func (n *net) borrowShapes() (notes []string) {
	var twins []*net
	for _, in := range n.inputs {
		if in.labels || in.settled() || len(n.Shapes[in.name]) > 0 {
			continue
		}
		if twins == nil {
			twins = n.twins()
		}
		if shape, path := agreedShape(in, twins); shape != nil {
			in.shape = shape
			notes = append(notes, fmt.Sprintf("input %q takes its shape %v from %s, which has the same layers; --shape gives another",
				in.name, shape, path))
		}
	}
	return notes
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
func (n *net) twins() []*net {
	dir := filepath.Dir(n.file.Path())
	entries, _ := os.ReadDir(dir)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) != ".prototxt" })
	twins := []*net{}
	if len(entries) > maxSiblings {
		return twins
	}
	own := n.learning()
	for _, entry := range entries {
		file, err := prototxt.ReadFile(filepath.Join(dir, entry.Name()))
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
