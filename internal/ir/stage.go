package ir

import (
	"math"
	"slices"
)

// Kind is the form of a stage.
type Kind uint8

// The kinds of stage.
const (
	// Map is Out[Axes] = Body.
	Map Kind = iota
	// Reduce is Out[Axes] = the Reducer, for all values of Over, of Body.
	Reduce
	// Scatter starts Out at the Reducer's identity. Then, for all values of Over
	// in row-major order, it combines Body into Out[Target], unless that lies outside.
	Scatter
	// Scan is Out[Axes] = the Reducer of Body up to and including this position on the axis Along.
	Scan
	// Sort is Out[Axes] = the position on the axis Along of the element of Body
	// that ranks here: in rising order for ArgMin, and falling for ArgMax.
	// Equal elements keep their order, and NaN counts as the largest.
	Sort
	// Append makes Out the State Base with Out[Target] = Body, for all values of Axes. The next run finds it in Base.
	// It works in place, so Base may be read only where this run does not write.
	Append
	// Streamed is no stage's kind, but that of the kernel which the stages of a Stream become.
	Streamed
	// Sweep is likewise that of the kernel which a Loop becomes, if its rows are independent and its stages element-wise.
	Sweep
)

// IsOrdered reports whether stages of this kind take their points in an order. In the others each element stands alone.
func (k Kind) IsOrdered() bool { return k != Map && k != Reduce }

// Reducer says how values are combined. NaN comes through each of them.
type Reducer uint8

// The reducers. ArgMax and ArgMin give the row-major position in Over of the
// first extreme value, or of the first NaN.
const (
	Sum Reducer = iota
	Product
	Max
	Min
	ArgMax
	ArgMin
)

// String returns the reducer's name.
func (r Reducer) String() string {
	return [...]string{"sum", "product", "max", "min", "argmax", "argmin"}[r]
}

// IsArg reports whether r gives a position and not a value.
func (r Reducer) IsArg() bool { return r == ArgMax || r == ArgMin }

// Op returns the operation that combines two values.
func (r Reducer) Op() Op { return [...]Op{OpAdd, OpMul, OpMax, OpMin, OpMax, OpMin}[r] }

// Identity returns the value that r starts from.
func (r Reducer) Identity(dtype DType) *Expr {
	low, high := dtype.limits()
	return Const(dtype, [...]float64{0, 1, low, high, low, high}[r])
}

// Loop runs its stages, which are consecutive in the program, once for each
// value of Step. Their tensors have the step as axis 0. A stage in the loop
// reads such a tensor at Step, if an earlier stage defines it, or at a step
// that ran before, a distance away that does not depend on Step.
type Loop struct {
	Step    *Var
	Reverse bool // Step counts down
}

// Stream joins consecutive reductions, so that the scores which they reduce are never stored. It changes no result.
// Its stages share their variables. The inner ones come first, and have an element for each row and each of Over.
// The outer ones read those there, and reduce across Over, for each row and perhaps each Column.
type Stream struct {
	// Rows ends with the row proper, and Over with the variable along which blocks of scores follow one another.
	Rows, Over []*Var
	Column     *Var // or nil
	// Outside First and up to End along that variable, all of a row's terms are the identity.
	First, End *Expr
}

// Live estimates the share of the scores that lie between First and End, as far as that does not depend on data.
func (s *Stream) Live() float64 {
	const samples = 16
	row, keys, live := s.Rows[len(s.Rows)-1], s.Over[len(s.Over)-1].size.Usual(), 0.0
	for n := range samples {
		at := Bind(s.Rows, make([]Index, len(s.Rows)))
		at[row] = Fixed((2*n + 1) * row.size.Usual() / (2 * samples))
		first, _ := s.First.Substitute(at).Index().Typical().Bounds()
		_, end := s.End.Substitute(at).Index().Typical().Bounds()
		live += float64(max(end-first, 0))
	}
	return min(1, live/samples/float64(keys))
}

// IsInner reports whether s is one of a stream's inner stages.
func (s *Stage) IsInner() bool {
	return s.Stream != nil && slices.Contains(s.Axes, s.Stream.Over[len(s.Stream.Over)-1])
}

