package onnx

import (
	"slices"
	"strings"

	"github.com/latte/latte/internal/ir"
)

// bindAttributes resolves references to the attributes of the enclosing call.
func (n *node) bindAttributes() {
	n.attributes, n.read = map[string]*attributeProto{}, map[string]bool{}
	for _, a := range n.proto.Attributes {
		if a.Reference == "" {
			n.attributes[a.Name] = a
		} else if argument := n.arguments[a.Reference]; argument != nil {
			n.attributes[a.Name] = argument
		}
	}
}

// refuseUnread refuses an attribute that the operator does not know in this opset.
// Tools mark their own annotations with a leading underscore.
func (n *node) refuseUnread() {
	for _, a := range n.proto.Attributes {
		known := n.read[a.Name] || n.attributes[a.Name] == nil || strings.HasPrefix(a.Name, "_")
		n.require(known, "attribute %q is not supported in opset %d", a.Name, n.opset)
	}
}

// ignore accepts attributes that do not change the result.
func (n *node) ignore(names ...string) {
	for _, name := range names {
		n.read[name] = true
	}
}

func (n *node) hasAttribute(name string) bool { return n.attributes[name] != nil }

// needs fails unless the node has the attributes.
func (n *node) needs(names ...string) {
	for _, name := range names {
		n.require(n.hasAttribute(name), "attribute %q is missing", name)
	}
}

func (n *node) attribute(name string, kind attributeKind) *attributeProto {
	n.ignore(name)
	a := n.attributes[name]
	if a != nil {
		n.require(a.Kind == kind, "attribute %q is %s, but must be %s", name, a.Kind, kind)
		n.scan(len(a.Ints) + len(a.Floats))
	}
	return a
}

func (n *node) intAttr(name string, otherwise int) int {
	if a := n.attribute(name, intKind); a != nil {
		return a.Ints[0]
	}
	return otherwise
}

func (n *node) flag(name string) bool { return n.intAttr(name, 0) != 0 }

// refuseFlags accepts attributes only if they are 0.
func (n *node) refuseFlags(names ...string) {
	for _, name := range names {
		n.require(!n.flag(name), "%s is not supported", name)
	}
}

func (n *node) floatAttr(name string, otherwise float64) float64 {
	if a := n.attribute(name, floatKind); a != nil {
		return a.Floats[0]
	}
	return otherwise
}

func (n *node) stringAttr(name, otherwise string) string {
	if a := n.attribute(name, stringKind); a != nil {
		return a.Strings[0]
	}
	return otherwise
}

// choice returns a string attribute, which must be among the options. The first is the default.
func (n *node) choice(name string, options ...string) string {
	chosen := n.stringAttr(name, options[0])
	n.require(slices.Contains(options, chosen), "%s %q is not supported: use one of %s", name, chosen, strings.Join(options, ", "))
	return chosen
}

// intsAttr returns a list that the caller may change, or nil if there is none.
func (n *node) intsAttr(name string) []int {
	if a := n.attribute(name, intsKind); a != nil {
		return append([]int{}, a.Ints...)
	}
	return nil
}

func (n *node) floatsAttr(name string) []float64 {
	if a := n.attribute(name, floatsKind); a != nil {
		return a.Floats
	}
	return nil
}

func (n *node) graphAttr(name string) *graphProto {
	n.needs(name)
	return n.attribute(name, graphKind).Graph
}

// sizeAttr returns an attribute that must be a positive size.
func (n *node) sizeAttr(name string, otherwise int) int {
	size := n.intAttr(name, otherwise)
	n.require(size > 0 && size <= maxSize, "%s is %d, but must be from 1 to %d", name, size, maxSize)
	return size
}

// sizesAttr returns a list of count sizes, none below least, each of which defaults to otherwise.
func (n *node) sizesAttr(name string, count, least, otherwise int) []int {
	sizes := n.intsAttr(name)
	if len(sizes) == 0 {
		return slices.Repeat([]int{otherwise}, count)
	}
	n.require(len(sizes) == count, "%s has %d values, but needs %d", name, len(sizes), count)
	for _, size := range sizes {
		n.require(size >= least && size <= maxSize, "%s %v is out of range", name, sizes)
	}
	return sizes
}

// moved returns a list that was an attribute until it became input i in some opset, or nil if there is none.
func (n *node) moved(name string, i, since int, read func(i int) ir.Shape) ir.Shape {
	switch {
	case n.opset >= since && n.has(i):
		return read(i)
	case n.opset >= since || !n.hasAttribute(name) && !n.has(i):
		return nil
	}
	n.require(!n.has(i), "%s is an attribute until opset %d, not an input", name, since)
	return ir.Dims(n.intsAttr(name)...)
}

// movedAxes is moved for the constant list named axes.
func (n *node) movedAxes(i, since int) []int {
	return n.moved("axes", i, since, func(i int) ir.Shape { return ir.Dims(n.knownInts(i)...) }).Ints()
}
