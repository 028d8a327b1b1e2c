package kernel

import (
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

const (
	// maxCarried bounds the registers that one row keeps from step to step.
	maxCarried = 32
	// maxSweptTerms is the longest reduction, such as a window over the last steps, that a sweep writes out.
	maxSweptTerms = 8
)

// placeSweep makes one kernel of a loop whose rows are independent, or returns false. Each row runs
// through all the steps with its state in registers. Element-wise readers may then join as its epilogue.
//
//	loop t:                                        for i, then k in order:
//	  h[t, i] = a[t, i] * h[t-1, i] + 1     =>       r0 = from 0, a[k, i] * r0 + 1
//	y[t, i] = tanh(h[t, i])                          y[k, i] = tanh(a[k, i] * r0 + 1)
func (f *fuser) placeSweep(stages []*ir.Stage) bool {
	loop := stages[0].Loop
	if loop == nil || loop.Step.Extent() < 2 {
		return false
	}
	step := ir.NewVarBelow("k", loop.Step.Size())
	r := &sweep{
		Kernel: &Kernel{Kind: ir.Sweep, Axes: loopVars(stages[0].Axes, loop), Over: []*ir.Var{step}, Phase: stages[0].Phase},
		loop:   loop, rows: map[*ir.Tensor]map[*ir.Var]ir.Index{}, stages: (&ir.Program{Stages: stages}).Definitions(),
		values: map[*ir.Tensor]*ir.Expr{}, carried: map[lagged]int{},
	}
	if slices.ContainsFunc(stages, func(s *ir.Stage) bool { return !r.align(s) }) {
		return false
	}
	for _, s := range stages {
		r.values[s.Out] = writtenOut(s).Substitute(r.rows[s.Out]).Rewrite(r.read)
		r.Stores = append(r.Stores, Store{s.Out, r.written(s.Out), r.values[s.Out]})
	}
	for state, n := range r.carried {
		if state.lag == 1 {
			r.Reductions[n].Body = r.values[state.tensor]
		}
	}
	if arguments, _ := r.Arguments(); r.failed || len(arguments) > maxGroupOperands {
		return false
	}
	position := step.Index()
	if loop.Reverse {
		position = step.Size().Plus(-1).Sub(position)
	}
	r.Substitute(map[*ir.Var]ir.Index{loop.Step: position})
	g := f.add(r.Kernel, false)
	for _, s := range stages {
		f.home[s.Out] = g
	}
	for _, s := range stages {
		f.settle(s, g)
	}
	return true
}

// sweep is a kernel that a loop's stages are being put into.
type sweep struct {
	*Kernel
	loop    *ir.Loop
	stages  map[*ir.Tensor]*ir.Stage
	rows    map[*ir.Tensor]map[*ir.Var]ir.Index // the kernel's axis for each axis of a stage
	values  map[*ir.Tensor]*ir.Expr             // at the current step
	carried map[lagged]int                      // positions in Reductions
	failed  bool
}

// lagged is a tensor's value so many steps ago, which before the first step is the fill.
type lagged struct {
	tensor *ir.Tensor
	lag    int
	fill   ir.Key
}

// align pairs the axes of s with the kernel's, if s is element-wise or nearly so.
func (r *sweep) align(s *ir.Stage) bool {
	axes := loopVars(s.Axes, s.Loop)
	if s.Kind.IsOrdered() || s.Reducer.IsArg() || ir.Volume(s.Over) > maxSweptTerms || s.Out.Len() == 0 ||
		!ir.ShapeOf(s.Over).IsFixed() || !alike(axes, r.Axes) {
		return false
	}
	r.rows[s.Out] = ir.Bind(axes, ir.Indices(r.Axes))
	return true
}

// written returns where the current row and step lie in one of the loop's tensors.
func (r *sweep) written(t *ir.Tensor) []ir.Index {
	return Access{t, ir.Indices(r.stages[t].Axes)}.Substitute(r.rows[t]).At
}

// writtenOut returns an element of a Map or Reduce as one expression.
func writtenOut(s *ir.Stage) *ir.Expr {
	if s.Kind == ir.Map {
		return s.Body
	}
	value := s.Reducer.Identity(s.Out.DType())
	for n := range ir.Volume(s.Over) {
		term := s.Body.Substitute(ir.Bind(s.Over, ir.Unflatten(ir.Fixed(n), ir.Extents(s.Over))))
		value = ir.Binary(s.Reducer.Op(), value, term).Cast(s.Out.DType())
	}
	return value
}

// read replaces a read of the loop's own tensors by a value of this step, or by one that is carried.
func (r *sweep) read(e *ir.Expr) *ir.Expr {
	t := e.Tensor()
	if r.stages[t] == nil {
		return e
	}
	lag, most := r.loop.Lag(e.Indices()[0])
	if lag != most || lag > maxCarried || !slices.EqualFunc(e.Indices()[1:], r.written(t)[1:], ir.Index.Equal) {
		r.failed = true
		return e
	}
	return r.earlier(t, lag, ir.Const(t.DType(), e.Number()))
}

func (r *sweep) earlier(t *ir.Tensor, lag int, fill *ir.Expr) *ir.Expr {
	if lag == 0 {
		return r.values[t]
	}
	state := lagged{t, lag, fill.Key()}
	if _, ok := r.carried[state]; !ok {
		next := r.earlier(t, lag-1, fill) // the current step's may come later
		r.carried[state], r.failed = len(r.Reductions), r.failed || len(r.Reductions) == maxCarried
		r.Reductions = append(r.Reductions, Reduction{Result: ir.NewTensor(ir.Computed, t.Name(), t.DType()), Body: next, Start: fill})
	}
	return r.Reductions[r.carried[state]].Result.At()
}

// points returns the variables that k stores an element for each value of.
func (k *Kernel) points() []*ir.Var {
	if k.Kind == ir.Sweep {
		return k.Vars()
	}
	return k.Axes
}

// verifySweep is verifyForm for a Sweep.
func (k *Kernel) verifySweep() error {
	if len(k.Over) != 1 || k.Loop != nil {
		return errors.New("it is a sweep, but does not have exactly one loop over steps")
	}
	for _, r := range k.Reductions {
		if r.Start == nil || r.Start.Op() != ir.OpConst || r.Start.DType() != r.Result.DType() || r.Body.DType() != r.Result.DType() {
			return errors.New("a carried value does not start at a constant, or changes its type")
		}
	}
	for _, s := range k.Stores {
		if s.Value.DType() != s.Tensor.DType() || slices.ContainsFunc(k.Reads(), func(read *ir.Expr) bool { return read.Tensor() == s.Tensor }) {
			return fmt.Errorf("it stores a value of another type in %q, or reads it back from memory", s.Tensor.Name())
		}
	}
	return nil
}
