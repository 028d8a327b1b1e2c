package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Split replaces v by two variables, high*factor + low, and returns them. If
// factor does not divide the extent, v must be an axis: the points beyond it
// store outside their tensors. A variable of extent 1 gets no loop.
func (k *Kernel) Split(v *ir.Var, factor int) (high, low *ir.Var) {
	high, low = ir.NewVarBelow(v.Name(), v.Size().CeilDiv(factor)), ir.NewVar(v.Name(), factor)
	k.Substitute(map[*ir.Var]ir.Index{v: high.Index().Times(factor).Add(low.Index())})
	k.replaceVar(v, loopVars([]*ir.Var{high, low}, nil)...)
	return high, low
}

func (k *Kernel) replaceVar(v *ir.Var, with ...*ir.Var) {
	for _, vars := range []*[]*ir.Var{&k.Axes, &k.Over} {
		if n := slices.Index(*vars, v); n >= 0 {
			*vars = slices.Replace(*vars, n, n+1, with...)
		}
	}
}

// Merge replaces the variables by one that runs through them in row-major order, and returns it.
func (k *Kernel) Merge(vars ...*ir.Var) *ir.Var {
	if len(vars) == 1 {
		return vars[0]
	}
	merged := ir.NewVarBelow("i", ir.ShapeOf(vars).Len())
	k.Substitute(Digits(merged.Index(), vars))
	k.replaceVars(vars, merged)
	return merged
}

// Digits gives variables the values that they have at a position of their row-major order.
func Digits(position ir.Index, vars []*ir.Var) map[*ir.Var]ir.Index {
	shape := ir.ShapeOf(vars)
	digits := shape.Unflatten(position)
	if len(vars) > 1 && !shape[1:].IsFixed() { // a quotient by a limit has loose bounds
		digits[0] = Clamp(digits[0], shape[0])
	}
	return ir.Bind(vars, digits)
}

// Clamp returns i, or the last position of an axis if i is beyond it.
func Clamp(i, length ir.Index) ir.Index {
	if length.Equal(ir.Fixed(1)) {
		return ir.Index{}
	}
	return ir.Value(i).Min(ir.Value(length.Plus(-1))).Index()
}

// replaceVars puts one variable in the place of the first of vars, and drops the others.
func (k *Kernel) replaceVars(vars []*ir.Var, with *ir.Var) {
	k.replaceVar(vars[0], loopVars([]*ir.Var{with}, nil)...)
	for _, v := range vars[1:] {
		k.replaceVar(v)
	}
}

// indices returns the addresses of k's accesses, and every other index that it evaluates.
func (u *Unit) indices(k *Kernel) (addresses, others []ir.Index) {
	collect := func(e *ir.Expr) {
		if e.Op() != ir.OpRead {
			others = append(others, e.Indices()...)
		}
	}
	k.Walk(collect)
	for _, access := range k.Accesses() {
		addresses = append(addresses, u.Address(access))
		access.Inside().Walk(collect)
	}
	for _, r := range k.Reductions {
		others = append(others, r.Position)
	}
	return addresses, others
}

// maxRaggedSplit is the largest divisor that an axis is split by although some points are then wasted.
const maxRaggedSplit = 6

// RemoveDivisions splits each variable that k divides by a constant into digits, so that its addresses become affine.
//
//	y[i<8] = x[i/2]    =>    y[2*high+low] = x[high], for high<4, low<2
//
// A division that only comes from a blocked layout is left alone unless it is exact.
func (u *Unit) RemoveDivisions(k *Kernel) { u.RemoveDivisionsFor(k, 1) }

// RemoveDivisionsFor is RemoveDivisions for vectors of so many lanes. An axis stays whole if its digits
// would leave lanes idle, and only a broadcast divides it, as the mean of a group of channels does.
func (u *Unit) RemoveDivisionsFor(k *Kernel, lanes int) {
	for !k.Kind.IsOrdered() {
		v, divisor := u.splittable(k, lanes)
		if v == nil {
			return
		}
		k.Split(v, divisor)
	}
}

