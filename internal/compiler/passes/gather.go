package passes

import (
	"math/big"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Gather solves the targets of summing scatters for their variables. The gradient of a window is a window again:
//
//	dx = scatter sum(i<6, k<3) to [i+k] dy[i] * w[k]    =>    dx[j<8] = sum(k<3) dy[j-k] * w[k]
//
// Afterwards a scatter is left only where its target depends on data.
func Gather(p *ir.Program) {
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		if s.Kind != ir.Scatter || s.Reducer != ir.Sum || s.Out.Len() == 0 || ir.Volume(s.Over) == 0 {
			return false
		}
		gather, ok := solveScatter(s)
		if !ok {
			return false
		}
		if part, first := reachedPart(s); part != nil && len(gather.Over) > 0 {
			if smaller, ok := solveScatter(part); ok {
				at := ir.Indices(gather.Axes)
				for d := range at {
					at[d] = at[d].Plus(-first[d])
				}
				gather = asMap(&gather, b.Add("", nil, smaller).At(at...))
			}
		}
		b.Add("", nil, gather)
		return true
	})
}

// reachedPart returns a scatter to only the box that s reaches, and where that starts, if it is much smaller than
// the tensor. So the gradient of a third of a weight, as of an attention's keys, takes a third of the work.
func reachedPart(s *ir.Stage) (part *ir.Stage, first []int) {
	if s.Loop != nil || s.Out.IsLimited() {
		return nil, nil
	}
	part, shape := new(*s), slices.Clone(s.Out.Shape())
	part.Target = nil
	for d, i := range s.Target {
		low, high := i.Bounds()
		low = max(low, 0)
		shape[d] = min(high+1, shape[d]) - low
		part.Target, first = append(part.Target, i.Plus(-low)), append(first, low)
	}
	if slices.ContainsFunc(shape, func(n int) bool { return n < 1 }) {
		return nil, nil
	}
	if part.Out = ir.NewTensor(ir.Computed, s.Out.Name()+".part", s.Out.DType(), shape...); 4*part.Out.Len() > 3*s.Out.Len() {
		return nil, nil
	}
	return part, first
}

// system holds the equations target = position while they are being solved.
type system struct {
	unknown   []*ir.Var
	left      []ir.Index // the targets
	right     []ir.Index // the positions, which hold no unknown
	condition *ir.Expr
	body      *ir.Expr
}

func solveScatter(s *ir.Stage) (ir.Stage, bool) {
	axes := ir.NewAxes(s.Out.Lengths(), s.Loop)
	sys := &system{unknown: slices.Clone(s.Over), left: slices.Clone(s.Target), right: ir.Indices(axes), condition: always, body: s.Body}
	sys.removeDivisions(s.Out.Lengths())
	var hard []int
	for d := range sys.left {
		if !sys.solve(d) {
			hard = append(hard, d)
		}
	}
	for _, d := range hard {
		sys.requireZero(sys.left[d].Sub(sys.right[d]))
	}
	over := keep(sys.unknown, func(v *ir.Var) bool { return v.Extent() > 1 })
	if len(hard) > 0 && len(over) > 0 {
		return ir.Stage{}, false // each element would search the whole scatter
	}
	return ir.Stage{Kind: ir.Reduce, Out: s.Out, Axes: axes, Over: over, Body: guarded(sys.condition, sys.body), Loop: s.Loop}, true
}

func (sys *system) requireZero(i ir.Index) {
	sys.condition = sys.condition.And(ir.InRange(i, 1))
}

// assign replaces the unknown v by a value, which may hold new unknowns.
func (sys *system) assign(v *ir.Var, value ir.Index, fresh ...*ir.Var) {
	at := slices.Index(sys.unknown, v)
	sys.unknown = slices.Replace(sys.unknown, at, at+1, fresh...)
	values := map[*ir.Var]ir.Index{v: value}
	for d, i := range sys.left {
		sys.left[d] = i.Substitute(values)
	}
	sys.condition, sys.body = sys.condition.Substitute(values), sys.body.Substitute(values)
	sys.condition = sys.condition.And(ir.Below(value, v.Size()))
}

// linear reports whether the unknowns occur in i only as terms of their own.
func (sys *system) linear(i ir.Index) bool {
	return !slices.ContainsFunc(i.Terms(), func(t ir.Term) bool {
		return t.Atom.Var() == nil && slices.ContainsFunc(sys.unknown, t.Atom.Index().Uses)
	})
}

