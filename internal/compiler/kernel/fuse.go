package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

const (
	maxSiblings = 4 // reductions in one kernel
	// maxSiblingDistance is how far back among the readers of a tensor a reduction looks for a sibling.
	maxSiblingDistance = 64
	// A kernel takes no more stages once it has so many, or reads so many tensors.
	// That bounds the time that a C compiler takes, and the arguments of a launch.
	maxGroupStages   = 32
	maxGroupOperands = 48
)

// Fuse groups the stages of p into kernels. An element-wise stage joins the kernel that makes
// its last input, as its epilogue, and reductions that stream the same tensor share one pass.
//
//	s[i] = sum(k) x[i, k]                  for i, k:
//	q[i] = sum(k) x[i, k] * x[i, k]   =>     r0 = sum x[i, k]
//	y[i] = q[i] - s[i] * s[i]                r1 = sum x[i, k] * x[i, k]
//	                                         y[i] = r1 - r0 * r0
//
// Constant stages come first. The value of each update must be a tensor that nothing reads;
// it is stored straight into its parameter where nothing needs the old value any more.
func Fuse(p *ir.Program, constant func(*ir.Tensor) bool) *Unit {
	u := newUnit(constant)
	f := &fuser{unit: u, home: map[*ir.Tensor]*group{}, readers: map[*ir.Tensor][]*group{}, targets: map[*ir.Tensor]*ir.Tensor{}}
	f.streams, f.users = map[*ir.Stream]*group{}, map[*ir.Tensor][]*ir.Stage{}
	for _, s := range p.Stages {
		if s.Kind == ir.Append {
			u.plain[s.Out], u.Bases[s.Out] = true, s.Base
		}
		for _, t := range s.Operands() {
			f.users[t] = append(f.users[t], s)
		}
	}
	for _, output := range p.Outputs {
		u.plain[output.Tensor] = true
	}
	for _, update := range p.Updates {
		f.targets[update.Value] = update.Target
	}
	for _, setup := range []bool{true, false} {
		for _, run := range ir.Runs(p.Stages) {
			if constant(run[0].Out) == setup && !f.placeSweep(run) {
				f.placeAll(run)
			}
		}
	}
	for _, update := range p.Updates {
		f.commit(update, p.Stages[len(p.Stages)-1].Phase)
	}
	read := readBy(f.groups)
	for _, g := range f.groups {
		g.Stores = slices.DeleteFunc(g.Stores, func(s Store) bool { return u.IsFree(s.Tensor) && !read[s.Tensor] })
		if len(g.Stores) > 0 {
			u.Kernels = append(u.Kernels, g.Kernel)
		}
	}
	u.storeLastSteps()
	return u
}

func readBy(groups []*group) map[*ir.Tensor]bool {
	read := map[*ir.Tensor]bool{}
	for _, g := range groups {
		for _, e := range g.Reads() {
			read[e.Tensor()] = true
		}
		for _, size := range g.Sizes() {
			read[size.Tensor()] = true
		}
	}
	return read
}

// group is a kernel that stages may still join. It stores all that it computes.
type group struct {
	*Kernel
	position int
	operands map[*ir.Tensor]bool // what it reads from outside
	constant bool
}

type fuser struct {
	unit    *Unit
	groups  []*group
	home    map[*ir.Tensor]*group
	readers map[*ir.Tensor][]*group    // so far
	users   map[*ir.Tensor][]*ir.Stage // in the whole program
	streams map[*ir.Stream]*group
	targets map[*ir.Tensor]*ir.Tensor // from the value of each update
}

func (f *fuser) placeAll(stages []*ir.Stage) {
	for _, s := range stages {
		if s.Out.Len() > 0 {
			f.place(s)
		}
	}
}