func (u *Unit) splittable(k *Kernel, lanes int) (*ir.Var, int) {
	if v, period := k.periodicChoice(); v != nil {
		return v, period
	}
	addresses, others := u.indices(k)
	for pending := slices.Concat(addresses, others); len(pending) > 0; pending = pending[1:] {
		for _, term := range pending[0].Terms() {
			dividend, divisor := term.Atom.Division()
			if divisor == 0 {
				continue
			}
			pending = append(pending, dividend)
			if len(dividend.Terms()) != 1 || dividend.Terms()[0].Scale != 1 {
				continue
			}
			switch v := dividend.Terms()[0].Atom.Var(); {
			case v == nil || v.Extent() <= divisor || k.isOneSided(v):
			case divisor%lanes != 0 && u.dividesOnlyBroadcasts(k, v, others):
			case divides(divisor, v) && slices.Contains(k.Vars(), v):
				return v, divisor
			case divisor <= maxRaggedSplit && k.StoresDirectly(v):
				return v, divisor
			}
		}
	}
	return nil, 0
}

// dividesOnlyBroadcasts reports whether an axis is affine in the other indices, and in the address of
// each access but reads that many points share.
func (u *Unit) dividesOnlyBroadcasts(k *Kernel, v *ir.Var, others []ir.Index) bool {
	const minSharing = 32
	isDivided := func(i ir.Index) bool { return i.Sub(v.Index().Times(i.Scale(v))).Uses(v) }
	for n, a := range k.Accesses() {
		isBroadcast := n >= len(k.Stores) && ir.Usual(UsedBy(a, k.Vars())...)*minSharing <= ir.Usual(k.Vars()...)
		if isDivided(u.Address(a)) && !isBroadcast {
			return false
		}
	}
	return slices.Contains(k.Axes, v) && !slices.ContainsFunc(others, isDivided)
}

// periodicChoice returns an axis i that k chooses by as i/a%b, and the period a*b. However ragged that is, it makes the choice a loop that can be unrolled.
func (k *Kernel) periodicChoice() (v *ir.Var, period int) {
	k.Walk(func(e *ir.Expr) {
		if e.Op() != ir.OpChoose {
			return
		}
		for _, term := range e.Indices()[0].Terms() {
			digits, b := term.Atom.Division()
			if term.Atom.Kind() != ir.AtomMod || len(digits.Terms()) != 1 || len(digits.Vars()) != 1 {
				continue
			}
			_, a := digits.Terms()[0].Atom.Division()
			if axis := digits.Vars()[0]; a > 1 && a*b < axis.Extent() && digits.Equal(axis.Index().Div(a)) && k.StoresDirectly(axis) {
				v, period = axis, a*b
			}
		}
	})
	return v, period
}

func divides(divisor int, v *ir.Var) bool { return v.Size().Mod(divisor).Equal(ir.Index{}) }

// isOneSided reports whether v is an axis of a matrix product that one factor ignores.
// Such an axis is worth more whole, as rows or columns, than the other factor's subscripts are worth affine.
func (k *Kernel) isOneSided(v *ir.Var) bool {
	if !k.IsProduct() || !slices.Contains(k.Axes, v) || !k.StoresDirectly(v) {
		return false
	}
	factors := k.Reductions[0].Body.Args()
	opposite := func(w *ir.Var) bool {
		return factors[0].Uses(w) != factors[0].Uses(v) && factors[1].Uses(w) != factors[1].Uses(v)
	}
	return factors[0].Uses(v) != factors[1].Uses(v) && slices.ContainsFunc(k.Axes, opposite)
}

// StoresDirectly reports whether v is an axis that every store has as a whole subscript.
func (k *Kernel) StoresDirectly(v *ir.Var) bool {
	return slices.Contains(k.Axes, v) && !slices.ContainsFunc(k.Stores, func(s Store) bool {
		d := slices.IndexFunc(s.At, v.Index().Equal)
		return d < 0 || !s.Tensor.Length(d).Equal(v.Size())
	})
}

