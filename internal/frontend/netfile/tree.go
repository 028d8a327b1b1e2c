package netfile

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"
)

// parseTree returns a file's one document, with its aliases and merges expanded.
// YAML forbids indenting with tabs, but that is accepted where every usual width of a tab gives one meaning.
func parseTree(data []byte) (*yaml.Node, error) {
	// Text copied from a web page has no-break spaces, which YAML would take for letters.
	data = bytes.ReplaceAll(data, []byte("\u00a0"), []byte(" "))
	root, err := parseStrictly(data)
	tab := tabIndent.FindIndex(data)
	if err == nil || tab == nil {
		return root, err
	}
	for _, width := range []int{8, 4, 2} {
		var other *yaml.Node
		switch other, err = parseStrictly(expandTabs(data, width)); {
		case err != nil:
		case root == nil:
			root = other
		case !sameTree(root, other):
			line := 1 + bytes.Count(data[:tab[0]], []byte("\n"))
			return nil, &lineError{line, errors.New("the meaning depends on the width of a tab: indent with spaces")}
		}
	}
	if root == nil {
		return nil, within(err, "the file is indented with tabs")
	}
	return root, nil
}

var tabIndent = regexp.MustCompile(`(?m)^[ -]*\t[ \t]*`)

func expandTabs(data []byte, width int) []byte {
	return tabIndent.ReplaceAllFunc(data, func(indent []byte) (spaces []byte) {
		for _, c := range indent {
			if c == '\t' {
				spaces = append(spaces, bytes.Repeat([]byte(" "), width-len(spaces)%width)...)
			} else {
				spaces = append(spaces, c)
			}
		}
		return spaces
	})
}

func sameTree(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, sameTree)
}

func parseStrictly(data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errorAt(&doc, "the file is empty: a net needs inputs and layers")
		case errors.Is(err, io.EOF):
			return new(budget).expand(root, nil, 0)
		case err != nil:
			return nil, syntaxError(data, err)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			return nil, errorAt(&doc, "a second YAML document starts here, but a file holds one net")
		default:
			root = doc.Content[0]
		}
	}
}

// budget counts the values made by expansion, so that a small file cannot stand for a huge one.
type budget int

// expand copies a tree without aliases or merges. A scalar that is a key of args is replaced by its value.
func (b *budget) expand(n *yaml.Node, args map[string]*yaml.Node, depth int) (*yaml.Node, error) {
	const bytesPerValue = 32
	*b += budget(1 + len(n.Value)/bytesPerValue)
	switch {
	case *b > maxValues:
		return nil, errorAt(n, "aliases and blocks expand to more than the limit of %d values", maxValues)
	case depth > maxDepth:
		return nil, errorAt(n, "values are nested deeper than the limit of %d, or an alias holds itself", maxDepth)
	case n.Kind == yaml.AliasNode:
		return b.expand(n.Alias, args, depth+1)
	case n.Kind == yaml.ScalarNode && args[n.Value] != nil:
		return b.expand(args[n.Value], nil, depth)
	case n.Kind == yaml.ScalarNode:
		return n, nil
	}
	expanded := *n
	expanded.Content = make([]*yaml.Node, len(n.Content))
	for i, part := range n.Content {
		var err error
		if expanded.Content[i], err = b.expand(part, args, depth+1); err != nil {
			return nil, err
		}
	}
	if n.Kind == yaml.MappingNode {
		return &expanded, settleKeys(&expanded)
	}
	return &expanded, nil
}

// settleKeys refuses a key given twice, and replaces << by the keys that it merges in.
func settleKeys(mapping *yaml.Node) error {
	var content, merged []*yaml.Node
	seen := map[string]*yaml.Node{}
	for key, value := range pairs(mapping) {
		switch {
		case key.Kind != yaml.ScalarNode:
			return errorAt(key, "a key must be a name, not %s", describe(key))
		case seen[key.Value] != nil:
			return errorAt(key, "key %q is given twice, first on line %d", key.Value, seen[key.Value].Line)
		case key.ShortTag() == "!!merge":
			merged = append(merged, elements(value)...)
		default:
			seen[key.Value], content = key, append(content, key, value)
		}
	}
	for _, source := range merged {
		if source.Kind != yaml.MappingNode {
			return errorAt(source, "<< merges mappings, not %s", describe(source))
		}
		for key, value := range pairs(source) {
			if seen[key.Value] == nil {
				seen[key.Value], content = key, append(content, key, value)
			}
		}
	}
	mapping.Content = content
	return nil
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// elements returns those of a list, or else the value itself as the only one.
func elements(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

// pairs yields the keys and values of a mapping. Anything else, nil too, has none.
func pairs(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if n == nil || n.Kind != yaml.MappingNode {
			return
		}
		for i := 0; i+1 < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

// child returns the value of a key of a mapping, or nil.
func child(n *yaml.Node, name string) *yaml.Node {
	for key, value := range pairs(n) {
		if key.Value == name {
			return value
		}
	}
	return nil
}

// descend follows a path of keys for as long as they exist.
func descend(n *yaml.Node, path ...string) *yaml.Node {
	for _, name := range path {
		next := child(n, name)
		if next == nil {
			break
		}
		n = next
	}
	return n
}
