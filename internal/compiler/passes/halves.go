package passes

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// A bfloat16 is the upper half of a float32, so a word holds two.
const (
	halfBits  = ir.WordBits / 2
	lowerHalf = 1<<halfBits - 1
)

func fromHalf(bits *ir.Expr) *ir.Expr {
	return ir.Binary(ir.OpShiftLeft, bits, ir.Num(halfBits)).FromBits()
}

// toHalves adds t as pairs of bfloat16 along an axis, and returns its decoder.
func (q *quantiser) toHalves(t *ir.Tensor, summed []int) func([]ir.Index) *ir.Expr {
	d := summed[0]
	pairs := q.b.Map(t.Name()+".pairs", replacedAt(t.Lengths(), d, ir.Fixed(ceilDiv(t.Dim(d), 2))), func(i []ir.Index) *ir.Expr {
		half := func(n int) *ir.Expr { return t.At(replacedAt(i, d, i[d].Times(2).Plus(n))...).Half() }
		return ir.Word(half(0), half(1))
	})
	q.stored = append(q.stored, pairs)
	return func(i []ir.Index) *ir.Expr {
		return fromHalf(pairs.At(replacedAt(i, d, i[d].Div(2))...).Field(ir.Value(i[d].Mod(2).Times(halfBits)), lowerHalf))
	}
}

// matchHalves returns the codes of a tensor of bfloat16, which stand for themselves, or nil.
func matchHalves(e *ir.Expr) *coded {
	if e.Op() != ir.OpFromBits || e.Args()[0].Op() != ir.OpShiftLeft || !e.Args()[0].Args()[1].Is(halfBits) {
		return nil
	}
	return &coded{code: e.Args()[0].Args()[0], origin: ir.Const(ir.I32, 0), scale: ir.Const(ir.F32, 1), codes: interval{0, math.MaxUint16}}
}

// areHalves reports whether c's codes are bfloat16, and no integers.
func (c *coded) areHalves() bool { return !c.codes.fits(8) }

// halfIn returns the first or second bfloat16 of a word.
func halfIn(word *ir.Expr, n int) *ir.Expr {
	if n == 0 {
		return fromHalf(word.Field(ir.Num(0), -1))
	}
	return word.Field(ir.Num(0), ^lowerHalf).FromBits()
}

// multiplyHalves rounds the data to bfloat16 too, for a multiplier that takes pairs of them.
// The rounding is element-wise, so it can be the epilogue of the kernel that makes the data.
func (p *wordProduct) multiplyHalves() bool {
	if !p.Halves || !p.Coarse || !p.suits(2) {
		return false
	}
	x, word := p.data.Tensor(), ir.NewVar("k", ceilDiv(p.depth.Extent(), 2))
	halves := p.b.Map(x.Name()+".halves", replacedAt(x.Lengths(), p.axis, ir.Fixed(2*ceilDiv(x.Dim(p.axis), 2))), func(i []ir.Index) *ir.Expr {
		return x.At(i...).Half().Cast(ir.U16)
	})
	if x.Lengths().Usual() >= minHalvedResidual {
		p.halves[x] = halves
	}
	data, first, over := halves.At(p.data.Indices()...), word.Index().Times(2), p.divided(word)
	left := ir.Word(p.term(data, first), p.term(data, first.Plus(1)))
	right := p.stage("words", slices.Concat(p.Axes, over), nil, ir.Word(p.code(first, 0), p.code(first.Plus(1), 0)))
	p.b.Add("", nil, ir.Stage{Kind: ir.Reduce, Out: p.Out, Axes: p.Axes, Over: over, Body: ir.Dot(ir.OpDotHalves, left, right, 0)})
	return true
}

// minHalvedResidual is the fewest elements whose traffic is worth their bits.
const minHalvedResidual = 1 << 16

// addHalves has a residual connection add the halves that a product has made of its data, so that the floats need not be stored.
func addHalves(b *ir.Builder, s *ir.Stage, halves map[*ir.Tensor]*ir.Tensor) bool {
	isRounded := func(e *ir.Expr) bool { return halves[e.Tensor()] != nil && e.Number() == 0 }
	if s.Kind != ir.Map || s.Body.Op() != ir.OpAdd || !slices.ContainsFunc(s.Body.Args(), isRounded) {
		return false
	}
	b.Add("", nil, *s.Rewrite(func(e *ir.Expr) *ir.Expr {
		if !isRounded(e) {
			return e
		}
		return fromHalf(halves[e.Tensor()].At(e.Indices()...).Cast(ir.I32))
	}))
	return true
}
