package caffe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// source is one of Caffe's layers while it is translated.
type source struct {
	*textMessage
	net            *net
	name, typeName string
	kind           kind
	old            bool // it is in the old layers syntax
	in             phases
	tops           []string
	tested         *textMessage // the same layer as the test phase has it
	reserved       string       // its name in net.yaml, if that was settled early

	// These are set for the kind's translate.
	options *textMessage
	bottoms []*blob
	from    []string
	weight  float64 // of its loss
	scores  bool    // it is a loss or a metric
	made    []*layer
	missing string // a required option that was not given
}

func (n *net) source(m *textMessage, old bool) *source {
	s := &source{textMessage: m, tested: m, net: n, old: old, name: m.String("name"), tops: m.Strings("top")}
	m.Label = fmt.Sprintf("layer %.80q", s.name)
	switch {
	case old && m.Has("layer"):
		m.Failf("layer", "layer inside layers is Caffe's first syntax: rewrite the file with Caffe's upgrade_net_proto_text")
	case old:
		s.typeName = modernName(m.Word("type"))
	default:
		s.typeName = m.String("type")
	}
	if s.typeName == "" {
		m.Failf("type", "it has no type")
	}
	m.Label += fmt.Sprintf(" (%.60s)", s.typeName)
	s.kind, s.in = kinds[s.typeName], phasesOf(m, n.states)
	// Dropout changes nothing in testing, so it may as well be there.
	if s.typeName == "Dropout" && s.in[train] && slices.Equal(m.Strings("bottom"), s.tops) {
		s.in = bothPhases
	}
	return s
}

// title returns the name that the layer would like to have in net.yaml.
func (s *source) title() string {
	return cmp.Or(strings.TrimLeft(s.name, "$"), strings.ToLower(s.typeName))
}

func (s *source) translate() {
	s.connect()
	if s.Err() != nil {
		return
	}
	s.options = s.Message(s.kind.options)
	s.options.Ignore("engine")
	weights := s.Floats("loss_weight")
	s.weight = slices.Concat(weights, []float64{1})[0]
	s.kind.translate(s)
	if !s.scores && slices.ContainsFunc(weights, func(w float64) bool { return w != 0 }) {
		s.Failf("loss_weight", "loss_weight is supported only on loss layers")
	}
	s.finishParams()
	s.acceptIdleFields()
	// A misspelt option is the likelier cause of a missing one, and so is reported first.
	if s.Finish() == nil && s.missing != "" {
		s.options.Failf("", "%s needs %s", s.kind.options, s.missing)
	}
	for _, b := range s.bottoms {
		b.read = b.read || s.in[test] && !s.scores
	}
	for i, l := range s.made[:min(len(s.made), len(s.tops))] {
		s.net.define(s.tops[i], l.name, s.in).score = s.scores
	}
}

// connect finds the layer's bottoms.
func (s *source) connect() {
	names, propagate := s.Strings("bottom"), s.Bools("propagate_down")
	s.checkCount("bottom", len(names), s.kind.bottoms)
	s.checkCount("top", len(s.tops), s.kind.tops)
	if len(propagate) > 0 && len(propagate) != len(names) {
		s.Failf("propagate_down", "propagate_down has %d values for %d bottoms", len(propagate), len(names))
	}
	for i, name := range names {
		if s.Err() != nil {
			return
		}
		b := s.net.bottom(s, name)
		value := b.value
		if len(propagate) > 0 && !propagate[i] && s.net.fed[value] == nil {
			value = s.add(s.net.claim(s.title()+"_input"), "stop_gradient", []string{value}).name
		}
		s.bottoms, s.from = append(s.bottoms, b), append(s.from, value)
	}
}

func (s *source) checkCount(field string, count int, allowed span) {
	if count < allowed[0] || count > allowed[1] {
		s.Failf(field, "it has %d %ss, but takes %s", count, field, allowed)
	}
}

// acceptIdleFields lets pass what Caffe reads and then does not use: the options of other types.
func (s *source) acceptIdleFields() {
	s.Ignore("phase", "blob_share_mode")
	for _, k := range kinds {
		if k.options != s.kind.options {
			s.Ignore(k.options)
		}
	}
}

func (s *source) add(name, layerType string, from []string) *layer {
	l := &layer{name: name, kind: layerType, line: s.Line(), from: from}
	s.net.layers = append(s.net.layers, l)
	return l
}

// emit adds a layer that reads the bottoms, and is the next top.
func (s *source) emit(layerType string) *layer {
	name := s.reserved
	switch {
	case len(s.tops) > 1:
		name = s.net.claim(cmp.Or(strings.TrimLeft(s.tops[len(s.made)], "$"), s.title()))
	case name == "":
		name = s.net.claim(s.title())
	}
	l := s.add(name, layerType, s.from)
	s.made = append(s.made, l)
	return l
}

// itemAxis turns the value of a field that names an axis into an axis of the item, as net.yaml counts them.
func (s *source) itemAxis(field string, otherwise int) int {
	axis := s.options.Int(field, otherwise)
	if axis == 0 {
		s.options.Failf(field, "%s is 0, the batch's, which is not supported", field)
	}
	if axis < 0 {
		return axis
	}
	return axis - 1
}

// require refuses any value of an integer option but its default.
func (s *source) require(field string, supported int) {
	if given := s.options.Int(field, supported); given != supported {
		s.options.Failf(field, "%s is %d, but only %d is supported", field, given, supported)
	}
}

// count reads an integer option that must be at least 1. A default of 0 makes it required.
func (s *source) count(field string, otherwise int) int {
	n := s.options.Int(field, otherwise)
	if !s.options.Has(field) && n < 1 {
		s.missing = field
	} else if n < 1 {
		s.options.Failf(field, "%s is %d, but must be at least 1", field, n)
	}
	return n
}
