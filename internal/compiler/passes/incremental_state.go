package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// inStateOrder moves the subscript or the length of the streamed axis to where a history has it.
func inStateOrder(at []ir.Index, time int) []ir.Index {
	return slices.Insert(slices.Delete(slices.Clone(at), time, time+1), ir.HistoryAxis(len(at)), at[time])
}

func (d *derivation) grows(t *ir.Tensor) bool { return d.needs[t].history == wholePast }

// appendTo adds the stage that writes to a state, and returns the state as it then is.
func (d *derivation) appendTo(state *ir.Tensor, shape ir.Shape, body func(i []ir.Index) (target []ir.Index, value *ir.Expr)) *ir.Tensor {
	axes := ir.NewVars("i", shape)
	target, value := body(ir.Indices(axes))
	out := ir.NewTensor(ir.Computed, state.Name(), state.DType(), state.Shape()...)
	return d.b.Add("", nil, ir.Stage{Kind: ir.Append, Out: out, Base: state, Axes: axes, Target: target, Body: value})
}

// historyOf returns the rows of t up to this step's last: all of them, or a ring with room for a window and a chunk.
func (d *derivation) historyOf(t *ir.Tensor) *ir.Tensor {
	if d.histories[t] != nil {
		return d.histories[t]
	}
	rows, time := d.rowsOf(t), d.needs[t].time
	_, last := d.position.Bounds()
	shape, room := rows.Lengths(), min(d.needs[t].history, last)+d.Chunk
	shape[time], d.Grows, d.Rewinds = ir.Fixed(room), d.Grows || d.grows(t), d.Rewinds && d.grows(t)
	state := d.newState(ir.HistoryPrefix, t.DType(), ir.Shape(inStateOrder(shape, time)).Extents())
	d.histories[t] = d.appendTo(state, rows.Lengths(), func(i []ir.Index) ([]ir.Index, *ir.Expr) {
		return inStateOrder(slices.Replace(slices.Clone(i), time, time+1, d.position.Add(i[time]).Mod(room)), time), rows.At(i...)
	})
	return d.histories[t]
}

// carried reads one of the last rows that t had before this step, at a negative subscript. The state has two sets of them, which
// steps take in turn, so that this one's may be written while those are still read.
func (d *derivation) carried(t *ir.Tensor, count int, fill float64, at []ir.Index) *ir.Expr {
	time := d.needs[t].time
	if d.carries[t] == nil {
		shape := slices.Replace(t.Lengths(), time, time+1, ir.Fixed(count))
		d.carries[t], d.Rewinds = d.newState(ir.CarryPrefix, t.DType(), append([]int{2}, shape.Extents()...)), false
	}
	return d.carries[t].AtOr(fill, slices.Concat([]ir.Index{d.turn}, at[:time], []ir.Index{at[time].Plus(count)}, at[time+1:])...)
}

// carryOn keeps the last rows of t for the next step. After a short step some of those are carried ones.
func (d *derivation) carryOn(t *ir.Tensor, count int) {
	rows, time := d.rowsOf(t), d.needs[t].time
	d.appendTo(d.carries[t], slices.Replace(rows.Lengths(), time, time+1, ir.Fixed(count)), func(i []ir.Index) ([]ir.Index, *ir.Expr) {
		at := slices.Replace(slices.Clone(i), time, time+1, i[time].Add(d.Count).Plus(-count))
		return append([]ir.Index{ir.Fixed(1).Sub(d.turn)}, i...), ir.Select(notNegative(at[time]), rows.At(at...), d.carried(t, count, 0, at))
	})
}

// resumeScan has a scan along the streamed axis, whose stage has just been added, go on from the step before.
func (d *derivation) resumeScan(s *ir.Stage) {
	own := d.rows[s.Out]
	d.rows[s.Out] = d.b.Map(own.Name(), own.Lengths(), func(i []ir.Index) *ir.Expr {
		before := d.carried(s.Out, 1, 0, slices.Replace(slices.Clone(i), s.Along, s.Along+1, ir.Fixed(-1)))
		before = ir.Select(notNegative(d.position.Plus(-1)), before, s.Reducer.Identity(own.DType()))
		return ir.Binary(s.Reducer.Op(), before, own.At(i...)).Cast(own.DType())
	})
	d.carryOn(s.Out, 1)
}