func (f *fuser) place(s *ir.Stage) {
	reads := slices.DeleteFunc(s.Reads(), func(read *ir.Expr) bool { return f.isEarlierStep(s, read) })
	var last *group
	for _, read := range reads {
		if g := f.home[read.Tensor()]; g != nil && (last == nil || g.position > last.position) {
			last = g
		}
	}
	var g *group
	// Nothing joins the kernel that makes a count which it needs, or an earlier one.
	counted := slices.ContainsFunc(s.Sizes(), func(size *ir.Size) bool {
		counter := f.home[size.Tensor()]
		return counter != nil && (last == nil || counter.position >= last.position)
	})
	switch {
	case s.Stream != nil:
		g = f.joinStream(s)
	case counted:
	case s.Kind == ir.Append:
		g = f.joinEpilogue(s, reads, last)
	case s.Kind == ir.Map:
		if g = f.joinEpilogue(s, reads, last); g == nil {
			g = f.joinNeighbour(s, last)
		}
	case f.joinSweep(s, last):
		return
	case s.Kind == ir.Reduce:
		g = f.joinSibling(s, reads, last)
	}
	if g == nil {
		g = f.open(s)
	}
	f.settle(s, g)
}

// settle notes that s is part of g.
func (f *fuser) settle(s *ir.Stage, g *group) {
	f.home[s.Out] = g
	if !slices.Contains(g.Layers, s.Layer) && s.Layer != "" {
		g.Layers = append(g.Layers, s.Layer)
	}
	for _, read := range s.Reads() {
		if t := read.Tensor(); !g.operands[t] && f.home[t] != g {
			g.operands[t], f.readers[t] = true, append(f.readers[t], g)
		}
	}
}

// isEarlierStep reports whether a read is of what an earlier step of the stage's loop left in memory.
func (f *fuser) isEarlierStep(s *ir.Stage, read *ir.Expr) bool {
	g := f.home[read.Tensor()]
	if g == nil || s.Loop == nil || g.Loop != s.Loop {
		return false
	}
	lag, _ := s.Loop.Lag(read.Indices()[0])
	return lag > 0
}

// loopVars returns the variables that a kernel needs loops for.
func loopVars(vars []*ir.Var, loop *ir.Loop) []*ir.Var {
	return slices.DeleteFunc(slices.Clone(vars), func(v *ir.Var) bool { return v.Extent() == 1 || loop != nil && v == loop.Step })
}

// alike reports whether two lists of variables take the same values.
func alike(a, b []*ir.Var) bool { return ir.ShapeOf(a).Equal(ir.ShapeOf(b)) }

func (f *fuser) add(k *Kernel, constant bool) *group {
	f.groups = append(f.groups, &group{k, len(f.groups), map[*ir.Tensor]bool{}, constant})
	return f.groups[len(f.groups)-1]
}

// open starts a kernel with s.
func (f *fuser) open(s *ir.Stage) *group {
	k := &Kernel{Kind: s.Kind, Reducer: s.Reducer, Axes: loopVars(s.Axes, s.Loop), Over: loopVars(s.Over, s.Loop), Loop: s.Loop, Phase: s.Phase}
	store, constant := Store{s.Out, ir.Indices(s.Axes), s.Body}, f.unit.constant(s.Out)
	switch s.Kind {
	case ir.Reduce:
		store.Value = k.reduce(s)
	case ir.Scan, ir.Sort:
		along := s.Axes[s.Along]
		k.Axes, k.Over = slices.DeleteFunc(k.Axes, func(v *ir.Var) bool { return v == along }), []*ir.Var{along}
	case ir.Append:
		k.Kind, store.At = ir.Map, s.Target
	case ir.Scatter:
		f.add(fill(s), constant)
		store.At = s.Target
		k.Axes, k.Over = independent(k.Over, s.Target)
	}
	k.Stores = []Store{store}
	k.storeOptions()
	return f.add(k, constant)
}

// storeOptions gives each option of a long choice along the last axis a store of its own, so that they share their work.
//
//	y[i, j<20] = choose(j, a, b, ...)    =>    y[i, 0] = a;  y[i, 1] = b;  ...
func (k *Kernel) storeOptions() {
	s := k.Stores[0]
	if k.Kind != ir.Map || s.Value.Op() != ir.OpChoose || len(k.Axes) == 0 {
		return
	}
	last := k.Axes[len(k.Axes)-1]
	if last.Extent() <= maxUnrolledOptions || last.IsLimited() || !s.Value.Indices()[0].Equal(last.Index()) || slices.ContainsFunc(s.Value.Args(), func(option *ir.Expr) bool { return option.Uses(last) }) {
		return
	}
	k.Axes, k.Stores = Without(k.Axes, last), nil
	for n := range last.Extent() {
		k.Stores = append(k.Stores, s.Substitute(map[*ir.Var]ir.Index{last: ir.Fixed(n)}))
	}
}