// Coalesce merges neighbours among vars, which are all axes or all reduction
// variables of k, where memory runs straight through both. It returns what is left of vars.
func (u *Unit) Coalesce(k *Kernel, vars []*ir.Var) []*ir.Var {
	vars = slices.Clone(vars)
	if len(vars) < 2 {
		return vars
	}
	addresses, others := u.indices(k)
	straight := func(outer, inner *ir.Var) bool {
		return !inner.IsLimited() && !slices.ContainsFunc(slices.Concat(addresses, others), func(i ir.Index) bool {
			rest := i.Sub(outer.Index().Times(i.Scale(outer))).Sub(inner.Index().Times(i.Scale(inner)))
			return i.Scale(outer) != i.Scale(inner)*inner.Extent() || rest.Uses(outer) || rest.Uses(inner)
		})
	}
	var merged []*ir.Var
	for first, end := 0, 1; first < len(vars); first, end = end, end+1 {
		for end < len(vars) && straight(vars[end-1], vars[end]) {
			end++
		}
		merged = append(merged, k.Merge(vars[first:end]...))
	}
	return merged
}

// SplitReduction cuts the variable v of Over into parts. If their number does not divide it, each term gets a guard.
//
//	y[i] = tanh(sum(k<4096) x[i, k])    =>    parts[p<4, i] = sum(k<1024) x[i, 1024*p+k]
//	                                          y[i] = tanh(sum(p<4) parts[p, i])
//
// The partial results have the parts first, and then the axes in the order given.
func (u *Unit) SplitReduction(k *Kernel, v *ir.Var, parts int, order []*ir.Var) (first, second *Kernel) {
	first, second = k.Clone(), k.Clone()
	part, within := ir.NewVar(v.Name(), parts), ir.NewVarBelow(v.Name(), v.Size().CeilDiv(parts))
	term := part.Index().Mul(within.Size()).Add(within.Index())
	first.Substitute(map[*ir.Var]ir.Index{v: term})
	first.replaceVar(v, loopVars([]*ir.Var{within}, nil)...)
	for n, r := range first.Reductions {
		first.Reductions[n].Body = ir.Select(ir.Below(term, v.Size()), r.Body, r.Reducer.Identity(r.Body.DType()))
	}
	first.Axes, first.Stores = append([]*ir.Var{part}, order...), nil
	second.Over, second.Schedule = []*ir.Var{part}, nil
	for n, r := range k.Reductions {
		partial := ir.NewShaped(ir.Computed, r.Result.Name()+".parts", r.Result.DType(), ir.ShapeOf(first.Axes))
		first.Stores = append(first.Stores, Store{partial, ir.Indices(first.Axes), r.Result.At()})
		second.Reductions[n].Body = partial.At(ir.Indices(first.Axes)...)
		u.derived[partial], u.Local[partial] = u.IsSetup(k), u.Parallel[k.Loop]
	}
	return first, second
}

// Unreduce makes a Map of a kernel whose reductions have one term each.
func (k *Kernel) Unreduce() {
	for _, r := range k.Reductions {
		k.Replace(r.Result.At(), r.Body)
	}
	k.Kind, k.Over, k.Reductions = ir.Map, nil, nil
}

// SplitInwards is Split for an axis that factor need not divide. The last block
// is moved inwards to end with the axis, and computes some points again.
// With a limit it overhangs instead, so k must store directly along it.
func (k *Kernel) SplitInwards(v *ir.Var, factor int) (high, low *ir.Var) {
	if v.IsLimited() || v.Extent()%factor == 0 {
		return k.Split(v, factor)
	}
	high, low = ir.NewVar(v.Name(), CeilDiv(v.Extent(), factor)), ir.NewVar(v.Name(), factor)
	start := ir.Value(high.Index().Times(factor)).Min(ir.Value(ir.Fixed(v.Extent() - factor))).Index()
	k.Substitute(map[*ir.Var]ir.Index{v: start.Add(low.Index())})
	k.replaceVar(v, high, low)
	return high, low
}
