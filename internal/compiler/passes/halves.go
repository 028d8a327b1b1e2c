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

// halfOf returns the bits of the bfloat16 nearest to x, and of the even one in a tie.
func halfOf(x *ir.Expr) *ir.Expr {
	const quietNaN = 0x7fc0
	bits, position := x.Bits(), ir.Num(halfBits)
	nearest := bits.Add(bits.Field(position, 1).Add(ir.Num(lowerHalf/2))).Field(position, lowerHalf)
	return ir.Select(x.Equal(x), nearest, ir.Num(quietNaN))
}

func fromHalf(bits *ir.Expr) *ir.Expr {
	return ir.Binary(ir.OpShiftLeft, bits, ir.Num(halfBits)).FromBits()
}

// toHalves adds t as pairs of bfloat16 along an axis, and returns its decoder.
func (q *quantiser) toHalves(t *ir.Tensor, summed []int) func([]ir.Index) *ir.Expr {
	d := summed[0]
	pairs := q.b.Map(t.Name()+".pairs", replacedAt(t.Lengths(), d, ir.Fixed(ceilDiv(t.Dim(d), 2))), func(i []ir.Index) *ir.Expr {
		half := func(n int) *ir.Expr { return halfOf(t.At(replacedAt(i, d, i[d].Times(2).Plus(n))...)) }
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
// The terms of a pair are a vector apart, so that words are made from whole vectors.
func (p *wordProduct) multiplyHalves() bool {
	const apart = 16
	if !p.Halves || !p.Coarse || !p.suits(2*apart) {
		return false
	}
	wordsOf := func(depth int) int { return ceilDiv(depth, 2*apart) * apart }
	pair := func(word ir.Index, half func(position ir.Index) *ir.Expr) *ir.Expr {
		first := word.AddTimes(word.Div(apart), apart)
		return ir.Word(half(first), half(first.Plus(apart)))
	}
	x, word := p.data.Tensor(), ir.NewVar("k", wordsOf(p.depth.Extent()))
	data := p.b.Map(x.Name()+".pairs", replacedAt(x.Lengths(), p.axis, ir.Fixed(wordsOf(x.Dim(p.axis)))), func(i []ir.Index) *ir.Expr {
		return pair(i[p.axis], func(position ir.Index) *ir.Expr { return halfOf(x.At(replacedAt(i, p.axis, position)...)) })
	})
	at, over := p.data.Indices(), p.divided(word)
	left := data.At(replacedAt(at, p.axis, at[p.axis].Sub(p.depth.Index()).Div(2).Add(word.Index()))...)
	right := p.stage("words", slices.Concat(p.Axes, over), nil, pair(word.Index(), func(position ir.Index) *ir.Expr { return p.code(position, 0) }))
	p.b.Add("", nil, ir.Stage{Kind: ir.Reduce, Out: p.Out, Axes: p.Axes, Over: over, Body: ir.Dot(ir.OpDotHalves, left, right, 0)})
	return true
}