// reduce adds the reduction of s to k, whose variables s must use, and returns its result.
func (k *Kernel) reduce(s *ir.Stage) *ir.Expr {
	r := Reduction{Result: ir.NewTensor(ir.Computed, s.Out.Name(), s.Out.DType()), Reducer: s.Reducer, Body: s.Body}
	if s.Reducer.IsArg() {
		r.Position = ir.ShapeOf(k.Over).Flatten(ir.Indices(k.Over))
	}
	k.Reductions = append(k.Reductions, r)
	return r.Result.At()
}

// fill returns the kernel that starts a scatter's tensor at the identity.
func fill(s *ir.Stage) *Kernel {
	axes := ir.NewAxes(s.Out.Lengths(), s.Loop)
	store := Store{s.Out, ir.Indices(axes), s.Reducer.Identity(s.Out.DType())}
	return &Kernel{Axes: loopVars(axes, s.Loop), Stores: []Store{store}, Loop: s.Loop, Phase: s.Phase, Layers: []string{s.Layer}}
}

// independent picks the variables of a scatter whose different values never meet at one target.
func independent(vars []*ir.Var, target []ir.Index) (axes, over []*ir.Var) {
	for _, v := range vars {
		if slices.ContainsFunc(target, v.Index().Equal) {
			axes = append(axes, v)
		} else {
			over = append(over, v)
		}
	}
	return axes, over
}

func (f *fuser) admits(g *group, s *ir.Stage) bool {
	return g != nil && (!g.Kind.IsOrdered() || (g.Kind == ir.Streamed || g.Kind == ir.Sweep) && s.Kind == ir.Map) && f.hasRoom(g, s)
}

// hasRoom reports whether g runs when s does, and may still grow.
func (f *fuser) hasRoom(g *group, s *ir.Stage) bool {
	return g.Loop == s.Loop && g.Phase == s.Phase &&
		g.constant == f.unit.constant(s.Out) && len(g.Stores) < maxGroupStages && len(g.operands) < maxGroupOperands
}

// joinEpilogue adds s to g, if each of its points needs only one point of g.
func (f *fuser) joinEpilogue(s *ir.Stage, reads []*ir.Expr, g *group) *group {
	if !f.admits(g, s) || f.isReadAfter(f.targets[s.Out], g) {
		return nil
	}
	values, body := f.atPointOf(g, s, loopVars(s.Axes, s.Loop), reads)
	if body == nil {
		return nil
	}
	g.Stores = append(g.Stores, Store{s.Out, Access{s.Out, s.Written()}.Substitute(values).At, body})
	return g
}

// atPointOf pairs variables of s with those of g, and returns the body of s there, from what g computes. That is nil if they do not pair off.
func (f *fuser) atPointOf(g *group, s *ir.Stage, vars []*ir.Var, reads []*ir.Expr) (map[*ir.Var]ir.Index, *ir.Expr) {
	values, computed, spanned := map[*ir.Var]ir.Index{}, map[*ir.Tensor]*ir.Expr{}, 0
	for _, read := range reads {
		if f.home[read.Tensor()] != g {
			continue
		}
		store := g.Stores[slices.IndexFunc(g.Stores, func(s Store) bool { return s.Tensor == read.Tensor() })]
		if !matchAxes(vars, read, store, values) {
			return nil, nil
		}
		computed[read.Tensor()], spanned = store.Value, max(spanned, len(UsedBy(store.Access(), loopVars(g.points(), nil))))
	}
	if len(values) != len(vars) || spanned != len(vars) {
		return nil, nil
	}
	return values, s.Body.Substitute(values).Rewrite(func(e *ir.Expr) *ir.Expr {
		if value := computed[e.Tensor()]; value != nil && !f.isEarlierStep(s, e) {
			return value
		}
		return e
	})
}

