package caffe

import (
	"cmp"
	"maps"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/internal/message"
)

func (n *net) inputsSection() *yaml.Node {
	var section mapping
	for _, in := range n.inputs {
		shape := in.shape
		switch given := n.Shapes[in.name]; {
		case len(given) > 0:
			shape = given[1:]
		case shape == nil && !in.labels:
			shape = []int{open}
		}
		if slices.Contains(shape, open) && n.Train[in.name] == "" { // Training data settles it.
			n.note("the net does not give the whole shape of input %q: replace each -1 in %v, or pass --shape", in.name, shape)
		}
		var value any = shape
		if in.labels {
			value = mapping{{"shape", shape}, {"dtype", "int64"}}
		}
		section.set(in.name, nodeOf(value, in.line))
	}
	node := block(section, n.file.Line())
	for i, in := range n.inputs {
		node.Content[2*i].Line = in.line
	}
	return node
}

// dataSection keeps the names of Caffe's databases, if no files were given, for the user to replace.
func (n *net) dataSection() (section mapping) {
	for p, split := range []string{train: "train", test: "test"} {
		files := [...]map[string]string{train: n.Train, test: n.Test}[p]
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if n.fed[name] == nil {
				n.file.Failf("", "there is %s data for %q, which is no input%s",
					split, name, message.DidYouMean(name, slices.Collect(maps.Keys(n.fed))))
			}
		}
		if len(files) == 0 && len(n.Train)+len(n.Test) > 0 {
			continue // A database here would keep the other split from being used.
		}
		var entries mapping
		var unread []string
		for _, in := range n.inputs {
			f := cmp.Or(in.feeds[p], &feed{})
			if file := cmp.Or(files[in.name], f.database); file != "" {
				entries.set(in.name, append(mapping{{"file", file}}, f.prepare...))
			}
			if files[in.name] == "" && f.database != "" {
				unread = append(unread, in.name)
			}
		}
		if len(unread) > 0 {
			n.note("data.%s names Caffe's own databases, which lattec does not read: name other files for %q", split, unread)
		}
		if len(entries) > 0 {
			section.set(split, block(entries, n.file.Line()))
		}
	}
	return section
}

func (n *net) layersSection() *yaml.Node {
	var entries []any
	previous := ""
	for _, l := range n.layers {
		entry := mapping{{"name", l.name}, {"type", l.kind}}
		if !slices.Equal(l.from, []string{previous}) {
			entry.set("from", short(l.from))
		}
		entries, previous = append(entries, nodeOf(slices.Concat(entry, l.mapping, l.settings()), l.line)), l.name
	}
	return block(entries, n.file.Line())
}

// outputsSection names the blobs of the test net that nothing reads. Where
// those are only losses and metrics, it names the predictions that they score.
func (n *net) outputsSection() []any {
	loose := func(b *blob) bool { return b.in[test] && !b.read && !b.score }
	for _, wanted := range []func(*blob) bool{
		func(b *blob) bool { return loose(b) && !b.scored },
		loose,
		func(b *blob) bool { return b.scored },
		func(*blob) bool { return true },
	} {
		var outputs []any
		for _, b := range n.tops {
			switch current := cmp.Or(n.blobs[test][b.name], n.blobs[train][b.name]); {
			case b != current || n.fed[b.value] != nil || !wanted(b):
			case b.name == b.value || n.fed[b.name] != nil:
				outputs = append(outputs, b.value)
			default:
				outputs = append(outputs, mapping{{"name", b.name}, {"from", b.value}})
			}
		}
		if len(outputs) > 0 {
			return outputs
		}
	}
	return nil
}
