package netfile

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/frontend"
)

// block is a named list of layers, which is used as a layer type.
type block struct {
	// Inputs names, within the block, the sources of a use.
	Inputs []string `yaml:"inputs"`
	// Args has the default of each $name in Layers. An empty one must be given.
	Args   map[string]yaml.Node `yaml:"args"`
	Layers yaml.Node            `yaml:"layers" option:"required"`
}

// blockUse has the keys of a layer whose type is a block, beside the block's arguments.
type blockUse struct {
	entry  `yaml:",inline"`
	Repeat int `yaml:"repeat" option:"min=1"`
}

func (r *reader) readBlocks(_ *yaml.Node, doc *document) error {
	if !doc.Blocks.IsZero() && !isNull(&doc.Blocks) && doc.Blocks.Kind != yaml.MappingNode {
		return mismatch(&doc.Blocks, frontend.FreeOption("blocks"), "a mapping of names to lists of layers")
	}
	for key, value := range pairs(&doc.Blocks) {
		b := &block{Layers: *value}
		if value.Kind != yaml.SequenceNode {
			if err := decode(value, "it", b); err != nil {
				return within(err, "block %q", key.Value)
			}
		}
		if len(b.Inputs) == 0 {
			b.Inputs = []string{"input"}
		}
		if key.Value == "" || frontend.LayerTypes.Type(key.Value) != nil {
			return errorAt(key, "block %q needs a name that no layer type has", key.Value)
		}
		if len(b.Args) > maxArgs {
			return errorAt(key, "block %q has more than the limit of %d arguments", key.Value, maxArgs)
		}
		for _, f := range frontend.OptionsOf(reflect.TypeFor[blockUse]()) {
			if _, clash := b.Args[f.Key]; clash {
				return errorAt(key, "block %q: an argument cannot be named %s, which is a key of every layer", key.Value, f.Key)
			}
		}
		r.blocks[key.Value] = b
	}
	return nil
}

// use adds the layers of a block, once or more. If the use has a name, that names its last value.
func (r *reader) use(n *yaml.Node, b *block, outer *scope, label string) error {
	u, args, err := b.decodeUse(n, outer)
	if err != nil {
		return within(err, "%s", label)
	}
	name := u.Name
	if name == "" {
		if outer.uses[u.Type]++; outer.uses[u.Type] > 1 {
			name = fmt.Sprintf("%s_%d", u.Type, outer.uses[u.Type])
		}
	}
	prefix, sources := outer.prefix+cmp.Or(name, u.Type)+".", outer.sources(u.From)
	inherit, err := u.inheritance(prefix, func(owner string) string { return outer.lookUp(owner)() })
	if err != nil {
		return within(err, "%s", label)
	}
	for round := range max(u.Repeat, 1) {
		s := &scope{prefix: prefix, blocks: append(slices.Clip(outer.blocks), b), inherited: append(slices.Clip(outer.inherited), inherit)}
		if u.Repeat > 0 {
			s.prefix += strconv.Itoa(round) + "."
		}
		if err := r.round(b, args, s, sources); err != nil {
			return err
		}
		sources = append([]reference{s.previous}, sources[1:]...)
	}
	outer.previous = sources[0]
	if u.Name != "" || u.LossWeight != nil {
		u.Name = cmp.Or(name, u.Type)
		_, err = r.add(n, outer, u.entry, ensemble.Identity{}, sources[:1])
	}
	return within(err, "%s", label)
}

// decodeUse returns the keys of a use, and the value of each $name.
func (b *block) decodeUse(n *yaml.Node, outer *scope) (u blockUse, args map[string]*yaml.Node, err error) {
	options, args := optionsOf(reflect.ValueOf(&u).Elem()), map[string]*yaml.Node{}
	for _, name := range slices.Sorted(maps.Keys(b.Args)) {
		value, field := b.Args[name], frontend.FreeOption(name)
		field.Required, args["$"+name] = isNull(&value), &value
		options = append(options, boundOption{field, reflect.ValueOf(&value).Elem()})
	}
	switch err = decodeOptions(n, options); {
	case err != nil:
	case slices.Contains(outer.blocks, b):
		err = errorAt(n, "block %q uses itself", u.Type)
	case len(outer.blocks) == maxDepth:
		err = errorAt(n, "blocks are nested deeper than the limit of %d", maxDepth)
	case max(len(u.From), 1) != len(b.Inputs):
		err = errorAt(n, "it takes from: [%s], but is given %d", strings.Join(b.Inputs, ", "), max(len(u.From), 1))
	}
	return u, args, err
}

// round adds the block's layers once.
func (r *reader) round(b *block, args map[string]*yaml.Node, s *scope, sources []reference) error {
	r.budget += budget(len(args) + len(b.Inputs) + len(s.prefix))
	layers, err := r.budget.expand(&b.Layers, args, 0)
	if err != nil {
		return err
	}
	s.previous, s.names = sources[0], map[string]reference{}
	for i, name := range b.Inputs {
		s.names[name] = sources[i]
	}
	for _, layer := range layers.Content {
		if name := child(layer, "name"); name != nil {
			if slices.Contains(b.Inputs, name.Value) {
				return errorAt(name, "layer %q has the name of an input of its block", s.prefix+name.Value)
			}
			s.names[name.Value] = named(s.prefix + name.Value)
		}
	}
	return r.list(layers, s)
}
