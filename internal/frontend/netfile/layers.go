package netfile

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/frontend"
)

// entry has the keys that every layer takes.
type entry struct {
	Type       string   `yaml:"type" option:"required"`
	Name       string   `yaml:"name"`
	From       []string `yaml:"from"`
	LossWeight *float64 `yaml:"loss_weight"`
	settings   `yaml:",inline"`
}

// reference gives the name of a value. One that the net made up may change until all layers are added.
type reference func() string

func named(name string) reference { return func() string { return name } }

// scope is a list of layers being read: the file's own, or one use of a block.
type scope struct {
	prefix   string               // of its layers' names
	names    map[string]reference // those that mean something else in the file
	previous reference
	blocks   []*block       // those that it is inside
	uses     map[string]int // of each block without a name
	// inherited applies the settings of the enclosing blocks.
	inherited []func(*ensemble.Node)
}

// lookUp returns what a name means in the scope. Any that it does not define is the file's own.
func (s *scope) lookUp(name string) reference {
	if local := s.names[name]; local != nil {
		return local
	}
	if head, _, nested := strings.Cut(name, "."); nested && s.names[head] != nil {
		return func() string { return s.names[head]() + name[len(head):] }
	}
	return named(name)
}

// sources returns what a layer reads: the names, or else the previous layer.
func (s *scope) sources(names []string) []reference {
	if len(names) == 0 {
		return []reference{s.previous}
	}
	return s.lookUpAll(names)
}

func (s *scope) lookUpAll(names []string) []reference {
	sources := make([]reference, len(names))
	for i, name := range names {
		sources[i] = s.lookUp(name)
	}
	return sources
}

func (r *reader) readLayers(_ *yaml.Node, doc *document) error {
	if err := r.list(&doc.Layers, &scope{previous: named(r.inputs[0])}); err != nil {
		return err
	}
	for _, connect := range r.connections {
		connect()
	}
	return nil
}

func (r *reader) list(layers *yaml.Node, s *scope) error {
	if layers.Kind != yaml.SequenceNode || len(layers.Content) == 0 {
		return errorAt(layers, "layers must be a list with at least one layer, as in [{type: dense, units: 10}]")
	}
	s.uses = map[string]int{}
	for index, n := range layers.Content {
		if n.Kind == yaml.ScalarNode && !isNull(n) { // A bare type is a layer with no options.
			n = &yaml.Node{Kind: yaml.MappingNode, Line: n.Line, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: "type"}, n}}
		}
		if err := r.entry(n, s, index); err != nil {
			return err
		}
	}
	return nil
}

// entry reads one element of a list of layers.
func (r *reader) entry(n *yaml.Node, s *scope, index int) error {
	kind := child(n, "type")
	label := "layer " + strconv.Itoa(index+1)
	if name := child(n, "name"); name != nil && name.Value != "" {
		label = "layer " + strconv.Quote(s.prefix+name.Value)
	}
	switch {
	case kind == nil:
		return errorAt(n, "%s has no type: write it as in {type: relu}", label)
	case r.blocks[kind.Value] != nil:
		return r.use(n, r.blocks[kind.Value], s, label+" ("+kind.Value+")")
	}
	t := frontend.LayerTypes.Type(kind.Value)
	if t == nil {
		return within(unknown(kind, "type", append(frontend.LayerTypes.Names(), slices.Sorted(maps.Keys(r.blocks))...)), "%s", label)
	}
	return within(r.layer(n, reflect.New(t), s, index), "%s (%s)", label, kind.Value)
}

// layer decodes a layer into the struct that options points to, and adds it.
func (r *reader) layer(n *yaml.Node, options reflect.Value, s *scope, index int) error {
	var e entry
	if err := decodeOptions(n, append(optionsOf(reflect.ValueOf(&e).Elem()), optionsOf(options.Elem())...)); err != nil {
		return err
	}
	layer, err := r.origin.layerOf(options.Interface())
	if err != nil {
		return errorAt(n, "%w", err)
	}
	if imported, is := layer.(*ensemble.Import); is && IsCheckpoint(imported.FS, imported.File) {
		return r.importCheckpoint(n, e, imported, s)
	}
	sources := s.sources(e.From)
	if o, ok := options.Interface().(*ensembleOptions); ok && !o.readsPrevious() {
		if e.From != nil {
			return errorAt(child(n, "from"), "it takes no from: its own options name what it reads")
		}
		sources = s.lookUpAll(layer.(ensemble.Ensemble).Sources())
	}
	if e.Name == "" && s.prefix != "" {
		e.Name = strconv.Itoa(index)
	}
	node, err := r.add(n, s, e, layer, sources)
	if err != nil {
		return err
	}
	for _, inherit := range s.inherited {
		inherit(node)
	}
	return e.apply(node, func(owner string) string { return s.lookUp(owner)() })
}

func (r *reader) add(n *yaml.Node, s *scope, e entry, layer ensemble.Layer, sources []reference) (*ensemble.Node, error) {
	if len(r.connections) == maxLayers {
		return nil, errorAt(n, "the net has more than the limit of %d layers", maxLayers)
	}
	if e.From != nil && len(e.From) == 0 {
		return nil, errorAt(child(n, "from"), "from is an empty list")
	}
	node := r.net.At(r.position(n)).Add(s.prefix+e.Name, layer)
	if e.LossWeight != nil {
		node.LossWeight(*e.LossWeight)
	}
	s.previous = node.Name
	r.connections = append(r.connections, func() {
		names := make([]string, len(sources))
		for i, source := range sources {
			names[i] = source()
		}
		node.From(names...)
	})
	return node, nil
}
