package ensemble

import (
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// RNN runs over sequences [N, T, F] from a zero state, and gives every state, [N, T, Units]:
//
//	h[t] = tanh(weight_ih x[t] + bias_ih + weight_hh h[t-1] + bias_hh)
//
// Last gives only the final state, [N, Units]. Bidirectional joins to each
// state that of a second pass from the end, whose parameters' names end in _reverse.
type RNN struct {
	Units         int   `yaml:"units" option:"required,min=1,max=1073741824"`
	Bias          *bool `yaml:"bias"`
	Bidirectional bool  `yaml:"bidirectional"`
	Last          bool  `yaml:"last"`
}

// Build implements [Layer].
func (l RNN) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) { return l.build(s, in, ops.RNN) }

// LSTM has the shapes and options of [RNN]. Its weights stack the gates i, f, g and o:
//
//	c[t] = sigmoid(f) * c[t-1] + sigmoid(i) * tanh(g)
//	h[t] = sigmoid(o) * tanh(c[t])
type LSTM RNN

// Build implements [Layer].
func (l LSTM) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return RNN(l).build(s, in, ops.LSTM)
}

// GRU has the shapes and options of [RNN]. Its weights stack the gates r, z and n:
//
//	n    = tanh(the input's part + sigmoid(r) * the state's part)
//	h[t] = (1 - sigmoid(z)) * n + sigmoid(z) * h[t-1]
type GRU RNN

// Build implements [Layer].
func (l GRU) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return RNN(l).build(s, in, ops.GRU)
}

func (l RNN) build(s *Scope, in []*ir.Tensor, cell ops.Cell) (*ir.Tensor, error) {
	x, err := sole(s, in)
	if err != nil {
		return nil, err
	}
	if x.Rank() != 3 {
		return nil, misshapen(x, "steps", "features")
	}
	forward, err := l.pass(s, x, cell, "")
	if err != nil || !l.Bidirectional {
		return forward, err
	}
	backward, err := l.pass(s, x, cell, "_reverse")
	if err != nil {
		return nil, err
	}
	return ops.Concat(s.builder, -1, forward, backward)
}

// pass runs in one direction: backwards if its parameters have a suffix.
func (l RNN) pass(s *Scope, x *ir.Tensor, cell ops.Cell, suffix string) (*ir.Tensor, error) {
	rows, init := cell.Gates()*l.Units, ByInputs(l.Units)
	states, err := ops.Recur(s.builder, x, ops.Recurrence{
		Cell: cell, BatchFirst: true, LinearBeforeReset: true, Reverse: suffix != "",
		InputWeight:  s.Param("weight_ih"+suffix, init, rows, x.Dim(2)),
		HiddenWeight: s.Param("weight_hh"+suffix, init, rows, l.Units),
		InputBias:    optionalParam(s, l.Bias, "bias_ih"+suffix, init, rows),
		HiddenBias:   optionalParam(s, l.Bias, "bias_hh"+suffix, init, rows),
	})
	if l.Last {
		return states.Hidden, err
	}
	return states.Sequence, err
}
