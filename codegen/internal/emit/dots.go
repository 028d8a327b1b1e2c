package emit

import (
	"slices"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/ir"
)

// Multiplication names the C functions that multiply the bytes in two vectors of words.
type Multiplication struct {
	// Dot takes a sum and the two vectors, and returns the sum with their products.
	Dot string
	// Pairs, if there is no Dot, takes the two vectors and gives sums of 16 bits. Add may put Run of those
	// together before Widen, which takes a sum and such a vector, must add them to the sum.
	Pairs, Add, Widen string
	Run               int
}

// scalarDots names the functions that a dialect's templates have for scalars.
var scalarDots = map[ir.Op]string{ir.OpDot: "dot_bytes", ir.OpDotSigned: "dot_signed_bytes", ir.OpDotHalves: "dot_halves"}

func isDot(x *ir.Expr) bool { return x.Op().IsDot() }

// IsSumOfDots reports whether x is a dot, or adds some up.
func IsSumOfDots(x *ir.Expr) bool {
	return isDot(x) || x.Op() == ir.OpAdd && slices.ContainsFunc(x.Args(), IsSumOfDots)
}

// Dots computes sums of dots that have one form, for Value to find. It takes the same step in each before
// the next step in any, so that they share operands while those are in registers, and none waits for itself.
func (e *Emitter) Dots(sums ...*ir.Expr) {
	chains, steps := make([]*dotChain, len(sums)), 0
	for n, sum := range sums {
		chains[n] = e.newDotChain(sum)
		steps = max(steps, len(chains[n].dots))
	}
	for step := range steps {
		for _, c := range chains {
			if step < len(c.dots) {
				c.take(step)
			}
		}
	}
	for n, c := range chains {
		e.scopes[e.depth()].values[sums[n].Key()] = e.Declared(c.total)
	}
}

// dotChain is a sum of dots that is being computed.
type dotChain struct {
	*Emitter
	vector       bool
	dots         []*ir.Expr
	start        *ir.Expr // the other addends
	total, pairs cast.Expr
	pending      int // dots in pairs
}

func (e *Emitter) newDotChain(sum *ir.Expr) *dotChain {
	c := &dotChain{Emitter: e, vector: e.LaneAmong(sum.Vars()) != nil, start: ir.Const(sum.DType(), 0)}
	for _, addend := range sum.Addends() {
		if isDot(addend) {
			c.dots = append(c.dots, addend)
		} else {
			c.start = c.start.Add(addend)
		}
	}
	return c
}

func (c *dotChain) operand(x *ir.Expr) cast.Expr {
	if c.vector {
		return c.Emitter.vector(x).Expr
	}
	return c.Value(x).Expr
}

// add calls a function that takes the total so far, and gives the next.
func (c *dotChain) add(function string, args ...cast.Expr) {
	if c.total == nil {
		c.total = c.operand(c.start)
	}
	call := cast.Call(function, append([]cast.Expr{c.total}, args...)...)
	c.total = c.define("t", constant(c.typeOf(c.start.DType(), c.vector)), call, Value{depth: c.depth()}).Expr
}

func (c *dotChain) take(step int) {
	dot := c.dots[step]
	how := Multiplication{Dot: scalarDots[dot.Op()]}
	if c.vector {
		how = c.Multiplication(dot)
	}
	a, b := c.operand(dot.Args()[0]), c.operand(dot.Args()[1])
	if how.Dot != "" {
		c.add(how.Dot, a, b)
		return
	}
	pairs := cast.Call(how.Pairs, a, b)
	if c.pending > 0 {
		pairs = cast.Call(how.Add, c.pairs, pairs)
	}
	c.pairs, c.pending = c.define("t", constant(VectorType(ir.I32)), pairs, Value{depth: c.depth()}).Expr, c.pending+1
	if c.pending == how.Run || step == len(c.dots)-1 || c.dots[step+1].Number() != dot.Number() {
		c.add(how.Widen, c.pairs)
		c.pending = 0
	}
}
