package ops

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Cell is a kind of recurrent cell.
type Cell uint8

// The cells, each with its gates in PyTorch's order.
const (
	RNN  Cell = iota // one gate
	LSTM             // input, forget, candidate, output
	GRU              // reset, update, candidate
)

// Gates returns how many gates the cell has.
func (c Cell) Gates() int { return [...]int{RNN: 1, LSTM: 4, GRU: 3}[c] }

// Activation is a function of one element.
type Activation = func(*ir.Expr) *ir.Expr

// Recurrence is one direction of a recurrent layer with H units and G gates.
// All its tensors but the two weights may be nil.
type Recurrence struct {
	Cell                       Cell
	InputWeight, HiddenWeight  *ir.Tensor // [G*H, F] and [G*H, H]
	InputBias, HiddenBias      *ir.Tensor // [G*H]
	InitialHidden, InitialCell *ir.Tensor // [N, H]
	// Lengths [N] ends each sequence early: past it the state is kept, and the output is 0.
	Lengths *ir.Tensor
	// Peepholes [3*H] lets an LSTM's input, output and forget gates, in that order, see the cell.
	Peepholes *ir.Tensor
	// Order gives, for each gate in PyTorch's order, its block in the weights. Nil is PyTorch's
	// own. ONNX's is {0, 2, 3, 1} for an LSTM, and {1, 0, 2} for a GRU.
	Order []int
	// Activations replaces the first of: tanh for an RNN; sigmoid, tanh, tanh for an LSTM; sigmoid, tanh for a GRU.
	Activations []Activation
	// Recall, if not nil, changes the hidden state [T, N, H] on its way into a product. Its stages are in the loop.
	Recall func(hidden *ir.Tensor) *ir.Tensor
	// Clip, unless 0, bounds what goes into the gates.
	Clip float64
	// Reverse runs from the last step to the first.
	Reverse bool
	// BatchFirst makes the input [N, T, F] and the sequence [N, T, H], not [T, N, F] and [T, N, H].
	BatchFirst bool
	// LinearBeforeReset applies a GRU's reset gate after the hidden product, as PyTorch does.
	LinearBeforeReset bool
	// CoupleForget makes an LSTM's forget gate 1 - its input gate.
	CoupleForget bool
}

// States are the results of a Recurrence.
type States struct {
	Sequence     *ir.Tensor // the hidden state at each step
	Hidden, Cell *ir.Tensor // [N, H] after the last step; only an LSTM has a Cell
}

// Recur runs a recurrence over x. The number of stages does not depend on the number of steps.
func Recur(b *ir.Builder, x *ir.Tensor, r Recurrence) (States, error) {
	if x.Rank() != 3 || x.Room() == 0 || r.HiddenWeight.Rank() != 2 {
		return States{}, fmt.Errorf("an input of shape %v and hidden weights of shape %v are not sequences of vectors and a matrix",
			x.Shape(), r.HiddenWeight.Shape())
	}
	if r.BatchFirst {
		x = swapLeading(b, x)
	}
	if err := r.check(b, x); err != nil {
		return States{}, err
	}
	fed, err := Linear(b, x, r.InputWeight, r.InputBias)
	if err != nil {
		return States{}, err
	}
	l := &recurrentLoop{Recurrence: r, b: b, fed: fed, shape: replaced(x.Lengths(), 2, r.HiddenWeight.Length(1))}
	hidden, cell := l.newState("hidden", r.InitialHidden), l.newState("cell", r.InitialCell)
	b.Loop(x.Length(0), r.Reverse, func(ir.Index) {
		switch r.Cell {
		case RNN:
			l.rnn(hidden)
		case LSTM:
			l.lstm(hidden, cell)
		case GRU:
			l.gru(hidden)
		}
	})
	states := States{Sequence: l.sequence(hidden), Hidden: l.final(hidden)}
	if r.Cell == LSTM {
		states.Cell = l.final(cell)
	}
	return states, nil
}

