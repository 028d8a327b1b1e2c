package ensemble

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/latte/latte/internal/frontend"
	internalir "github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/ir"
)

// Scope is what a layer is built in. Its Builder takes the layer's stages.
type Scope struct {
	*ir.Builder
	builder   *internalir.Builder // the same builder, as the compiler sees it
	lowering  *lowering
	node      *Node
	own       []ownParam
	weights   []string // the names that Param was called with
	neuron    string   // where the code of its neuron is, if it has one
	loss      bool
	metric    bool
	surrogate bool
	err       error // the first mistake in a call that returns none
}

func newScope(l *lowering, node *Node) *Scope {
	return &Scope{Builder: (*ir.Builder)(l.builder), builder: l.builder, lowering: l, node: node}
}

// ownParam is a parameter under its name within the layer.
type ownParam struct {
	name      string
	statistic bool
	*frontend.Param
}

// Training reports whether the layer is built for training, and so should use
// the batch's statistics and random numbers. It is false for a layer that is frozen whole.
func (s *Scope) Training() bool { return s.lowering.request.Training && !s.node.frozen() }

// Param declares a weight that training changes. It is stored as LAYER.name.
func (s *Scope) Param(name string, init Init, shape ...int) *ir.Tensor {
	s.weights = append(s.weights, name)
	if tied := s.tied(name, shape); tied != nil {
		return tied
	}
	return s.declare(name, init, shape, true)
}

// SetFactors multiplies the solver's learning rate and weight decay for one of
// the layer's weights. The net may override them.
func (s *Scope) SetFactors(weight *ir.Tensor, rate, decay float64) {
	for _, p := range s.own {
		if p.Tensor == weight {
			p.Rate, p.Decay = rate, decay
		}
	}
}

// Statistic declares values that are stored with the weights, but get no gradient. Update changes them.
func (s *Scope) Statistic(name string, init Init, shape ...int) *ir.Tensor {
	return s.declare(name, init, shape, false)
}

// Update replaces a statistic by value at the end of each training step. Outside training it does nothing.
func (s *Scope) Update(statistic, value *ir.Tensor) {
	switch {
	case !slices.ContainsFunc(s.own, func(p ownParam) bool { return p.Tensor == statistic && p.statistic }):
		s.fail("Update: %q is not one of the layer's statistics", statistic.Name())
	case statistic.DType() != value.DType() || !slices.Equal(statistic.Shape(), value.Shape()):
		s.fail("Update: %q is %s %v, but its new value is %s %v",
			statistic.Name(), statistic.DType(), statistic.Shape(), value.DType(), value.Shape())
	case s.Training():
		s.builder.Program().Updates = append(s.builder.Program().Updates, internalir.Update{Target: statistic, Value: value})
	}
}

// MarkLoss makes the mean of the layer's value a term of the loss.
func (s *Scope) MarkLoss() { s.loss = true }

// MarkMetric has the mean of the layer's value reported under the layer's name.
func (s *Scope) MarkMetric() { s.metric = true }

// warn notes something about the layer that the user should hear of.
func (s *Scope) warn(format string, args ...any) {
	s.lowering.graph.Warnings = append(s.lowering.graph.Warnings, fmt.Sprintf(
		"%slayer %q: %s", strings.TrimPrefix(s.node.position+": ", ": "), s.node.name, fmt.Sprintf(format, args...)))
}

func (s *Scope) fail(format string, args ...any) {
	s.err = cmp.Or(s.err, fmt.Errorf(format, args...))
}

func (s *Scope) declare(name string, init Init, shape []int, trained bool) *ir.Tensor {
	t := internalir.NewTensor(internalir.Param, s.node.name+"."+name, s.Float(), shape...)
	if slices.ContainsFunc(shape, func(size int) bool { return size < 1 }) {
		s.fail("parameter %q cannot have shape %v", name, shape)
	}
	s.adopt(name, &frontend.Param{Tensor: t, Trained: trained, Rate: 1, Decay: 1, Initial: init.initial(t)})
	return t
}

// adopt makes p a parameter of the layer, which the net's rules know by name.
func (s *Scope) adopt(name string, p *frontend.Param) {
	stored := p.Tensor.Name()
	if input := s.lowering.values[stored]; s.lowering.params[stored] != nil || input != nil && input.Role() == internalir.Input {
		s.fail("the name %q of its parameter is taken", stored)
	}
	s.lowering.params[stored] = p
	s.lowering.graph.Params = append(s.lowering.graph.Params, p)
	s.own = append(s.own, ownParam{name, !p.Trained, p})
}

// tied returns the other layer's tensor that stands for a weight, or nil.
func (s *Scope) tied(name string, shape []int) *ir.Tensor {
	for _, r := range slices.Backward(s.node.rules) {
		if r.key != ruleTie || !matches(r.pattern, name) {
			continue
		}
		params := s.lowering.params
		switch owner := cmp.Or(params[r.tie+"."+name], params[r.tie]); {
		case owner == nil:
			s.fail("tie: no earlier layer has a parameter %q or %q%s",
				r.tie, r.tie+"."+name, message.DidYouMean(r.tie, slices.Collect(maps.Keys(params))))
		case !slices.Equal(owner.Tensor.Shape(), shape):
			s.fail("tie: %s has shape %v, but %s has shape %v", name, shape, owner.Tensor.Name(), owner.Tensor.Shape())
		default:
			params[s.node.name+"."+name] = owner // Later layers may tie to either name.
			s.warnOverruled(name, owner)
			return owner.Tensor
		}
		break
	}
	return nil
}

// warnOverruled notes the layer's rules that would change a tied weight, which is trained by its owner's.
func (s *Scope) warnOverruled(name string, owner *frontend.Param) {
	for _, r := range s.node.rules {
		if p := *owner; matches(r.pattern, name) && r.apply(&p) == nil && (p.Trained != owner.Trained || p.Rate != owner.Rate || p.Decay != owner.Decay) {
			s.warn("`%s` has no effect on its %s, which is tied to %s: set it on the layer that owns that", r.key, name, owner.Tensor.Name())
		}
	}
}

// applyRules lets the net override what the layer said about its parameters.
func (s *Scope) applyRules() error {
	var own []string
	for _, p := range s.own {
		own = append(own, p.name)
	}
	for _, r := range s.node.rules {
		names, match := own, func(name string) bool { return matches(r.pattern, name) }
		if r.key == ruleTie {
			names = s.weights
		}
		if !slices.ContainsFunc(names, match) && r.pattern != "*" {
			return r.unmatched(names)
		}
		for _, p := range s.own {
			// A pattern is meant for weights: only its own name draws a statistic anew.
			if !match(p.name) || r.key == ruleInit && r.pattern != p.name && p.statistic {
				continue
			}
			if err := r.apply(p.Param); err != nil {
				return err
			}
		}
	}
	return nil
}
