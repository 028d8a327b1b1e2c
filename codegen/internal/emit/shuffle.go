package emit

import (
	"slices"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/ir"
)

// shuffle returns the vector whose lane l is lane pick(l) of a and then b. The CPU's dialect has the macro.
func (e *Emitter) shuffle(dtype ir.DType, a, b cast.Expr, pick func(l int) int) cast.Expr {
	args := []cast.Expr{VectorType(BitsType(dtype)), a, b}
	for l := range e.Lanes {
		args = append(args, Number(pick(l)))
	}
	return e.define("t", constant(VectorType(dtype)), cast.Call("SHUFFLE", args...), Value{depth: e.depth()}).Expr
}

// Transpose returns the columns of a square of vectors, each with the given lanes. There may be fewer rows than a vector has lanes.
//
// Two rounds of interleaving transpose each block of 4x4, within the 128 bits in which that is one instruction:
//
//	a0 a1 a2 a3        a0 c0 a1 c1        a0 b0 c0 d0
//	b0 b1 b2 b3   =>   a2 c2 a3 c3   =>   a1 b1 c1 d1
//	c0 c1 c2 c3        b0 d0 b1 d1        a2 b2 c2 d2
//	d0 d1 d2 d3        b2 d2 b3 d3        a3 b3 c3 d3
//
// Further rounds swap the blocks across the diagonal.
func (e *Emitter) Transpose(rows []*ir.Expr, lane ir.Index) (columns []*ir.Expr) {
	const block = 4
	dtype, vectors := rows[0].DType(), make([]cast.Expr, e.Lanes)
	for r := range vectors {
		vectors[r] = e.vector(rows[min(r, len(rows)-1)]).Expr
	}
	for range 2 {
		old := slices.Clone(vectors)
		for r := range vectors {
			first := r/block*block + r%block/2
			vectors[r] = e.shuffle(dtype, old[first], old[first+2], func(l int) int { return l%2*e.Lanes + l/block*block + r%2*2 + l%block/2 })
		}
	}
	for size := block; size < e.Lanes; size *= 2 {
		old := slices.Clone(vectors)
		for r := range vectors {
			vectors[r] = e.shuffle(dtype, old[r&^size], old[r|size], func(l int) int { return l&size/size*e.Lanes + l&^size + r&size })
		}
	}
	for _, vector := range vectors {
		column := register{e.Declared(vector), dtype, lane}
		if lane.IsFixed() {
			column.Expr = cast.Index(vector, Number(0))
		}
		columns = append(columns, e.current(column))
	}
	return columns
}

// Fold combines the lanes of each row into one lane of a vector, in the order that Across does. Each round halves the rows:
//
//	a0 a1 a2 a3
//	b0 b1 b2 b3   =>   a0+a1 b0+b1 a2+a3 b2+b3   =>   a b c d
//	c0 c1 c2 c3        c0+c1 d0+d1 c2+c3 d2+d3
//	d0 d1 d2 d3
func (e *Emitter) Fold(op ir.Op, rows []*ir.Expr, lane ir.Index) *ir.Expr {
	dtype := rows[0].DType()
	for distance := 1; distance < e.Lanes; distance *= 2 {
		var halved []*ir.Expr
		for pair := range slices.Chunk(rows, 2) {
			a, b := e.vector(pair[0]).Expr, e.vector(pair[len(pair)-1]).Expr
			side := func(offset int) *ir.Expr {
				picked := e.shuffle(dtype, a, b, func(l int) int { return l&distance/distance*e.Lanes + l ^ offset })
				return e.current(register{e.Declared(picked), dtype, e.Lane(e.Lanes)})
			}
			halved = append(halved, pairwise(op, []*ir.Expr{side(0), side(distance)}))
		}
		rows = halved
	}
	return rows[0].Substitute(map[*ir.Var]ir.Index{e.LaneAmong(rows[0].Vars()): lane})
}

// EachLane returns the value that an index has in each of its lanes.
func (e *Emitter) EachLane(vector ir.Index) (values []ir.Index) {
	lane := e.LaneAmong(vector.Vars())
	if lane == nil {
		return []ir.Index{vector}
	}
	for l := range lane.Extent() {
		values = append(values, vector.Substitute(atLane(lane, l)))
	}
	return values
}
