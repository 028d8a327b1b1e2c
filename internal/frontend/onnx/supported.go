package onnx

import (
	"errors"
	"fmt"
	"strings"
)

// supported returns an error that lists every operator of m that is not in the table. Those
// that occur only in the branches of an If are left to Lower, since they may never be reached.
func supported(m *modelProto) error {
	s := surveyOf(m)
	if s.certain {
		return s.report()
	}
	if m.Opset == 0 && len(m.Graph.Nodes) > 0 {
		return errors.New("truncated, or damaged: the model names no version of the ONNX operator set")
	}
	return checkOpset(m.Opset)
}

func checkOpset(opset int) error {
	if opset < 0 || opset > newestOpset {
		return fmt.Errorf("opset %d is not supported: convert the model to an opset from 6 to %d", opset, newestOpset)
	}
	return nil
}

// survey finds the operators that are missing.
type survey struct {
	model   *modelProto
	pending []surveyed
	seen    map[*functionProto]bool
	missing map[functionID]int
	first   []*nodeProto
	certain bool // one of them is sure to be reached
}

type surveyed struct {
	graph    *graphProto
	optional bool
}

func surveyOf(m *modelProto) *survey {
	s := &survey{model: m, pending: []surveyed{{graph: m.Graph}}, seen: map[*functionProto]bool{}, missing: map[functionID]int{}}
	for next := 0; next < len(s.pending); next++ {
		for _, n := range s.pending[next].graph.Nodes {
			s.visit(n, s.pending[next].optional)
		}
	}
	return s
}

func (s *survey) visit(n *nodeProto, optional bool) {
	for _, a := range n.Attributes {
		if a.Graph != nil {
			s.pending = append(s.pending, surveyed{a.Graph, optional || n.Op.Name == "If"})
		}
	}
	if _, known := table[n.Op]; known {
		return
	}
	if function := s.model.Functions[n.Op]; function != nil {
		if !s.seen[function] {
			s.seen[function], s.pending = true, append(s.pending, surveyed{&function.Body, optional})
		}
		return
	}
	if s.missing[n.Op]++; s.missing[n.Op] == 1 {
		s.first = append(s.first, n)
	}
	s.certain = s.certain || !optional
}

func (s *survey) report() error {
	entries := make([]string, len(s.first))
	for i, n := range s.first {
		if n.Op.Domain == ortDomain+".nchwc" || n.Op.Domain == "com.ms.internal.nhwc" {
			return fmt.Errorf("ONNX Runtime laid the model out for one processor (node %q is %s): "+
				"use the original file, or save it again with graph_optimization_level = ORT_ENABLE_EXTENDED", n.label(), n.Op)
		}
		if count := s.missing[n.Op]; count == 1 {
			entries[i] = fmt.Sprintf("%s (1 node, %q)", n.Op, n.label())
		} else {
			entries[i] = fmt.Sprintf("%s (%d nodes, first %q)", n.Op, count, n.label())
		}
	}
	return fmt.Errorf("unsupported operators: %s", strings.Join(entries, ", "))
}
