package caffe

import (
	"math"
	"slices"
)

// phase is one of the two nets that a file describes.
type phase int

const (
	train phase = iota
	test
)

var phaseNames = []string{train: "TRAIN", test: "TEST"}

// phases says whether a layer is part of each.
type phases [2]bool

var bothPhases = phases{true, true}

// state is a NetState: what the rules of layers are matched with.
type state struct {
	phase  phase
	level  int
	stages map[string]bool
}

// statesOf returns the state of each phase. Of a solver's test nets, the first counts.
func statesOf(file, solver *textMessage) (states [2]state) {
	for p, field := range []string{train: "train_state", test: "test_state"} {
		given := []*textMessage{file.Message("state")}
		if solver != nil {
			own := solver.Messages(field)
			given = append(given, own[:min(1, len(own))]...)
			for _, later := range own[min(1, len(own)):] {
				later.IgnoreRest()
			}
		}
		s := state{phase: phase(p), stages: map[string]bool{}}
		for _, m := range given {
			m.Enum("phase", "", phaseNames...)
			s.level = m.Int("level", s.level)
			for _, stage := range m.Strings("stage") {
				s.stages[stage] = true
			}
		}
		states[p] = s
	}
	return states
}

// meets reports whether the state satisfies a NetStateRule.
func (s state) meets(rule *textMessage) bool {
	own := phaseNames[s.phase]
	return !slices.Contains([]bool{
		rule.Enum("phase", own, phaseNames...) == own,
		rule.Int("min_level", math.MinInt) <= s.level,
		rule.Int("max_level", math.MaxInt) >= s.level,
		!slices.ContainsFunc(rule.Strings("stage"), func(stage string) bool { return !s.stages[stage] }),
		!slices.ContainsFunc(rule.Strings("not_stage"), func(stage string) bool { return s.stages[stage] }),
	}, false)
}

// phasesOf applies a layer's include or exclude rules.
func phasesOf(layer *textMessage, states [2]state) (in phases) {
	include, exclude := layer.Messages("include"), layer.Messages("exclude")
	if len(include) > 0 && len(exclude) > 0 {
		layer.Failf("exclude", "a layer takes include or exclude rules, not both")
	}
	for p, s := range states {
		met := false
		for _, rule := range slices.Concat(include, exclude) {
			met = s.meets(rule) || met // Every rule is read, and so checked.
		}
		in[p] = met == (len(include) > 0)
	}
	return in
}

// joinTwins makes one layer of each two that differ only in being written for one phase each.
// Training's is kept, since it has the solver's factors. Layers of no phase are dropped.
func joinTwins(layers []*source) []*source {
	single := map[string]*source{}
	for _, l := range layers {
		if l.in[train] == l.in[test] || l.kind.isInput {
			continue
		}
		twin := single[l.name]
		if twin == nil || twin.in == l.in || !twin.Same(l.textMessage, "include", "exclude", "param", "use_global_stats", "moving_average_fraction") {
			single[l.name] = l
			continue
		}
		trained, tested := twin.textMessage, l.textMessage
		if l.in[train] {
			trained, tested = tested, trained
		}
		twin.textMessage, twin.tested, twin.in = trained, tested, bothPhases
		l.textMessage, l.in = tested, phases{}
		delete(single, l.name)
	}
	return slices.DeleteFunc(layers, func(l *source) bool {
		if l.in == (phases{}) {
			l.IgnoreRest()
		}
		return l.in == phases{}
	})
}