// NewAxes returns the variables of a stage of the given shape. In a loop, which may be nil, the first is its step.
func NewAxes(shape Shape, loop *Loop) []*Var {
	axes := NewVars("i", shape)
	if loop != nil && len(axes) > 0 {
		axes[0] = loop.Step
	}
	return axes
}

// Stage defines one tensor.
type Stage struct {
	Kind    Kind
	Out     *Tensor
	Axes    []*Var // one for each axis of Out, but see Scatter and Append
	Over    []*Var // in a Reduce or Scatter
	Target  []Index
	Base    *Tensor // of an Append
	Along   int
	Reducer Reducer
	Body    *Expr
	Loop    *Loop   // if not nil, Axes[0] or Target[0] is its Step
	Stream  *Stream // if not nil, it runs with the other stages of that stream
	Layer   string  // for reports and errors
	// Coarse lets a product with quantised weights round its other factor to 8 bits. The evaluator does not.
	Coarse bool
	// Phase never falls along a program. No kernel holds stages of two phases,
	// so a caller can stop between them.
	Phase int
}

// Rewrite returns a copy of s with Expr.Rewrite applied to its body and target.
func (s *Stage) Rewrite(rule func(*Expr) *Expr) *Stage {
	return s.rewrite(&rewriter{rule: rule})
}

// Substitute returns a copy of s with variables replaced in its body and target.
func (s *Stage) Substitute(values map[*Var]Index) *Stage {
	return s.rewrite(&rewriter{values: values})
}

func (s *Stage) rewrite(r *rewriter) *Stage {
	rewritten := *s
	rewritten.Body, rewritten.Target = r.expr(s.Body), slices.Clone(s.Target)
	for d, i := range s.Target {
		rewritten.Target[d] = r.index(i)
	}
	return &rewritten
}

// nodes returns the Nodes of the target's data and of the body.
func (s *Stage) nodes() []*Expr {
	var w walker
	for _, i := range s.Target {
		w.index(i)
	}
	if s.Stream != nil {
		w.expr(s.Stream.First)
		w.expr(s.Stream.End)
	}
	if w.nodes == nil {
		return s.Body.allNodes()
	}
	w.expr(s.Body)
	return w.nodes
}

// Reads returns the distinct reads in s, those inside subscripts too.
func (s *Stage) Reads() []*Expr {
	reads := make([]*Expr, 0, 4)
	for _, e := range s.nodes() {
		if e.op == OpRead {
			reads = append(reads, e)
		}
	}
	return reads
}

// Written returns the subscripts at which s writes its tensor.
func (s *Stage) Written() []Index {
	if s.Kind == Scatter || s.Kind == Append {
		return s.Target
	}
	return Indices(s.Axes)
}

// Vars returns all the variables that s runs over.
func (s *Stage) Vars() []*Var {
	if s.Kind == Scatter && s.Loop != nil {
		return append([]*Var{s.Loop.Step}, s.Over...)
	}
	return slices.Concat(s.Axes, s.Over)
}

// Extents returns the extent of each variable.
func Extents(vars []*Var) []int {
	extents := make([]int, len(vars))
	for d, v := range vars {
		extents[d] = v.extent
	}
	return extents
}

// ShapeOf returns the Size of each variable.
func ShapeOf(vars []*Var) Shape {
	shape := make(Shape, len(vars))
	for d, v := range vars {
		shape[d] = v.size
	}
	return shape
}

// Usual is Volume at the typical sizes.
func Usual(vars ...*Var) int {
	if !slices.ContainsFunc(vars, (*Var).IsLimited) {
		return Volume(vars)
	}
	return ShapeOf(vars).Usual()
}

// Volume returns the most combinations of values that the variables have, or math.MaxInt if more.
func Volume(vars []*Var) int {
	volume := 1.0
	for _, v := range vars {
		volume *= float64(v.extent)
	}
	if volume >= 1<<53 {
		return math.MaxInt
	}
	return int(volume)
}
