package ir

import (
	"errors"
	"fmt"
	"slices"
)

// maxElements keeps every offset, and every index computed on the way to one, within 64 bits.
const maxElements = 1 << 40

// Verify reports the first way in which p is not well formed.
func (p *Program) Verify() error {
	v := verifier{stages: p.Definitions(), defined: map[*Tensor]bool{}, closed: map[*Loop]bool{}}
	var previous Stage
	for _, s := range p.Stages {
		if s.Loop != previous.Loop && previous.Loop != nil {
			v.closed[previous.Loop] = true
		}
		err := v.stage(s)
		if s.Phase < previous.Phase {
			err = errors.New("its phase is before the previous stage's")
		}
		if err != nil {
			return fmt.Errorf("layer %q, stage %q: %w", s.Layer, s.Out.name, err)
		}
		v.defined[s.Out], previous = true, *s
	}
	return v.results(p)
}

type verifier struct {
	stages  map[*Tensor]*Stage
	defined map[*Tensor]bool
	closed  map[*Loop]bool
}

func (v *verifier) stage(s *Stage) error {
	switch {
	case s.Out.role != Computed:
		return errors.New("it defines a tensor that is not computed")
	case v.defined[s.Out]:
		return errors.New("its tensor is defined twice")
	case v.closed[s.Loop]:
		return errors.New("its loop's stages are not consecutive")
	}
	if err := errors.Join(verifyTensor(s.Out), verifyForm(s), verifyScope(s)); err != nil {
		return err
	}
	for _, size := range s.Sizes() {
		if size.tensor.role == Computed && !v.defined[size.tensor] {
			return fmt.Errorf("no earlier stage defines the size %s", size.Name())
		}
	}
	for _, read := range s.Reads() {
		if err := v.read(s, read); err != nil {
			return fmt.Errorf("reading %q: %w", read.tensor.name, err)
		}
	}
	return nil
}

func verifyTensor(t *Tensor) error {
	elements := 1.0
	for _, size := range t.shape {
		if size < 0 {
			return fmt.Errorf("shape %v has a negative size", t.shape)
		}
		elements *= float64(max(size, 1))
	}
	if elements > maxElements {
		return fmt.Errorf("shape %v has more than 2^40 elements", t.shape)
	}
	if t.role == Constant && len(t.data) != t.Room()*t.dtype.Size() {
		return fmt.Errorf("%d bytes do not fit shape %v of %s", len(t.data), t.shape, t.dtype)
	}
	return nil
}

func verifyForm(s *Stage) error {
	positions := s.Reducer.IsArg()
	switch {
	case s.Kind == Append && (s.Base == nil || s.Base.role != State || s.Base.name != s.Out.name || !s.Base.exact.Equal(s.Out.exact)):
		return errors.New("it appends to no state of its own name and shape")
	case (s.Kind == Scatter || s.Kind == Append) && len(s.Target) != s.Out.Rank():
		return fmt.Errorf("%d subscripts for shape %v", len(s.Target), s.Out.shape)
	case s.Kind != Scatter && s.Kind != Append && !ShapeOf(s.Axes).Equal(s.Out.exact):
		return fmt.Errorf("axes of sizes %v for shape %v", ShapeOf(s.Axes), s.Out.exact)
	case slices.ContainsFunc(s.Over, func(v *Var) bool { return v.extent < 0 }):
		return fmt.Errorf("it reduces over %v, which has a negative size", Extents(s.Over))
	case s.Kind != Reduce && s.Kind != Scatter && len(s.Over) > 0:
		return errors.New("it has reduction variables, but does not reduce")
	case (s.Kind == Scan || s.Kind == Sort) && (s.Along < 0 || s.Along >= len(s.Axes) || s.Loop != nil && s.Along == 0):
		return fmt.Errorf("it cannot run along axis %d", s.Along)
	case s.Kind != Reduce && positions != (s.Kind == Sort):
		return fmt.Errorf("%s does not suit this kind of stage", s.Reducer)
	case positions && s.Out.dtype != I32 && s.Out.dtype != I64:
		return fmt.Errorf("positions cannot be %s", s.Out.dtype)
	case !positions && s.Body.dtype != s.Out.dtype:
		return fmt.Errorf("a %s body for a %s tensor", s.Body.dtype, s.Out.dtype)
	}
	return nil
}

func verifyScope(s *Stage) error {
	if s.Loop != nil {
		written := s.Written()
		if len(written) == 0 || !written[0].Equal(s.Loop.Step.Index()) || !s.Out.exact[0].Equal(s.Loop.Step.size) {
			return errors.New("its axis 0 is not the step of its loop")
		}
	}
	used, own := s.Body.vars, s.Vars()
	for _, i := range s.Target {
		used = unite(used, i.Vars())
	}
	for _, variable := range used {
		if !slices.Contains(own, variable) {
			return fmt.Errorf("it uses variable %s of another stage", variable.name)
		}
	}
	return nil
}

func (v *verifier) read(s *Stage, read *Expr) error {
	t := read.tensor
	if len(read.at) != t.Rank() {
		return fmt.Errorf("%d subscripts for shape %v", len(read.at), t.shape)
	}
	if t.role != Computed {
		return verifyTensor(t)
	}
	if source := v.stages[t]; source != nil && s.Loop != nil && source.Loop == s.Loop && t.Rank() > 0 {
		lag, _ := s.Loop.Lag(read.at[0])
		if lag < 0 || read.at[0].Sub(s.Loop.Step.Index()).Uses(s.Loop.Step) {
			return errors.New("not at a step that has run")
		}
		if lag > 0 {
			return nil
		}
	}
	if !v.defined[t] {
		return errors.New("no earlier stage defines it")
	}
	return nil
}

func (v *verifier) results(p *Program) error {
	var results []*Tensor
	for _, output := range p.Outputs {
		results = append(results, output.Tensor)
	}
	for _, check := range p.Checks {
		results = append(results, check.Tensor)
	}
	updated := map[*Tensor]bool{}
	for _, u := range p.Updates {
		if u.Target.role != Param || updated[u.Target] || u.Target.dtype != u.Value.dtype || !slices.Equal(u.Target.shape, u.Value.shape) {
			return fmt.Errorf("%q cannot be updated from %q", u.Target.name, u.Value.name)
		}
		updated[u.Target], results = true, append(results, u.Value)
	}
	for _, t := range results {
		if t.role == Computed && !v.defined[t] {
			return fmt.Errorf("no stage defines the result %q", t.name)
		}
		if err := verifyTensor(t); err != nil {
			return fmt.Errorf("result %q: %w", t.name, err)
		}
	}
	return nil
}
