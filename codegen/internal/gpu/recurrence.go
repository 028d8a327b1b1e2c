package gpu

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// recurrence is the schedule of a whole loop as one launch. A group, or a cluster of them, takes a block of rows through all the steps:
//
//	for t:                                              for each block of rows n, a group:
//	  s[t, n, j] = sum(k) h[t-1, n, k] * w[j, k]          load w[j, k] into registers, for the thread's own j and k
//	  c[t, n, j] = f(c[t-1, n, j], s[t, n, j], x[t])  =>  for t:
//	  h[t, n, j] = g(c[t, n, j])                            start to load x[t+1]
//	                                                        s[t, n, j] = ...; synchronise
//	                                                        c = f(c, s[t, n, j], x[t]); h[t, n, j] = g(c); synchronise
//
// A thread has the same points in every step, and code for each. So the emitter moves what does not depend on the
// step in front of the loop, and what a thread needs of its own results stays in its registers.
type recurrence struct {
	loop                       *ir.Loop
	links                      []link
	rows                       ir.Index
	block                      int
	threads, cluster, resident int
	narrow                     bool    // tensor cores take bf16, and not TF32
	cycles                     float64 // of a step
}

// link is one kernel of a recurrence.
type link struct {
	kernel *kernel.Kernel
	rows   []*ir.Var
	// Each row has so many columns, each with so many terms. A member of a team takes the terms width at a time.
	columns, terms, width int
	// size is the number of a team's members, which are threads, or on tensor cores warps.
	size    int
	onCores bool
	// weight and state are the factors of a sum that tensor cores can do, or else nil.
	weight, state *ir.Expr
	// A term makes so many reads that are the same in every step, and so many that are not.
	weights, streams int
	// The instructions of a term and of a point, and the registers of a value.
	termWork, pointWork, words int
}

// termsEach returns how many terms each member of a team has code for.
func (l link) termsEach() int { return kernel.CeilDiv(l.terms, l.width*l.size) * l.width }

// sharedRows returns how many rows each team takes. It takes all if they share weights.
func (r *recurrence) sharedRows(l link) int {
	if l.weights > 0 {
		return r.block
	}
	return 1
}

// rounds returns how often the teams are dealt a column, or a column of a row.
func (r *recurrence) rounds(l link) int {
	return kernel.CeilDiv(r.block/r.sharedRows(l)*l.columns, r.cluster*r.threads/l.size)
}

// sums returns how many points a team has, or on tensor cores each of its lanes.
func (r *recurrence) sums(l link) int {
	if l.onCores {
		across, down, _ := r.patches(l)
		return across * down * patchSums
	}
	return r.rounds(l) * r.sharedRows(l)
}

// points returns at how many of them each member stores.
func (r *recurrence) points(l link) int { return kernel.CeilDiv(r.sums(l), l.size) }

func (r *recurrence) estimate() float64 { return r.cycles }

func (r *recurrence) form() string { return "loop" }

func (r *recurrence) String() string {
	text := fmt.Sprintf("%v steps on blocks of %d rows, %d threads", r.loop.Step.Size(), r.block, r.threads)
	if r.cluster > 1 {
		text += fmt.Sprintf(", clusters of %d", r.cluster)
	}
	if slices.ContainsFunc(r.links, func(l link) bool { return l.onCores }) {
		text += ", mma"
	}
	if r.loop.Reverse {
		text += ", from the last"
	}
	return text
}

func (r *recurrence) geometry() Geometry {
	return Geometry{Tasks: r.rows.CeilDiv(r.block).Times(r.cluster), Threads: r.threads, Resident: r.resident, Cluster: r.cluster}
}

// stepWriter emits a recurrence.
type stepWriter struct {
	*writer
	*recurrence
	turn          *ir.Var  // counts the steps that have run
	first, worker ir.Index // the block's first row, and the thread's number in its cluster
	written       footprint
	// known holds what the thread has in registers.
	known map[element]*ir.Expr
	// unseen holds the tensors stored since the last barrier, and early those loaded before the step's first.
	unseen, early footprint
	barriers      int
	fragments     map[*kernel.Kernel][]string // of the weights on tensor cores
}

// element identifies a read by a thread for which a condition holds.
type element struct{ read, guard ir.Key }

func elementOf(a kernel.Access, guard *ir.Expr) element {
	return element{a.Tensor.At(a.At...).Key(), guard.Key()}
}

