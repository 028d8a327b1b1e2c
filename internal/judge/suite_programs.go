package judge

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Programs returns seeded random programs that no layer would write: any
// reducer over any subscripts, strided, reversed, divided or out of range.
// Those with an even seed have gradients.
func Programs(firstSeed, count int) []Case {
	var cases []Case
	for seed := firstSeed; seed < firstSeed+count; seed++ {
		cases = append(cases, Case{fmt.Sprint("program ", seed), func(m *maker) {
			p := newProgramMaker(m, seed)
			for range 5 {
				p.made = append(p.made, p.stage())
			}
			if seed%2 == 0 {
				m.differentiate(p.made[len(p.made)-1])
			} else {
				m.output(p.made[len(p.made)-1], p.made[p.IntN(len(p.made)-1)])
			}
		}})
	}
	return cases
}

type programMaker struct {
	netMaker
	sizes []int // few, so that shapes often agree and stages fuse
	made  []*ir.Tensor
}

func newProgramMaker(m *maker, seed int) *programMaker {
	p := &programMaker{netMaker: netMaker{m, rand.New(rand.NewPCG(uint64(seed), 11))}}
	for range 4 {
		p.sizes = append(p.sizes, p.pick(1, 2, 3, 4, 6, 7, 8, 12, 16, 19, 32))
	}
	return p
}

func (p *programMaker) shape(rank int) []int {
	shape := make([]int, rank)
	for d := range shape {
		shape[d] = p.pick(p.sizes...)
	}
	return shape
}

func (p *programMaker) stage() *ir.Tensor {
	shape := p.shape(1 + p.IntN(3))
	if len(p.made) > 0 && p.IntN(2) == 0 {
		shape = p.made[len(p.made)-1].Shape()
	}
	if p.IntN(3) == 0 {
		return p.Map("map", ir.Dims(shape...), func(i []ir.Index) *ir.Expr { return p.body(i).Tanh() })
	}

	reducer, over := []ir.Reducer{ir.Sum, ir.Sum, ir.Sum, ir.Max}[p.IntN(4)], p.shape(1+p.IntN(2)*(3-len(shape))/2)
	if p.IntN(3) == 0 {
		over = append(over, 3)
	}
	// Where tanh is within a rounding error of 1, its gradient in float32 is all noise. So a long sum is scaled down.
	scale := ir.Num(min(1, 10/float64(ir.Dims(over...).Usual())))
	y := p.Reduce("reduce", reducer, ir.Dims(shape...), ir.Dims(over...), func(i, k []ir.Index) *ir.Expr { return p.body(slices.Concat(i, k)) })
	return p.squash(p.apply(y, func(x *ir.Expr) *ir.Expr { return x.Mul(scale) }))
}

// squash keeps errors from growing from stage to stage.
func (p *programMaker) squash(t *ir.Tensor) *ir.Tensor {
	return p.apply(t, func(x *ir.Expr) *ir.Expr { return x.Mul(ir.Num(0.2)).Tanh() })
}

func (p *programMaker) body(vars []ir.Index) *ir.Expr {
	a, b := p.read(vars, len(p.made)-1), p.read(vars, p.IntN(2*len(p.made)+1))
	switch p.IntN(6) {
	case 0:
		return a.Add(b)
	case 1:
		return a.Sub(b).Mul(a.Sub(b))
	case 2:
		return ir.Select(ir.InRange(p.subscript(vars), 5), a, b)
	}
	return a.Mul(b)
}

// read reads the n'th stage's tensor, or a new one if there is no such stage.
func (p *programMaker) read(vars []ir.Index, n int) *ir.Expr {
	var t *ir.Tensor
	if n >= 0 && n < len(p.made) {
		t = p.made[n]
	} else {
		t = p.random([]ir.Role{ir.Input, ir.Param}[p.IntN(2)], p.shape(1+p.IntN(3))...)
	}
	at := p.subscripts(t, vars)
	return t.AtOr([]float64{0, 0, 0.5}[p.IntN(3)], at...)
}

// subscripts mostly gives each axis of t a variable of its size.
func (p *programMaker) subscripts(t *ir.Tensor, vars []ir.Index) []ir.Index {
	at, unused := make([]ir.Index, t.Rank()), slices.Clone(vars)
	if p.IntN(2) == 0 {
		p.Shuffle(len(unused), func(i, j int) { unused[i], unused[j] = unused[j], unused[i] })
	}
	for d := range at {
		fits := slices.IndexFunc(unused, func(i ir.Index) bool { return i.Within(t.Dim(d)) && !i.Within(t.Dim(d)-1) })
		if at[d] = p.subscript(vars); fits >= 0 && p.IntN(6) > 0 {
			at[d], unused = unused[fits], slices.Delete(unused, fits, fits+1)
		}
	}
	return at
}

func (p *programMaker) subscript(vars []ir.Index) ir.Index {
	a, b, n := vars[p.IntN(len(vars))], vars[len(vars)-1], p.pick(2, 3, 4, 8)
	return []ir.Index{
		a, a.Plus(p.IntN(7) - 3), a.Add(b).Plus(-1), a.Times(2).Add(b),
		a.Div(n), a.Mod(n), ir.Fixed(n).Sub(a), a.Plus(1).Div(n), ir.Fixed(0),
	}[p.IntN(9)]
}
