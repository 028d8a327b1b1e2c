package judge

import (
	"fmt"
	"math/rand/v2"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Loops returns recurrences whose rows are independent or nearly so, and loops that have been unrolled.
func Loops() []Case {
	cases := []Case{{"carried integers", carriedIntegers}, {"unrolled steps", unrolledSteps}, {"selective scan", selectiveScan}}
	for seed := range 4 {
		cases = append(cases, Case{fmt.Sprint("recurrence ", seed), func(m *maker) { recurrence(m, seed) }})
	}
	return cases
}

// recurrence has two states on a cycle, which read one another up to three steps back.
// Odd seeds run from the end. From seed 2 on there is a window of steps, and from 3 on rows read their neighbours.
func recurrence(m *maker, seed int) {
	random, back := rand.New(rand.NewPCG(uint64(seed), 7)), 2*(seed%2)-1
	shape := []int{2, 19 + random.IntN(20), 5 + random.IntN(40)}
	x, rate, first := m.input(shape...), m.param(shape[2]), len(m.Program().Stages)
	a, b := ir.NewTensor(ir.Computed, "a", m.Float(), shape...), ir.NewTensor(ir.Computed, "b", m.Float(), shape...)
	earlier := func(t *ir.Tensor, i []ir.Index) *ir.Expr {
		return t.AtOr(float64(random.IntN(2)), i[0], i[1].Plus(back*(1+random.IntN(3))), i[2])
	}
	m.Define(a, func(i []ir.Index) *ir.Expr { return b.At(i...).Tanh().Sub(earlier(a, i).Mul(ir.Num(0.25))) })
	window := x
	if seed >= 2 {
		window = m.Reduce("window", ir.Sum, ir.Dims(shape...), ir.Dims(3), func(i, k []ir.Index) *ir.Expr {
			return a.At(i[0], i[1].AddTimes(k[0].Plus(1), back), i[2].Plus(seed-2)).Mul(rate.At(k[0])).Mul(ir.Num(0.1))
		})
	}
	m.Define(b, func(i []ir.Index) *ir.Expr {
		return rate.At(i[2]).Sigmoid().Mul(earlier(b, i)).Add(earlier(a, i).Mul(x.At(i...)).Mul(ir.Num(0.3))).Add(window.At(i...))
	})
	if err := m.Program().CloseCycles(first); err != nil {
		m.t.Fatal(err)
	}
	m.differentiate(m.apply(a, (*ir.Expr).Tanh))
}

// selectiveScan has states that a sum reads across, with and without gradients, and states of which only the last or the largest is read.
func selectiveScan(m *maker) {
	const steps, width, states = 21, 19, 3
	scan := func() *ir.Tensor {
		x, rate, h := m.input(2, steps, width), m.param(width, states), ir.NewTensor(ir.Computed, "h", m.Float(), steps, 2, width, states)
		m.Loop(ir.Fixed(steps), false, func(step ir.Index) {
			m.Define(h, func(i []ir.Index) *ir.Expr {
				return rate.At(i[2], i[3]).Sigmoid().Mul(h.At(step.Plus(-1), i[1], i[2], i[3])).Add(x.At(i[1], step, i[2]))
			})
		})
		return h
	}
	across := func(h *ir.Tensor) *ir.Tensor {
		c := m.input(2, steps, states)
		return m.apply(m.Reduce("y", ir.Sum, ir.Dims(2, steps, width), ir.Dims(states), func(i, k []ir.Index) *ir.Expr {
			return h.At(i[1], i[0], i[2], k[0]).Mul(c.At(i[0], i[1], k[0]))
		}), (*ir.Expr).Tanh)
	}
	m.differentiate(across(scan()))
	m.output(across(scan()), m.must(ops.Reduce(m.Builder, ir.Max, scan(), []int{0}, false)))
	m.output(m.must(ops.Slice(m.Builder, scan(), ops.Range{Start: ir.Fixed(steps - 1), Step: 1, Count: ir.Fixed(1)})))
}

// carriedIntegers carries a flag, and a position from which the next is looked up.
func carriedIntegers(m *maker) {
	const steps, rows = 21, 13
	table, x := m.cycling(ir.I64, []float64{3, 0, 4, 1, 2, 7}, rows, 6), m.input(steps, rows)
	at, odd := ir.NewTensor(ir.Computed, "at", ir.I64, steps, rows), ir.NewTensor(ir.Computed, "odd", ir.Bool, steps, rows)
	m.Loop(ir.Fixed(steps), false, func(step ir.Index) {
		m.Define(at, func(i []ir.Index) *ir.Expr {
			return table.At(i[1], at.At(step.Plus(-1), i[1]).Index()).Add(odd.At(step.Plus(-1), i[1]).Cast(ir.I64))
		})
		m.Define(odd, func(i []ir.Index) *ir.Expr {
			return ir.Binary(ir.OpXor, odd.AtOr(1, step.Plus(-1), i[1]), x.At(i...).Less(ir.Num(0)).And(at.At(i...).Less(ir.Num(3))))
		})
	})
	m.output(at, odd)
}

// unrolledSteps reads, in each step of a loop, tensors many times: side by side, on a diagonal, and where data says.
func unrolledSteps(m *maker) {
	const steps, rows, inner = 3, 9, 18
	x, w, table := m.input(steps, rows, 2*inner), m.param(inner, inner), m.param(5)
	picks := m.cycling(ir.I64, []float64{1, 4, 0, 2, 2, 9, 3}, rows, inner)
	state := ir.NewTensor(ir.Computed, "state", m.Float(), steps, rows)
	m.Loop(ir.Fixed(steps), false, func(step ir.Index) {
		m.Define(state, func(i []ir.Index) *ir.Expr {
			v := state.At(step.Plus(-1), i[1])
			for n := range inner {
				j := ir.Fixed(n)
				v = v.Mul(w.At(j, j)).Add(x.At(step, i[1], j.Times(2))).Add(table.At(picks.At(i[1], j).Index())).Mul(ir.Num(0.5))
			}
			return v
		})
	})
	m.differentiate(state)
}
