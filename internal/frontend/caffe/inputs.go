package caffe

import (
	"cmp"
	"fmt"
	"slices"
)

// open is a size that the net's file does not give.
const open = -1

// input is an input of net.yaml, which the data layers of both phases may feed.
type input struct {
	name   string
	line   int
	shape  []int // of an item; nil if even its rank is not known
	batch  int   // training's, if it has the input
	labels bool  // it holds integers
	feeds  [2]*feed
}

// feed is where a data layer takes an input from, and how it prepares it.
type feed struct {
	database string
	prepare  mapping
	meanFile string
}

// input defines a top as an input, whose shape starts with the batch.
func (n *net) input(m *textMessage, name string, shape []int, in phases) *input {
	if len(shape) == 0 || len(shape) > maxAxes || slices.ContainsFunc(shape, func(size int) bool { return size < 1 && size != open }) {
		m.Failf("", "input %q has shape %v, but needs a batch axis, at most %d axes, and sizes of at least 1", name, shape, maxAxes)
		return &input{}
	}
	fed := n.fed[name]
	if fed == nil {
		fed = &input{name: name, line: m.Line(), shape: shape[1:], batch: shape[0]}
		n.fed[name], n.names[name], n.inputs = fed, 1, append(n.inputs, fed)
	}
	if in[train] {
		fed.shape, fed.batch = shape[1:], shape[0]
	}
	n.define(name, name, in)
	return fed
}

func (n *net) hasBatch(size int) bool {
	return len(n.inputs) > 0 && n.inputs[0].batch == size
}

// declareInputs reads the inputs that the net itself declares.
func (n *net) declareInputs() {
	names, dims, shapes := n.file.Strings("input"), n.file.Ints("input_dim"), shapesOf(n.file, "input_shape")
	switch {
	case len(dims) == 0 && len(shapes) == len(names):
	case len(dims) == 4*len(names) && len(shapes) == 0:
		shapes = slices.Collect(slices.Chunk(dims, 4))
	default:
		n.file.Failf("input", "each of the %d inputs needs one input_shape or four input_dim, but there are %d and %d",
			len(names), len(shapes), len(dims))
		return
	}
	for i, name := range names {
		n.input(n.file, name, shapes[i], bothPhases)
	}
}

func shapesOf(m *textMessage, field string) (shapes [][]int) {
	for _, shape := range m.Messages(field) {
		shapes = append(shapes, shape.Ints("dim"))
	}
	return shapes
}

// declare makes inputs of the tops, with a shape for each, or one for all, or none.
func (s *source) declare(shapes [][]int) {
	if len(shapes) > 1 && len(shapes) != len(s.tops) {
		s.options.Failf("shape", "there are %d shapes for %d tops", len(shapes), len(s.tops))
		return
	}
	for i, top := range s.tops {
		if len(shapes) == 0 {
			s.net.input(s.textMessage, top, []int{open}, s.in).shape = nil
		} else {
			s.net.input(s.textMessage, top, shapes[i%len(shapes)], s.in)
		}
	}
}

func declared(s *source) { s.declare(shapesOf(s.options, "shape")) }

func dummyData(s *source) {
	s.options.Ignore("data_filler")
	shapes := shapesOf(s.options, "shape")
	if s.options.Has("num") {
		shapes = make([][]int, len(s.tops))
		for _, field := range []string{"num", "channels", "height", "width"} {
			sizes := s.options.Ints(field)
			if len(sizes) == 0 {
				sizes = []int{open}
			}
			for i := range shapes {
				shapes[i] = append(shapes[i], sizes[i%len(sizes)])
			}
		}
	}
	s.declare(shapes)
}

func hdf5Data(s *source) {
	s.options.Ignore("shuffle")
	batch, database := s.count("batch_size", 1), s.options.String("source")
	for _, top := range s.tops {
		in := s.net.input(s.textMessage, top, []int{batch}, s.in)
		in.shape = nil
		s.feeds(in, &feed{database: database})
	}
}

// pictures translates the layers whose tops are a picture and perhaps its label.
func pictures(s *source) {
	s.checkCount("top", len(s.tops), span{1, 2})
	o, transform := s.options, s.Message("transform_param")
	if !s.Has("transform_param") {
		transform = o // Old files have these fields among the layer's own.
	}
	batch, database := s.count("batch_size", 1), o.String("source")
	prepare, channels := s.preparation(transform)
	if s.typeName == "ImageData" || s.typeName == "WindowData" {
		channels = map[bool]int{true: 3, false: 1}[o.Bool("is_color", true)]
	}
	side := transform.Int("crop_size", 0)
	shape := []int{
		batch, cmp.Or(o.Int("channels", 0), channels),
		cmp.Or(side, o.Int("new_height", 0), o.Int("height", 0), open), cmp.Or(side, o.Int("new_width", 0), o.Int("width", 0), open),
	}
	o.IgnoreRest() // It says how Caffe reads its database.
	s.feeds(s.net.input(s.textMessage, s.tops[0], shape, s.in), &feed{database, prepare, transform.String("mean_file")})
	if len(s.tops) > 1 {
		label := s.net.input(s.textMessage, s.tops[1], []int{batch}, s.in)
		label.labels = s.typeName != "MemoryData"
		s.feeds(label, &feed{database: database})
	}
}

// preparation translates Caffe's (x - mean) * scale to x * scale - mean. It also returns the channels, if they show.
func (s *source) preparation(transform *textMessage) (prepare mapping, channels int) {
	scale, mean := transform.Float("scale", 1), transform.Floats("mean_value")
	setUnless(&prepare, "scale", scale, 1)
	for c := range mean {
		mean[c] = rounded(mean[c] * scale)
	}
	if len(mean) > 0 {
		prepare.set("mean", short(mean))
	}
	if file := transform.String("mean_file"); file != "" {
		s.net.note("%s: the mean in %q is not subtracted: give its data a mean", s.where(), file)
	}
	if transform.Bool("mirror", false) || transform.Int("crop_size", 0) > 0 && s.in[train] {
		s.net.note("%s: pictures are not mirrored or cropped at random", s.where())
	}
	colour, grey := transform.Bool("force_color", false), transform.Bool("force_gray", false)
	switch {
	case len(mean) > 1:
		return prepare, len(mean)
	case colour:
		return prepare, 3
	case grey:
		return prepare, 1
	}
	return prepare, open
}

func (s *source) where() string { return fmt.Sprintf("layer %.80q on line %d", s.name, s.Line()) }

func (s *source) feeds(in *input, f *feed) {
	for p, active := range s.in {
		if active {
			in.feeds[p] = f
		}
	}
}