// carried is a read that one step leaves in registers for a later one.
type carried struct {
	read, guard *ir.Expr
	queue       []emit.Accumulator // the next step's comes first
}

func (r *recurrence) emit(w *writer, task ir.Index) {
	w.await()
	s := &stepWriter{
		writer: w, recurrence: r, turn: ir.NewVar("turn", r.loop.Step.Extent()), known: map[element]*ir.Expr{},
		first: task.Div(r.cluster).Times(r.block), worker: task.Mod(r.cluster).Times(r.threads).Add(w.thread),
		written: footprint{}, unseen: footprint{}, early: footprint{}, fragments: map[*kernel.Kernel][]string{},
	}
	ahead := loadsInFlight // a step without sums is shorter than a load
	for _, l := range r.links {
		if s.written.add(footprintOf(l.kernel)); l.terms > 0 {
			ahead = 1
		}
		if l.onCores {
			s.fragments[l.kernel] = s.declareWeights(l)
		}
	}
	inputs, state := s.declareCarried(ahead)
	w.Loop(s.turn, emit.Number(0), w.Index(r.loop.Step.Size()).Expr, ahead, func() {
		for _, c := range slices.Concat(inputs, state) {
			s.known[elementOf(kernel.AccessOf(c.read), c.guard)] = w.Fix(w.Result(c.queue[0]))
		}
		for _, c := range inputs {
			for n, later := range c.queue[1:] {
				w.Resume(c.queue[n], w.Result(later))
			}
			w.Resume(c.queue[ahead-1], s.after(c.read, ahead))
		}
		for _, l := range r.links {
			s.run(l)
		}
		for _, c := range state {
			w.Resume(c.queue[0], s.known[elementOf(kernel.AccessOf(s.after(c.read, 1)), c.guard)])
		}
		if s.unseen.meets(s.early) {
			s.barrier()
		}
	})
}

// after returns the read that is made so many steps later.
func (s *stepWriter) after(read *ir.Expr, steps int) *ir.Expr {
	return read.Substitute(emit.Point{s.turn: s.turn.Index().Plus(steps)})
}

// declareCarried gives registers to the reads of the loop's inputs, which are loaded some steps ahead, and to those of what the thread stored in the step before.
func (s *stepWriter) declareCarried(ahead int) (inputs, state []carried) {
	var stores []emit.GuardedStore
	own, seen := map[element]bool{}, map[element]bool{}
	for _, l := range s.links {
		for _, store := range s.stores(l, nil) {
			if own[elementOf(store.Access(), store.Guard)] = true; s.points(l) <= maxCarriedPoints {
				stores = append(stores, store)
			}
		}
	}
	for _, store := range stores {
		for _, read := range kernel.ReadsOf(store.Value) {
			c, key := carried{read: read, guard: store.Guard}, elementOf(kernel.AccessOf(read), store.Guard)
			declare := func(initial *ir.Expr) {
				c.queue = append(c.queue, s.NewRegister("carried", initial))
			}
			switch {
			case seen[key] || !read.Uses(s.turn) || len(kernel.ReadsOf(read)) > 1 || read.Number() != 0:
			case !s.written[read.Tensor()]:
				for turn := range ahead {
					declare(read.Substitute(emit.Point{s.turn: ir.Fixed(turn)}))
				}
				seen[key], inputs = true, append(inputs, c)
			case own[elementOf(kernel.AccessOf(s.after(read, 1)), store.Guard)]:
				declare(ir.Const(read.DType(), 0))
				seen[key], state = true, append(state, c)
			}
		}
	}
	return inputs, state
}

// pointOf returns the point of one of the sums of the thread's team, and whether there is one. If not, it returns another's.
func (s *stepWriter) pointOf(l link, sum ir.Index) (p emit.Point, exists *ir.Expr) {
	if l.onCores {
		row, column := s.patchPlace(l, sum)
		return s.pointAt(l, row.Mod(s.block), column.Mod(l.columns)), ir.InRange(row, s.block).And(ir.InRange(column, l.columns)).And(s.hasRow(row.Mod(s.block)))
	}
	shared := s.sharedRows(l)
	count := s.block / shared * l.columns
	position := sum.Div(shared).Times(s.cluster * s.threads / l.size).Add(s.worker.Div(l.size))
	exists, position = ir.InRange(position, count), position.Mod(count)
	row := position.Div(l.columns).Add(sum.Mod(shared))
	return s.pointAt(l, row, position.Mod(l.columns)), exists.And(s.hasRow(row))
}

