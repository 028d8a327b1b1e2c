package gpu

import (
	"fmt"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// registerStream is the schedule of a stream of any expressions. With teams of 16 that share 4 rows:
//
//	for each panel of 64 rows, a group:      its queries go to shared memory
//	  for each block of 64 keys:             so do the keys and values
//	    for d:                               s[r, j] += q[r, d] * k[j, d], for 4 rows and 4 keys in each thread
//	    the team agrees on top[r];           e[r, j] = exp(s[r, j] - top[r]) goes to shared memory
//	    for each key:                        y[r, c] += e[r, key] * v[key, c], for 4 rows and a 16th of the columns
type registerStream struct {
	streaming
	height int // the rows of a team
	// staged says that the operands pass through shared memory. The weights always do.
	staged bool
}

// streamShapes lists the rows of a panel, the keys of a block, the members of a team and its rows.
var streamShapes = [][4]int{
	{64, 64, 16, 4}, {64, 32, 8, 4}, {32, 64, 16, 4}, {32, 32, 8, 4}, {32, 32, 16, 2}, {16, 32, 16, 2},
	{16, 16, 8, 2}, {8, 16, 16, 1}, {4, 8, 4, 1}, {2, 4, 4, 1}, {1, 4, 1, 1},
}

func (g *generation) registerStreams(k *kernel.Kernel) (options []option) {
	for _, staged := range []bool{true, false} {
		for _, shape := range streamShapes {
			r := &registerStream{streaming{kernel: k, rows: shape[0], block: shape[1], team: shape[2]}, shape[3], staged}
			// A group of less than a warp is only for a device that has no larger one.
			if r.threads() > g.largestGroup() || r.threads() < min(warp, g.largestGroup()/emit.Quad) || r.sharedBytes() > g.device.SharedBytes {
				continue
			}
			r.resident = max(1, min(registerFile/r.registers()/r.threads(), g.device.SharedBytes/r.sharedBytes()))
			instructions := r.instructions()
			r.cycles = g.streamCycles(&r.streaming, instructions*float64(r.threads())/lanes, 2*instructions+2*memoryLatency)
			options = append(options, r)
		}
		if options != nil {
			break
		}
	}
	return options
}

func (r *registerStream) threads() int { return r.rows / r.height * r.team }
func (r *registerStream) form() string { return "stream" }

func (r *registerStream) String() string {
	return fmt.Sprintf("panels of %d rows, blocks of %d keys, %dx%d in registers", r.rows, r.block, r.height, r.block/r.team)
}

func (r *registerStream) geometry() Geometry {
	return Geometry{Tasks: r.tasks(), Threads: r.threads(), Resident: r.resident}
}

// quads returns how many quads of columns a thread has.
func (r *registerStream) quads() int {
	if column := r.kernel.Stream.Column; column != nil {
		return kernel.CeilDiv(column.Extent(), r.team*emit.Quad)
	}
	return 0
}

// wide returns the positions of the reductions that have columns.
func (s *streaming) wide() (positions []int) {
	for n, r := range s.kernel.Reductions {
		if s.kernel.Stream.IsWide(r.Body) {
			positions = append(positions, n)
		}
	}
	return positions
}

func (r *registerStream) registers() int {
	held := r.height * (len(r.kernel.Stream.Inner)*r.block/r.team + len(r.wide())*r.quads()*emit.Quad)
	return min(maxRegisters, (held+otherRegisters+otherRegisters/2)*r.kernel.Reductions[0].Body.DType().Size()/wordBytes)
}

// instructions estimates those of a thread for a block.
func (r *registerStream) instructions() float64 {
	const perScore, perLoad, perElement = 40, 2, 4 // a load from shared memory is counted for each of its elements
	tile := func(width int) int { return max(r.height*width, perLoad*(r.height+width)) + (r.height+width)/emit.Quad }
	keys := r.block / r.team
	total := r.height*keys*perScore + len(r.wide())*r.block*tile(r.quads()*emit.Quad)
	for _, inner := range r.kernel.Stream.Inner {
		total += inner.Depth.Extent() * tile(keys)
	}
	for _, o := range r.operands(r.kernel.KeyOperands()) {
		total += perElement * o.Along.Extent() * r.block / r.threads()
	}
	return float64(total)
}

// operands returns those that get a place in shared memory.
func (r *registerStream) operands(all []kernel.Operand) []kernel.Operand {
	return distinctLines(slices.DeleteFunc(all, func(o kernel.Operand) bool { return !r.staged || o.Expr.Contains(r.kernel.IsResult) }))
}

// weights returns the parts of the bodies with columns that are the same for all of those.
func (r *registerStream) weights() (weights []*ir.Expr) {
	of := r.kernel.Stream
	for _, n := range r.wide() {
		weights = append(weights, kernel.Operands(r.kernel.Reductions[n].Body, []*ir.Var{of.Row, of.Key}, []*ir.Var{of.Column})...)
	}
	return weights
}

// pitch returns the elements from line to line in shared memory. An odd number of quads spreads the lines over the banks.
func (r *registerStream) pitch(length int) int {
	quads := kernel.CeilDiv(length, emit.Quad)
	if column := r.kernel.Stream.Column; column != nil && column.Extent() == length {
		quads = r.quads() * r.team
	}
	return (quads | 1) * emit.Quad
}

func (r *registerStream) sharedBytes() int {
	bytes := roundUp(r.rows*r.team*r.kernel.Reductions[0].Body.DType().Size(), quadBytes)
	for _, o := range r.operands(r.kernel.RowOperands()) {
		bytes += r.rows * r.pitch(o.Along.Extent()) * o.Expr.DType().Size()
	}
	for _, o := range r.operands(r.kernel.KeyOperands()) {
		bytes += r.block * r.pitch(o.Along.Extent()) * o.Expr.DType().Size()
	}
	for _, weight := range r.weights() {
		bytes += r.rows * r.pitch(r.block) * weight.DType().Size()
	}
	return bytes + quadBytes // which OpenCL's template adds
}

// registerTask emits one group of a registerStream.
type registerTask struct {
	*streamTask
	schedule         *registerStream
	inPanel, inBlock *ir.Var
	// These fill shared memory, in terms of those two and the kernel's variables.
	rowTiles, keyTiles, weights []kernel.Store
	sums                        map[[3]int]emit.Accumulator // by reduction, row and column of the thread
}

func (r *registerStream) emit(w *writer, task ir.Index) {
	w.await()
	var own []ir.Index
	for row := range r.height {
		own = append(own, w.thread.Div(r.team).Plus(row*r.rows/r.height))
	}
	t := &registerTask{streamTask: r.newTask(w, task, own), schedule: r, inPanel: ir.NewVar("row", r.rows), inBlock: ir.NewVar("key", r.block)}
	t.reserve()
	t.sums = map[[3]int]emit.Accumulator{}
	for _, n := range r.wide() {
		t.eachSum(func(row, column int) {
			t.sums[[3]int{n, row, column}] = w.NewAccumulator(r.kernel.Reductions[n], ir.Index{}, n, row, column)
		})
	}
	first, end := t.findBlocks()
	t.fill(t.rowTiles, t.inPanel, t.atRow(t.inPanel.Index()))
	w.repeatUpTo(volume(t.Outer...), 1, func(outer ir.Index) {
		block := ir.NewVar("block", kernel.CeilDiv(t.Key.Extent(), r.block))
		w.Loop(block, w.Value(first).Expr, w.Value(end).Expr, 1, func() {
			keyAt := func(place ir.Index) emit.Point {
				return join(at(outer, t.Outer), emit.Point{t.inBlock: place, t.Key: block.Index().Times(r.block).Add(place)})
			}
			t.fill(t.keyTiles, t.inBlock, join(t.group, keyAt(t.inBlock.Index())))
			w.synchronise()
			w.Statement(w.Sealed(func() { t.putWeights(t.score(keyAt)) }))
			w.synchronise()
			w.Statement(w.Sealed(func() { t.mix(keyAt) }))
			w.synchronise()
		})
	})
	var columns []ir.Index
	for quad := range r.quads() {
		columns = append(columns, t.column(quad*emit.Quad))
	}
	t.finish(columns, func(n, row, quad int) (results [emit.Quad]*ir.Expr) {
		for element := range results {
			results[element] = w.Result(t.sums[[3]int{n, row, quad*emit.Quad + element}])
		}
		return results
	})
}

// reserve gives the weights and the operands their places in shared memory, and has the kernel read them there.
func (t *registerTask) reserve() {
	r, k := t.schedule, t.schedule.kernel
	hold := func(value *ir.Expr, line, along *ir.Var) kernel.Store {
		s := kernel.Store{At: ir.Indices([]*ir.Var{line, along}), Value: value}
		s.Tensor, t.exchange = t.shared(t.exchange, value.DType(), line.Extent(), r.pitch(along.Extent()))
		return s
	}
	for _, weight := range r.weights() {
		t.weights = append(t.weights, hold(weight, t.inPanel, t.inBlock))
	}
	// One weight may be a part of another, which must then go first.
	slices.SortStableFunc(t.weights, func(a, b kernel.Store) int { return len(ir.Nodes(b.Value)) - len(ir.Nodes(a.Value)) })
	for _, n := range r.wide() {
		for _, s := range t.weights {
			t.kernel.Reductions[n].Body = kernel.Replace(t.kernel.Reductions[n].Body, s.Value, s.Tensor.At(s.At...))
		}
	}
	stage := func(all []kernel.Operand, line *ir.Var) (tiles []kernel.Store) {
		staged := r.operands(slices.Clone(all))
		for _, o := range staged {
			tiles = append(tiles, hold(o.Expr, line, o.Along))
		}
		stores := slices.Clone(t.kernel.Stores)
		for _, o := range all {
			if n := lineAmong(staged, o); n >= 0 {
				t.kernel.Replace(o.Expr, tiles[n].Tensor.At(line.Index(), o.Along.Index()))
			}
		}
		t.kernel.Stores = stores
		return tiles
	}
	t.rowTiles, t.keyTiles = stage(k.RowOperands(), t.inPanel), stage(k.KeyOperands(), t.inBlock)
}

// column returns the n'th of the thread's columns.
func (t *registerTask) column(n int) ir.Index {
	return t.member().Plus(n / emit.Quad * t.team).Times(emit.Quad).Plus(n % emit.Quad)
}

func (t *registerTask) eachSum(visit func(row, column int)) {
	for row := range t.own {
		for column := range t.schedule.quads() * emit.Quad {
			visit(row, column)
		}
	}
}

// findBlocks returns the range of blocks that any row of the panel needs.
func (t *registerTask) findBlocks() (first, end *ir.Expr) {
	low, high := t.blocksOf(t.inPanel.Index(), t.schedule.block)
	least, most := t.NewAccumulator(kernel.Reduction{Reducer: ir.Min, Body: low}, ir.Index{}), t.NewAccumulator(kernel.Reduction{Reducer: ir.Max, Body: high}, ir.Index{})
	t.Loops([]*ir.Var{t.inPanel}, func() {
		t.Accumulate(least, low, ir.Index{})
		t.Accumulate(most, high, ir.Index{})
	})
	return t.Result(least), t.Result(most)
}

// fill has the group compute some tiles, a quad at a time. p is in terms of their line.
func (t *registerTask) fill(tiles []kernel.Store, line *ir.Var, p emit.Point) {
	const inFlight = 4
	for _, s := range tiles {
		along := s.At[1].Vars()[0]
		quads := kernel.CeilDiv(along.Extent(), emit.Quad)
		rounds := kernel.CeilDiv(line.Extent()*quads, t.threads)
		together := kernel.DivisorNear(rounds, inFlight)
		s = s.Substitute(p)
		t.Statement(t.Sealed(func() {
			t.repeat(rounds/together, 1, func(batch ir.Index) {
				var stores []emit.GuardedStore
				for n := range together * emit.Quad {
					quad := batch.Times(together).Plus(n / emit.Quad).Times(t.threads).Add(t.thread)
					element := emit.Point{line: quad.Div(quads), along: quad.Mod(quads).Times(emit.Quad).Plus(n % emit.Quad)}
					stores = append(stores, emit.Guarded(ir.InRange(quad, line.Extent()*quads), s.Substitute(element))...)
				}
				t.StoreQuads(stores)
			})
		}))
	}
}

// inQuads runs through some terms, four at a time.
func (t *registerTask) inQuads(count int, build func(terms []ir.Index)) {
	from := func(first ir.Index, count int) {
		terms := emit.FixedIndices(count)
		for n := range terms {
			terms[n] = terms[n].Add(first)
		}
		build(terms)
	}
	t.repeat(count/emit.Quad, 2, func(quad ir.Index) { from(quad.Times(emit.Quad), emit.Quad) })
	from(ir.Fixed(count/emit.Quad*emit.Quad), count%emit.Quad)
}

// score computes the inner reductions for the thread's cells.
func (t *registerTask) score(keyAt func(place ir.Index) emit.Point) (cells []cell) {
	for row, own := range t.own {
		for place := 0; place < t.schedule.block; place += t.team {
			cells = append(cells, cell{row: row, at: emit.With(keyAt(t.member().Plus(place)), t.inPanel, own)})
		}
	}
	for n, inner := range t.Inner {
		scores := make([]emit.Accumulator, len(cells))
		for i := range scores {
			scores[i] = t.NewAccumulator(inner.Reduction, ir.Index{}, len(t.narrow)+n, i)
		}
		t.inQuads(inner.Depth.Extent(), func(depths []ir.Index) {
			var terms []*ir.Expr
			for _, depth := range depths {
				for _, c := range cells {
					term := inner.Body.Substitute(join(t.atRow(t.own[c.row]), c.at, emit.Point{inner.Depth: depth}))
					terms = append(terms, ir.Select(ir.Below(depth, inner.Depth.Size()), term, inner.Reducer.Identity(term.DType())))
				}
			}
			t.LoadQuads(terms...)
			for i, term := range terms {
				t.Accumulate(scores[i%len(cells)], term, ir.Index{})
			}
		})
		for i := range cells {
			cells[i].scores = append(cells[i].scores, t.Result(scores[i]))
		}
	}
	return cells
}

func (t *registerTask) putWeights(cells []cell) {
	value := t.weigh(bodiesOf(t.kernel), cells, true)
	for _, s := range t.weights {
		for _, c := range cells {
			t.Store(kernel.Store{Tensor: s.Tensor, At: s.Access().Substitute(c.at).At, Value: value(s.Value, c, ir.Const(s.Value.DType(), 0))})
		}
	}
}

// mix takes a block into the reductions that have columns.
func (t *registerTask) mix(keyAt func(place ir.Index) emit.Point) {
	peaks := t.peaks()
	for _, n := range t.schedule.wide() {
		if t.isRescaled[n] {
			t.eachSum(func(row, column int) {
				sum := t.sums[[3]int{n, row, column}]
				t.Resume(sum, t.rescaled(n, row, t.Result(sum)))
			})
		}
		t.inQuads(t.schedule.block, func(places []ir.Index) {
			terms := make([][]*ir.Expr, len(places))
			for i, place := range places {
				t.eachSum(func(row, column int) {
					p := join(keyAt(place), emit.Point{t.inPanel: t.own[row], t.Column: t.column(column)})
					terms[i] = append(terms[i], t.on(t.kernel.Reductions[n].Body, cell{row: row, at: p}, peaks))
				})
			}
			t.LoadQuads(slices.Concat(terms...)...)
			for i, place := range places {
				t.Branch(t.Value(ir.Below(keyAt(place)[t.Key], t.Key.Size())).Expr, func() {
					t.eachSum(func(row, column int) {
						t.Accumulate(t.sums[[3]int{n, row, column}], terms[i][row*t.schedule.quads()*emit.Quad+column], ir.Index{})
					})
				}, nil)
			}
		})
	}
}