func (r Recurrence) check(b *ir.Builder, x *ir.Tensor) error {
	b.Require(x.Length(0).Plus(-1), "its sequences have a step")
	batch, units := x.Length(1), r.HiddenWeight.Dim(1)
	rows := r.Cell.Gates() * units
	if r.Order != nil && !slices.Equal(slices.Sorted(slices.Values(r.Order)), Span(0, r.Cell.Gates())) {
		return fmt.Errorf("order %v does not name each of %d gates once", r.Order, r.Cell.Gates())
	}
	return cmp.Or(
		haveShape(b, ir.Dims(rows, x.Dim(2)), r.InputWeight), haveShape(b, ir.Dims(rows, units), r.HiddenWeight),
		haveShape(b, ir.Dims(rows), r.InputBias, r.HiddenBias), haveShape(b, ir.Shape{batch, ir.Fixed(units)}, r.InitialHidden, r.InitialCell),
		haveShape(b, ir.Shape{batch}, r.Lengths), haveShape(b, ir.Dims(3*units), r.Peepholes))
}

func swapLeading(b *ir.Builder, x *ir.Tensor) *ir.Tensor {
	return b.Map("transpose", ir.Shape{x.Length(1), x.Length(0), x.Length(2)}, func(i []ir.Index) *ir.Expr { return x.At(i[1], i[0], i[2]) })
}

// recurrentLoop builds the stages of a Recurrence. Their subscripts are step, item and unit.
type recurrentLoop struct {
	Recurrence
	b     *ir.Builder
	fed   *ir.Tensor // the input's part of every gate, made before the loop
	shape ir.Shape
}

// state is a value that each step hands to the next.
type state struct{ steps, initial *ir.Tensor }

// element is the body of a stage.
type element = func(i []ir.Index) *ir.Expr

func (l *recurrentLoop) newState(name string, initial *ir.Tensor) state {
	return state{ir.NewShaped(ir.Computed, name, l.fed.DType(), l.shape), initial}
}

// previous returns a plain read of the state that a step starts from.
func (l *recurrentLoop) previous(s state) element {
	lag := -1
	if l.Reverse {
		lag = 1
	}
	before := func(i []ir.Index) *ir.Expr { return s.steps.At(i[0].Plus(lag), i[1], i[2]) }
	if s.initial == nil {
		return before
	}
	return ElementsOf(l.b.Map("previous_"+s.steps.Name(), l.shape, func(i []ir.Index) *ir.Expr {
		return ir.Select(ir.Below(i[0].Plus(lag), l.shape[0]), before(i), s.initial.At(i[1:]...))
	}))
}

// advance defines a state: next while the sequence lasts, and then the previous one.
func (l *recurrentLoop) advance(s state, previous, next element) {
	l.b.Define(s.steps, func(i []ir.Index) *ir.Expr { return ir.Select(l.running(i), next(i), previous(i)) })
}

func (l *recurrentLoop) running(i []ir.Index) *ir.Expr {
	if l.Lengths == nil {
		return ir.Const(ir.Bool, 1)
	}
	return ir.Value(i[0]).Less(l.Lengths.At(i[1]))
}

func (l *recurrentLoop) sequence(s state) *ir.Tensor {
	sequence := l.b.Map("sequence", l.shape, func(i []ir.Index) *ir.Expr { return ir.Select(l.running(i), s.steps.At(i...), ir.Num(0)) })
	if l.BatchFirst {
		return swapLeading(l.b, sequence)
	}
	return sequence
}

func (l *recurrentLoop) final(s state) *ir.Tensor {
	last := l.shape[0].Plus(-1)
	if l.Reverse {
		last = ir.Fixed(0)
	}
	return l.b.Map("last_"+s.steps.Name(), l.shape[1:], func(i []ir.Index) *ir.Expr { return s.steps.At(last, i[0], i[1]) })
}