// removeDivisions makes targets linear where it can: those of a reshape by
// joining them into one, and others by splitting variables into digits.
func (sys *system) removeDivisions(shape ir.Shape) {
	if !slices.ContainsFunc(sys.left, func(i ir.Index) bool { return !sys.linear(i) }) {
		return
	}
	if flat := shape.Flatten(sys.left); shape.Inside(sys.left).Is(1) && sys.linear(flat) {
		sys.left, sys.right = []ir.Index{flat}, []ir.Index{shape.Flatten(sys.right)}
		return
	}
	for d := 0; d < len(sys.left); d++ {
		if v, radix := dividedVar(sys.left[d]); slices.Contains(sys.unknown, v) {
			high, low := ir.NewVarBelow(v.Name(), v.Size().CeilDiv(radix)), ir.NewVar(v.Name(), radix)
			sys.assign(v, high.Index().Times(radix).Add(low.Index()), high, low)
			d--
		}
	}
}

// dividedVar finds a variable that i divides by a constant, or takes the remainder of.
func dividedVar(i ir.Index) (v *ir.Var, divisor int) {
	for _, term := range i.Terms() {
		if kind := term.Atom.Kind(); kind == ir.AtomDiv || kind == ir.AtomMod {
			dividend, divisor := term.Atom.Division()
			if vars := dividend.Vars(); len(vars) == 1 && dividend.Equal(vars[0].Index()) {
				return vars[0], divisor
			}
			if v, divisor := dividedVar(dividend); v != nil {
				return v, divisor
			}
		}
	}
	return nil, 0
}

// solve eliminates unknowns by equation d, or returns false if it is not linear.
func (sys *system) solve(d int) bool {
	if !sys.linear(sys.left[d]) {
		return false
	}
	for _, v := range slices.Clone(sys.unknown) {
		if sys.left[d].Scale(v) < 0 {
			mirrored := ir.NewVarBelow(v.Name(), v.Size())
			sys.assign(v, v.Size().Plus(-1).Sub(mirrored.Index()), mirrored)
		}
	}
	// The equation is now: the sum of scale*v over vars = rest.
	vars := keep(sys.unknown, sys.left[d].Uses)
	scales, rest := map[*ir.Var]int{}, sys.right[d].Sub(sys.left[d])
	for _, v := range vars {
		scales[v] = sys.left[d].Scale(v)
		rest = rest.Add(v.Index().Times(scales[v]))
	}
	slices.SortStableFunc(vars, func(a, b *ir.Var) int { return scales[b] - scales[a] })
	for ; len(vars) > 0; vars = vars[1:] {
		top, span := vars[0], 0
		for _, v := range vars[1:] {
			span += scales[v] * (v.Extent() - 1)
		}
		if span >= scales[top] {
			sys.solveOverlap(vars, scales, rest)
			return true
		}
		sys.assign(top, rest.Div(scales[top]))
		rest = rest.Mod(scales[top])
	}
	sys.requireZero(rest)
	return true
}

// solveOverlap solves an equation with several solutions, as windows that overlap give. It solves for the
// first variable, the forward stage's axis, since then the weights are the same everywhere. That is worth a few more taps.
func (sys *system) solveOverlap(vars []*ir.Var, scales map[*ir.Var]int, rest ir.Index) {
	const tapsWorthIt = 3
	vars = keep(sys.unknown, func(v *ir.Var) bool { return slices.Contains(vars, v) })
	solved := vars[0]
	for _, v := range vars[1:] {
		if v.Extent()*scales[v] > tapsWorthIt*solved.Extent()*scales[solved] {
			solved = v
		}
	}
	others := keep(vars, func(v *ir.Var) bool { return v != solved })
	if len(others) == 1 {
		sys.solveWindow(solved, others[0], scales[solved], scales[others[0]], rest)
		return
	}
	for _, v := range others {
		rest = rest.Sub(v.Index().Times(scales[v]))
	}
	sys.requireZero(rest.Mod(scales[solved]))
	sys.assign(solved, rest.Div(scales[solved]))
}

// solveWindow solves stride*position + dilation*tap = target. Only every stride'th tap can fall on a target:
//
//	2*i + 3*k = j    =>    k = j%2 + 2*n,  i = j/2 - j%2 - 3*n
func (sys *system) solveWindow(position, tap *ir.Var, stride, dilation int, target ir.Index) {
	common := int(new(big.Int).GCD(nil, nil, big.NewInt(int64(stride)), big.NewInt(int64(dilation))).Int64())
	sys.requireZero(target.Mod(common))
	stride, dilation, target = stride/common, dilation/common, target.Div(common)
	inverse := int(new(big.Int).ModInverse(big.NewInt(int64(dilation)), big.NewInt(int64(stride))).Int64())
	residue, n := target.Mod(stride), ir.NewVarBelow(tap.Name(), tap.Size().CeilDiv(stride))
	first := residue.Times(inverse).Mod(stride)
	sys.assign(tap, first.Add(n.Index().Times(stride)), n)
	sys.assign(position, target.Div(stride).Add(residue.Sub(first.Times(dilation)).Div(stride)).Sub(n.Index().Times(dilation)))
}
