package ops

import "github.com/latte/latte/internal/ir"

// gatePart gives one summand of a gate, which is numbered in PyTorch's order.
type gatePart func(gate int, i []ir.Index) *ir.Expr

// firstRow returns where a gate's block starts in the weights.
func (l *recurrentLoop) firstRow(gate int) int {
	if l.Order != nil {
		gate = l.Order[gate]
	}
	return gate * l.HiddenWeight.Dim(1)
}

// input is the gatePart that comes from the layer's input.
func (l *recurrentLoop) input(gate int, i []ir.Index) *ir.Expr {
	return l.fed.At(i[0], i[1], i[2].Plus(l.firstRow(gate)))
}

// feedback multiplies h by the hidden weights of count gates, whose blocks start at row first.
func (l *recurrentLoop) feedback(h element, first, count int) gatePart {
	units := l.HiddenWeight.Dim(1)
	if l.Recall != nil {
		h = ElementsOf(l.Recall(l.b.Map("recalled", l.shape, h)))
	}
	sums := l.b.Reduce("feedback", ir.Sum, replaced(l.shape, 2, ir.Fixed(count*units)), ir.Dims(units), func(i, k []ir.Index) *ir.Expr {
		return h(replaced(i, 2, k[0])).Mul(l.HiddenWeight.At(i[2].Plus(first), k[0]))
	})
	// With one stage for all gates, the bias's gradient is one sum.
	biased := l.b.Map("biased_feedback", sums.Lengths(), func(i []ir.Index) *ir.Expr {
		return sums.At(i...).Add(readOr(l.HiddenBias, 0, i[2].Plus(first)))
	})
	return func(gate int, i []ir.Index) *ir.Expr {
		return biased.At(i[0], i[1], i[2].Plus(l.firstRow(gate)-first))
	}
}

// activation returns the caller's function at a position of Activations, or else the usual one.
func (l *recurrentLoop) activation(position int, usual Activation) Activation {
	if position < len(l.Activations) && l.Activations[position] != nil {
		return l.Activations[position]
	}
	return usual
}

// gate adds the stage f(input + rest) of one gate.
func (l *recurrentLoop) gate(name string, gate int, f Activation, rest gatePart) element {
	return ElementsOf(l.b.Map(name, l.shape, func(i []ir.Index) *ir.Expr {
		sum := l.input(gate, i).Add(rest(gate, i))
		if l.Clip > 0 {
			sum = sum.Max(ir.Num(-l.Clip)).Min(ir.Num(l.Clip))
		}
		return f(sum)
	}))
}

func (l *recurrentLoop) rnn(hidden state) {
	h := l.previous(hidden)
	l.advance(hidden, h, l.gate("candidate", 0, l.activation(0, (*ir.Expr).Tanh), l.feedback(h, 0, 1)))
}

func (l *recurrentLoop) lstm(hidden, cell state) {
	h, c := l.previous(hidden), l.previous(cell)
	feedback, squash := l.feedback(h, 0, LSTM.Gates()), l.activation(0, (*ir.Expr).Sigmoid)
	peeping := func(block int, cell element) gatePart {
		if l.Peepholes == nil {
			return feedback
		}
		return func(gate int, i []ir.Index) *ir.Expr {
			return feedback(gate, i).Add(l.Peepholes.At(i[2].Plus(block * l.HiddenWeight.Dim(1))).Mul(cell(i)))
		}
	}
	input := l.gate("input_gate", 0, squash, peeping(0, c))
	forget := func(i []ir.Index) *ir.Expr { return ir.Num(1).Sub(input(i)) }
	if !l.CoupleForget {
		forget = l.gate("forget_gate", 1, squash, peeping(2, c))
	}
	candidate := l.gate("candidate", 2, l.activation(1, (*ir.Expr).Tanh), feedback)
	l.advance(cell, c, func(i []ir.Index) *ir.Expr { return forget(i).Mul(c(i)).Add(input(i).Mul(candidate(i))) })
	output := l.gate("output_gate", 3, squash, peeping(1, ElementsOf(cell.steps)))
	l.advance(hidden, h, func(i []ir.Index) *ir.Expr {
		return output(i).Mul(l.activation(2, (*ir.Expr).Tanh)(cell.steps.At(i...)))
	})
}

func (l *recurrentLoop) gru(hidden state) {
	const resetGate, updateGate, candidateGate = 0, 1, 2
	h, squash := l.previous(hidden), l.activation(0, (*ir.Expr).Sigmoid)
	var update element
	var recalled gatePart
	if l.LinearBeforeReset {
		feedback := l.feedback(h, 0, GRU.Gates())
		reset := l.gate("reset_gate", resetGate, squash, feedback)
		update = l.gate("update_gate", updateGate, squash, feedback)
		recalled = func(gate int, i []ir.Index) *ir.Expr { return reset(i).Mul(feedback(gate, i)) }
	} else {
		reset := l.gate("reset_gate", resetGate, squash, l.feedback(h, l.firstRow(resetGate), 1))
		update = l.gate("update_gate", updateGate, squash, l.feedback(h, l.firstRow(updateGate), 1))
		kept := l.b.Map("reset_hidden", l.shape, func(i []ir.Index) *ir.Expr { return reset(i).Mul(h(i)) })
		recalled = l.feedback(ElementsOf(kept), l.firstRow(candidateGate), 1)
	}
	candidate := l.gate("candidate", candidateGate, l.activation(1, (*ir.Expr).Tanh), recalled)
	l.advance(hidden, h, func(i []ir.Index) *ir.Expr { return candidate(i).Add(update(i).Mul(h(i).Sub(candidate(i)))) })
}
