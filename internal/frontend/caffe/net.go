package caffe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/latte/latte/internal/message"
)

// net is the state of one translation. Caffe's training and test nets become one, in which
// each of Caffe's blobs, whose name a later layer may take over, is a value that never changes.
type net struct {
	Options
	file   *textMessage
	states [2]state

	inputs []*input
	layers []*layer
	notes  []string

	names  map[string]int        // that inputs and layers have, with how often each was asked for
	blobs  [2]map[string]*blob   // what each name means at present, in each phase
	tops   []*blob               // in the order that they were made
	fed    map[string]*input     // by name
	shared map[string]*parameter // the owner of each name that param gives
}

// blob is one of Caffe's tops.
type blob struct {
	name   string
	value  string // the input or layer of net.yaml that it is
	in     phases
	read   bool // in the test phase, other than by a loss or a metric
	scored bool // it is the prediction of a loss or a metric
	score  bool // it is the value of one
}

// layer is a layer of net.yaml.
type layer struct {
	name, kind string
	line       int
	from       []string
	mapping    // its own options
	params     []*parameter
	frozen     bool // it runs as in inference
}

func newNet(file, solver *textMessage, o Options) *net {
	return &net{
		Options: o, file: file, states: statesOf(file, solver),
		names: map[string]int{}, blobs: [2]map[string]*blob{{}, {}}, fed: map[string]*input{}, shared: map[string]*parameter{},
	}
}

func (n *net) note(format string, args ...any) {
	n.notes = append(n.notes, fmt.Sprintf(format, args...))
}

func (n *net) readLayers() error {
	var sources []*source
	for _, field := range []string{"layer", "layers"} {
		for _, m := range n.file.Messages(field) {
			sources = append(sources, n.source(m, field == "layers"))
		}
	}
	if n.file.Has("layer") && n.file.Has("layers") {
		n.file.Failf("layers", "the net mixes layer with the old layers syntax: keep one")
	}
	sources = joinTwins(sources)
	if err := cmp.Or(n.file.Err(), checkTypes(n.file.Path(), sources)); err != nil {
		return err
	}
	n.declareInputs()
	n.reserveNames(sources)
	for _, s := range sources {
		if s.translate(); s.Err() != nil {
			return s.Err()
		}
	}
	if len(n.layers) == 0 {
		_ = n.file.Finish() // A misspelt field is the likelier cause.
		n.file.Failf("", "the net has no layer that computes anything")
	}
	return n.file.Err()
}

// reserveNames lets those choose first whose names matter outside: inputs, and layers that may have weights.
func (n *net) reserveNames(sources []*source) {
	for _, s := range sources {
		if s.kind.isInput {
			for _, top := range s.tops {
				n.names[top] = 1
			}
		}
	}
	for _, s := range sources {
		if slices.Contains(weighted, s.typeName) {
			s.reserved = n.claim(s.title())
		}
	}
}

// claim returns name, or one like it that is free.
func (n *net) claim(name string) string {
	free := name
	for n.names[free] > 0 {
		n.names[name]++
		free = fmt.Sprintf("%s_%d", name, n.names[name])
	}
	n.names[free] = 1
	return free
}

// define makes a name stand for a value from now on.
func (n *net) define(name, value string, in phases) *blob {
	b := &blob{name: name, value: value, in: in}
	for p, active := range in {
		if active {
			n.blobs[p][name] = b
		}
	}
	n.tops = append(n.tops, b)
	return b
}

// bottom finds a blob for a layer. One that only the other phase has will do, since a file's test net may need stages that were not given.
func (n *net) bottom(s *source, name string) *blob {
	trained, tested := n.blobs[train][name], n.blobs[test][name]
	switch {
	case trained == nil && tested == nil:
		known := slices.Concat(slices.Collect(maps.Keys(n.blobs[train])), slices.Collect(maps.Keys(n.blobs[test])))
		s.Failf("bottom", "bottom %q is no input, and no top of an earlier layer%s", name, message.DidYouMean(name, known))
		return &blob{}
	case s.in == bothPhases && trained != nil && tested != nil && trained.value != tested.value:
		s.Failf("bottom", "bottom %q comes from %q in training and from %q in testing, but both phases must share their layers, "+
			"apart from data, dropout, losses and accuracy", name, trained.value, tested.value)
	case !s.in[test]:
		return cmp.Or(trained, tested)
	}
	return cmp.Or(tested, trained)
}
