package gpu

import (
	"fmt"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// registerTiles is the schedule of a contraction of any expression. Each thread reduces a
// few quads of rows by a few of columns, and meanwhile loads its share of the next slab.
//
//	y[i, j] = max(k) abs(x[i, k] - w[j, k])    =>    for each tile, a group:
//	                                                   for each slab:
//	                                                     load the next slab of x and w into registers
//	                                                     for k: largest_r_c = max(largest_r_c, abs(x[r, k] - w[c, k])), for r<8, c<8
//	                                                     put the next slab in the other half of shared memory
type registerTiles struct {
	tiling
	quads    [2]int
	resident int
}

// registerShapes lists the rows and columns of a tile, and those of one thread in quads.
var registerShapes = [][2][2]int{
	{{128, 128}, {2, 2}}, {{128, 64}, {2, 2}}, {{64, 128}, {2, 2}}, {{128, 32}, {2, 1}}, {{64, 64}, {2, 1}},
	{{64, 64}, {1, 1}}, {{64, 32}, {1, 1}}, {{32, 64}, {1, 1}}, {{32, 32}, {1, 1}},
}

// A warp covers so many quads of rows and of columns, so that its loads from shared memory are few.
const warpRows, warpColumns = 4, 8

func (g *generation) registerOptions(m *matrix) (options []option) {
	for _, shape := range registerShapes {
		for _, slab := range []int{16, 8} {
			r := registerTiles{tiling: tiling{matrix: m, size: shape[0], slab: slab, cluster: 1}, quads: shape[1]}
			registers := r.quads[0]*r.quads[1]*emit.Quad*emit.Quad*m.term.Body.DType().Size()/4 + otherRegisters
			if r.threads() > g.largestGroup() || r.sharedBytes() > min(g.device.SharedBytes, portableSharedBytes) || registers > 2*otherRegisters && !m.isProduct() {
				continue
			}
			r.resident = max(1, registerFile/registers/r.threads())
			for _, parts := range g.partCounts(r.tiling, r.resident) {
				option := r
				option.parts = parts
				option.cycles = g.cyclesOf(&option.tiling, option.cost())
				options = append(options, &option)
			}
		}
	}
	return options
}

// otherRegisters is about what a thread needs beside its sums: for operands, the next slab and addresses.
const otherRegisters = 64

func (r *registerTiles) cost() groupCost {
	const (
		// In instructions: to read a quad of shared memory, to take an element there, to start a slab, and to store a result.
		perQuad, perElement, perSlab, perResult = 4, 5, 30, 10
		// A group that is alone has too few warps to issue in every cycle: over its whole time, and within a slab.
		stallAlone, stallInSlab = 1.3, 1.5
	)
	sums := float64(r.quads[0] * r.quads[1] * emit.Quad * emit.Quad)
	loaded := float64((r.size[0]+r.size[1])*r.slab) / float64(r.threads())
	slab := float64(r.slab)*(sums*float64(max(r.work, 1))+float64(r.quads[0]+r.quads[1])*perQuad) + perElement*loaded + perSlab // instructions of a thread
	busy := (float64(r.slabs().Usual())*slab + perResult*sums) * float64(r.threads()) / lanes
	return groupCost{resident: r.resident, busy: busy, alone: max(stallAlone*busy, float64(r.slabs().Usual())*max(stallInSlab*slab, memoryLatency)) + groupLatency}
}

// across returns how many threads share the rows or the columns.
func (r *registerTiles) across(side int) int { return r.size[side] / r.quads[side] / emit.Quad }

func (r *registerTiles) threads() int { return r.across(0) * r.across(1) }

// slotsShape is that of an operand's two slabs in shared memory. The padding spreads a line's terms over the banks.
func (r *registerTiles) slotsShape(side int) []int { return []int{2, r.slab, r.size[side] + emit.Quad} }

func (r *registerTiles) sharedBytes() (bytes int) {
	for n, s := range r.sides {
		for _, operand := range s.operands {
			shape := r.slotsShape(n)
			bytes += shape[0] * shape[1] * shape[2] * operand.DType().Size()
		}
	}
	return bytes
}

func (r *registerTiles) form() string { return "tiles" }

func (r *registerTiles) String() string {
	return fmt.Sprintf("tiles of %dx%dx%d, %dx%d in registers", r.size[0], r.size[1], r.slab, r.quads[0]*emit.Quad, r.quads[1]*emit.Quad) + r.partsText()
}

func (r *registerTiles) geometry() Geometry {
	return Geometry{Tasks: r.tasks(), Threads: r.threads(), Resident: r.resident}
}

func (r *registerTiles) prepare(g *generation) (copies []*kernel.Kernel) {
	for n, s := range r.sides {
		for i, operand := range s.operands {
			if g.needsCopy(r.matrix, s, operand) {
				copies = append(copies, g.copyOperand(r.matrix, n, i))
			}
		}
	}
	return copies
}

// sharedOperand is an operand with its two slots in shared memory.
type sharedOperand struct {
	side    int
	operand *ir.Expr
	memory  *ir.Tensor
}

func (r *registerTiles) emit(w *writer, task ir.Index) {
	w.await()
	var operands []sharedOperand
	offset := 0
	for n, s := range r.sides {
		for _, operand := range s.operands {
			operands = append(operands, sharedOperand{side: n, operand: operand})
			operands[len(operands)-1].memory, offset = w.shared(offset, operand.DType(), r.slotsShape(n)...)
		}
	}
	of, elements := r.tileOf(w, task), r.elements(w)
	sums := make([]emit.Accumulator, len(elements))
	for n := range sums {
		sums[n] = w.NewAccumulator(r.term, ir.Index{}, n/(r.quads[1]*emit.Quad), n%(r.quads[1]*emit.Quad))
	}
	w.StoreQuads(r.fetch(w, operands, of, ir.Index{}))
	w.repeatUpTo(r.slabs(), 1, func(slab ir.Index) {
		var next []emit.GuardedStore
		if r.slabs().Extent() > 1 {
			next = r.fetch(w, operands, of, slab.Plus(1))
		}
		w.synchronise()
		r.multiply(w, operands, of, slab, elements, sums)
		w.StoreQuads(next)
	})
	for row := 0; row < len(elements); row += r.quads[1] * emit.Quad {
		var stores []emit.GuardedStore
		for n := row; n < row+r.quads[1]*emit.Quad; n++ {
			stores = append(stores, r.finish(of, elements[n][0], elements[n][1], w.Result(sums[n]))...)
		}
		w.StoreQuads(stores)
	}
}

// elements returns the row and the column in the tile of each of a thread's results, row by row.
func (r *registerTiles) elements(w *writer) (elements [][2]ir.Index) {
	digits := ir.Unflatten(w.thread, []int{r.across(0) / warpRows, r.across(1) / warpColumns, warpRows, warpColumns})
	own := [2]ir.Index{digits[0].Times(warpRows).Add(digits[2]), digits[1].Times(warpColumns).Add(digits[3])}
	line := func(side, n int) ir.Index {
		return own[side].Plus(n / emit.Quad * r.across(side)).Times(emit.Quad).Plus(n % emit.Quad)
	}
	for row := range r.quads[0] * emit.Quad {
		for column := range r.quads[1] * emit.Quad {
			elements = append(elements, [2]ir.Index{line(0, row), line(1, column)})
		}
	}
	return elements
}

// termOf returns the position along the depth of a term in a slab.
func (r *registerTiles) termOf(of tile, slab, term ir.Index) ir.Index {
	return of.part.Mul(r.slabs()).Add(slab).Times(r.slab).Add(term)
}

// fetch loads a thread's share of a slab into registers, and returns the stores that take it to shared memory.
func (r *registerTiles) fetch(w *writer, operands []sharedOperand, of tile, slab ir.Index) (stores []emit.GuardedStore) {
	var values []*ir.Expr
	for _, s := range operands {
		side, lines := r.sides[s.side], r.size[s.side]
		across, width := w.liesAcross(r.matrix, side, s.operand), min(emit.Quad, lines*r.slab/r.threads())
		for _, start := range r.pieces(w, r.threads(), lines, width, across) {
			for n := range width {
				line, term := start[0], start[1].Plus(n)
				if across {
					line, term = start[0].Plus(n), start[1]
				}
				depth := r.termOf(of, slab, term)
				value := s.operand.Substitute(emit.Point{r.group: of.group, side.line: of.first[s.side].Add(line), r.depth: depth})
				if r.isRagged() && r.isProduct() {
					value = ir.Select(emit.Below(depth, r.depth.Size()), value, ir.Const(value.DType(), 0))
				}
				values = append(values, value)
				stores = append(stores, emit.Guarded(always, kernel.Store{Tensor: s.memory, At: []ir.Index{slab.Mod(2), term, line}, Value: value})...)
			}
		}
	}
	w.LoadQuads(values...)
	for _, value := range values {
		w.Value(value)
	}
	return stores
}

// isRagged reports whether the slabs run past the end of the depth.
func (r *registerTiles) isRagged() bool {
	return !r.slabs().Times(r.slab * r.parts).Equal(r.depth.Size())
}

// multiply takes in the terms of the slab that is in shared memory.
func (r *registerTiles) multiply(w *writer, operands []sharedOperand, of tile, slab ir.Index, elements [][2]ir.Index, sums []emit.Accumulator) {
	lines := [2]*ir.Var{ir.NewVar("row", r.size[0]), ir.NewVar("column", r.size[1])}
	w.repeat(r.slab, r.slab, func(term ir.Index) {
		body := r.term.Body
		for _, s := range operands {
			body = kernel.Replace(body, s.operand, s.memory.At(slab.Mod(2), term, lines[s.side].Index()))
		}
		depth := r.termOf(of, slab, term)
		bodies := make([]*ir.Expr, len(elements))
		for n, e := range elements {
			bodies[n] = body.Substitute(emit.Point{
				lines[0]: e[0], lines[1]: e[1], r.group: of.group, r.depth: depth,
				r.sides[0].line: of.first[0].Add(e[0]), r.sides[1].line: of.first[1].Add(e[1]),
			})
		}
		w.LoadQuads(bodies...)
		accumulate := func(ir.Index) {
			for n, body := range bodies {
				w.Accumulate(sums[n], body, ir.Index{})
			}
		}
		if r.isProduct() {
			accumulate(depth)
		} else {
			w.below(depth, r.depth.Size(), accumulate)
		}
	})
}