// hasRow returns whether the block has a row. The last may overhang a limit.
func (s *stepWriter) hasRow(row ir.Index) *ir.Expr {
	if s.rows.Mod(s.block).Equal(ir.Index{}) {
		return always
	}
	return ir.Below(s.first.Add(row), s.rows)
}

// pointAt returns the point of a row in the block and a column, in the present step.
func (s *stepWriter) pointAt(l link, row, column ir.Index) emit.Point {
	step := s.turn.Index()
	if s.loop.Reverse {
		step = s.loop.Step.Size().Plus(-1).Sub(step)
	}
	return join(at(s.first.Add(row), l.rows), at(column, kernel.Without(l.kernel.Axes, l.rows...)), emit.Point{s.loop.Step: step})
}

// stores returns those that the thread makes in a link. The members of a team take its sums in turn.
func (s *stepWriter) stores(l link, results [][]*ir.Expr) (stores []emit.GuardedStore) {
	member := s.worker.Mod(l.size)
	if l.onCores {
		_, _, member = s.lane(l)
	}
	for n := range s.points(l) {
		p, exists := s.pointOf(l, member.Plus(n*l.size))
		var own []*ir.Expr
		for _, reduction := range results {
			own = append(own, reduction[n])
		}
		stores = append(stores, emit.Guarded(exists, emit.Finish(l.kernel, p, own...)...)...)
	}
	return stores
}

func (s *stepWriter) run(l link) {
	var results [][]*ir.Expr
	for _, r := range l.kernel.Reductions {
		if s.awaitStores(r.Body); l.onCores {
			results = append(results, s.addWarps(l, s.multiply(l)))
		} else {
			results = append(results, s.transposeTree(r.Reducer, s.reduce(l, r), l.size))
		}
	}
	stores := s.stores(l, results)
	for n, store := range stores {
		stores[n].Value = store.Value.Rewrite(func(e *ir.Expr) *ir.Expr {
			if e.Op() != ir.OpRead || e.Number() != 0 {
				return e
			}
			return cmp.Or(s.known[elementOf(kernel.AccessOf(e), store.Guard)], e)
		})
		s.awaitStores(stores[n].Value)
	}
	for n, store := range stores {
		stores[n].Value = s.Fix(store.Value)
		s.known[elementOf(store.Access(), store.Guard)], s.unseen[store.Tensor] = stores[n].Value, true
	}
	s.StoreQuads(stores)
}

// reduce returns one member's part in each of its team's sums.
func (s *stepWriter) reduce(l link, r kernel.Reduction) (parts []*ir.Expr) {
	sums, points := make([]emit.Accumulator, s.sums(l)), []emit.Point{}
	for n := range sums {
		p, _ := s.pointOf(l, ir.Fixed(n))
		sums[n], points = s.NewAccumulator(r, ir.Index{}, n), append(points, p)
	}
	for round := range l.termsEach() / l.width {
		run, runs := s.worker.Mod(l.size).Plus(round*l.size), l.terms/l.width
		var bodies []*ir.Expr
		for n := range l.width {
			term := at(run.Mod(runs).Times(l.width).Plus(n), l.kernel.Over)
			for _, p := range points {
				bodies = append(bodies, ir.Select(ir.InRange(run, runs), r.Body.Substitute(join(p, term)), r.Reducer.Identity(r.Body.DType())))
			}
		}
		s.LoadQuads(bodies...)
		for n, body := range bodies {
			s.Accumulate(sums[n%len(sums)], body, ir.Index{})
		}
	}
	for _, sum := range sums {
		parts = append(parts, s.Result(sum))
	}
	return parts
}

// awaitStores emits a barrier if e reads what other threads may have stored since the last.
func (s *stepWriter) awaitStores(e *ir.Expr) {
	for _, read := range kernel.ReadsOf(e) {
		if s.unseen[read.Tensor()] {
			s.barrier()
		}
		if s.barriers == 0 {
			s.early[read.Tensor()] = false
		}
	}
}

func (s *stepWriter) barrier() {
	if s.unseen, s.barriers = (footprint{}), s.barriers+1; s.cluster > 1 {
		s.Statement(cast.Do(cast.Call("synchronise_cluster")))
	} else {
		s.synchronise()
	}
}