// joinNeighbour adds a stage of a loop to an element-wise kernel of its shape that comes after all its inputs.
// So the gates of a cell, none of which reads another, cost each step one launch.
func (f *fuser) joinNeighbour(s *ir.Stage, last *group) *group {
	axes := loopVars(s.Axes, s.Loop)
	for _, g := range slices.Backward(f.groups) {
		if s.Loop == nil || g.Loop != s.Loop || g == last {
			break
		}
		if g.Kind == ir.Map && f.admits(g, s) && f.home[g.Stores[0].Tensor] == g && alike(g.Axes, axes) {
			g.Stores = append(g.Stores, Store{s.Out, ir.Indices(s.Axes), s.Body}.Substitute(ir.Bind(axes, ir.Indices(g.Axes))))
			return g
		}
	}
	return nil
}

// matchAxes adds to values the pairs of a reader's axes and those of a store. It fails unless they correspond one to one.
func matchAxes(axes []*ir.Var, read *ir.Expr, store Store, values map[*ir.Var]ir.Index) bool {
	for d, i := range read.Indices() {
		n := slices.IndexFunc(axes, func(v *ir.Var) bool { return v.Index().Equal(i) })
		switch {
		case n >= 0 && axes[n].Size().Equal(store.Tensor.Length(d)):
			for v, value := range values {
				if (v == axes[n]) != value.Equal(store.At[d]) {
					return false
				}
			}
			values[axes[n]] = store.At[d]
		case !i.Equal(store.At[d]) || slices.ContainsFunc(axes, i.Uses):
			return false
		}
	}
	return true
}

// joinSibling adds s to a reduction of the same form that streams one of the same tensors.
func (f *fuser) joinSibling(s *ir.Stage, reads []*ir.Expr, last *group) *group {
	axes, over := loopVars(s.Axes, s.Loop), loopVars(s.Over, s.Loop)
	vars := slices.Concat(axes, over)
	for _, read := range reads {
		if slices.ContainsFunc(vars, func(v *ir.Var) bool { return !read.Uses(v) }) || reusesFactors(s) {
			continue
		}
		readers := f.readers[read.Tensor()]
		for _, g := range readers[max(0, len(readers)-maxSiblingDistance):] {
			if !f.admits(g, s) || last != nil && g.position <= last.position || len(g.Reductions) >= maxSiblings ||
				!alike(g.Axes, axes) || !alike(g.Over, over) {
				continue
			}
			values := ir.Bind(vars, ir.Indices(g.Vars()))
			shared := read.Substitute(values).Key()
			if slices.ContainsFunc(g.Reads(), func(e *ir.Expr) bool { return e.Key() == shared }) {
				g.Stores = append(g.Stores, Store{s.Out, ir.Indices(s.Axes), g.reduce(s.Substitute(values))}.Substitute(values))
				return g
			}
		}
	}
	return nil
}

// reusesFactors reports whether s sums products of two reads that both take each element many times. A grouped
// convolution does, though its image's subscripts have all its variables. It needs tiles more than a shared pass.
func reusesFactors(s *ir.Stage) bool {
	const minReuse = 16
	return s.Body.Op() == ir.OpMul && !slices.ContainsFunc(s.Body.Args(), func(factor *ir.Expr) bool {
		return factor.Op() != ir.OpRead || ir.Volume(s.Vars()) < minReuse*factor.Tensor().Len()
	})
}

func (f *fuser) isReadAfter(t *ir.Tensor, g *group) bool {
	return slices.ContainsFunc(f.readers[t], func(reader *group) bool { return reader.position > g.position })
}

// commit makes an update take effect: in the kernel of its value if that is safe, or else by a last copy.
func (f *fuser) commit(update ir.Update, lastPhase int) {
	g := f.home[update.Value]
	if g == nil {
		return // it is empty
	}
	n := slices.IndexFunc(g.Stores, func(s Store) bool { return s.Tensor == update.Value })
	own := update.Target.At(g.Stores[n].At...).Key()
	elsewhere := func(read *ir.Expr) bool { return read.Tensor() == update.Target && read.Key() != own }
	if !g.Kind.IsOrdered() && !f.isReadAfter(update.Target, g) && !slices.ContainsFunc(g.Reads(), elsewhere) {
		g.Stores[n].Tensor = update.Target
		return
	}
	axes := ir.NewVars("i", update.Target.Lengths())
	store := Store{update.Target, ir.Indices(axes), update.Value.At(ir.Indices(axes)...)}
	f.add(&Kernel{Axes: loopVars(axes, nil), Stores: []Store{store}, Phase: lastPhase, Layers: g.Layers}, false)
}
