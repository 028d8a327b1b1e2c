package judge

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Steps returns seeded random programs that add to Programs what has an order or
// another type: loops, scans, scatters, integers, bools and updates of parameters.
func Steps(firstSeed, count int) []Case {
	var cases []Case
	for seed := firstSeed; seed < firstSeed+count; seed++ {
		cases = append(cases, Case{fmt.Sprint("step ", seed), func(m *maker) {
			p := newProgramMaker(m, seed)
			stages := []func() *ir.Tensor{p.stage, p.stage, p.recurrence, p.scan, p.scatter, p.discrete, p.view}
			for range 5 {
				p.made = append(p.made, stages[p.IntN(len(stages))]())
			}
			last := p.made[len(p.made)-1]
			p.update()
			if m.output(p.made[p.IntN(len(p.made))]); seed%2 == 0 {
				m.differentiate(last)
			} else {
				m.output(last)
			}
		}})
	}
	return cases
}

// recurrence returns a state that depends on itself one or two steps before.
func (p *programMaker) recurrence() *ir.Tensor {
	shape := append([]int{p.pick(1, 2, 5)}, p.shape(p.IntN(3))...)
	state, reverse := ir.NewTensor(ir.Computed, "state", p.Float(), shape...), p.IntN(2) == 0
	earlier := func(at []ir.Index) *ir.Expr {
		lag := p.pick(1, 1, 2)
		if reverse {
			lag = -lag
		}
		return state.AtOr(float64(p.IntN(2)), append([]ir.Index{at[0].Plus(-lag)}, at[1:len(shape)]...)...)
	}
	p.Loop(ir.Fixed(shape[0]), reverse, func(ir.Index) {
		mixed := p.Reduce("mixed", ir.Sum, ir.Dims(shape...), ir.Dims(p.shape(1)...), func(i, k []ir.Index) *ir.Expr {
			at := slices.Clone(i)
			if len(at) > 1 {
				at[len(at)-1] = k[0]
			}
			return earlier(at).Mul(p.read(slices.Concat(i, k), p.IntN(2*len(p.made)+1)))
		})
		p.Define(state, func(i []ir.Index) *ir.Expr {
			return mixed.At(i...).Add(earlier(i)).Mul(ir.Num(0.2)).Add(p.body(i)).Tanh()
		})
	})
	return state
}

func (p *programMaker) scan() *ir.Tensor {
	shape := p.shape(1 + p.IntN(3))
	return p.squash(p.Scan("scan", ir.Sum, ir.Dims(shape...), p.IntN(len(shape)), p.body))
}

func (p *programMaker) scatter() *ir.Tensor {
	shape, over := p.shape(2), p.shape(1+p.IntN(3))
	places := p.cycling(ir.I32, []float64{2, 0, -1, 5, 2, 40, 1}, over[0])
	return p.squash(p.Scatter("scatter", ir.Sum, ir.Dims(shape...), ir.Dims(over...), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
		target := []ir.Index{p.subscript(k), p.subscript(k), places.At(k[0]).Index()}
		p.Shuffle(len(target), func(i, j int) { target[i], target[j] = target[j], target[i] })
		return target[:2], p.body(k)
	}))
}

// discrete returns floats that a reduction of integers or bools scales and selects.
func (p *programMaker) discrete() *ir.Tensor {
	dtype, shape := []ir.DType{ir.I32, ir.I64, ir.U8, ir.Bool}[p.IntN(4)], p.shape(1+p.IntN(2))
	x := p.cycling(dtype, []float64{3, 0, 7, 1, 0, 0, 2, 5, 0, 1, 4}, p.shape(2)...)
	reducer := []ir.Reducer{ir.Sum, ir.Max, ir.Min, ir.ArgMax, ir.ArgMin}[p.IntN(5)]
	reduced := p.Reduce("discrete", reducer, ir.Dims(shape...), ir.Dims(p.shape(1)...), func(i, k []ir.Index) *ir.Expr {
		return x.AtOr(1, p.subscripts(x, slices.Concat(i, k))...)
	})
	return p.squash(p.Map("scaled", ir.Dims(shape...), func(i []ir.Index) *ir.Expr {
		n := reduced.At(i...)
		return ir.Select(n, p.body(i).Mul(n), p.body(i))
	}))
}

// view returns a tensor that only moves elements, from one source or two.
func (p *programMaker) view() *ir.Tensor {
	return p.Map("view", ir.Dims(p.shape(1+p.IntN(3))...), func(i []ir.Index) *ir.Expr {
		return ir.Select(ir.InRange(i[0], p.pick(2, 4, 64)), p.read(i, len(p.made)-1), p.read(i, p.IntN(2*len(p.made)+1)))
	})
}

// update gives most parameters a new value, which may come from any element of itself and of the others.
func (p *programMaker) update() {
	params := slices.DeleteFunc(slices.Clone(p.floats), func(t *ir.Tensor) bool { return t.Role() != ir.Param || p.IntN(4) == 0 })
	for _, target := range params {
		value := p.Map("new", target.Lengths(), func(i []ir.Index) *ir.Expr {
			other := params[p.IntN(len(params))]
			return target.At(i...).Add(other.At(p.subscripts(other, i)...)).Add(p.read(i, p.IntN(len(p.made))))
		})
		p.Program().Updates = append(p.Program().Updates, ir.Update{Target: target, Value: value})
	}
}
