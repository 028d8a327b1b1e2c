package passes

import (
	"slices"
	"strconv"

	"github.com/latte/latte/internal/ir"
)

const (
	maxPeriod        = 4
	maxResidues      = 27
	minSubpixelTerms = 16 // terms of a sum; shorter ones are unrolled by the back end instead
)

// Subpixel splits a long sum that takes the remainder of an axis, as the transpose of a strided
// convolution does, into one sum for each residue and a stage that interleaves them.
//
//	y[j<8] = sum(k<2) x[j/2-k] * w[j%2+2*k]    =>    even[j<4] = sum(k<2) x[j-k] * w[2*k]
//	                                                 odd[j<4] = sum(k<1) x[j-k] * w[1+2*k]
//	                                                 y[j<8] = choose(j%2: even[j/2], odd[j/2])
//
// Here w has 3 taps. Afterwards no term is zero for its residue alone.
func Subpixel(p *ir.Program) {
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		if s.Kind != ir.Reduce || s.Reducer != ir.Sum || s.Loop != nil || ir.Volume(s.Over) < minSubpixelTerms {
			return false
		}
		periods, count := periodsOf(s)
		if count == 1 || count > maxResidues {
			return false
		}
		residue, within := make([]ir.Index, len(s.Axes)), make([]ir.Index, len(s.Axes))
		for d, v := range s.Axes {
			residue[d], within[d] = v.Index().Mod(periods[d]), v.Index().Div(periods[d])
		}
		parts := make([]*ir.Expr, count)
		for n := range parts {
			axes, values := slices.Clone(s.Axes), map[*ir.Var]ir.Index{}
			for d, remainder := range ir.Unflatten(ir.Fixed(n), periods) {
				axes[d] = ir.NewVarBelow(s.Axes[d].Name(), s.Axes[d].Size().Sub(remainder).CeilDiv(periods[d]))
				values[s.Axes[d]] = axes[d].Index().Times(periods[d]).Add(remainder)
			}
			over, body := tighten(s.Over, s.Body.Substitute(values))
			if parts[n] = body; !body.Is(0) {
				parts[n] = partial(b, s, "residue"+strconv.Itoa(n), axes, over, body).Substitute(ir.Bind(axes, within))
			}
		}
		b.Add("", nil, asMap(s, ir.Choose(ir.Flatten(residue, periods), parts...)))
		return true
	})
}

// periodsOf returns, for each axis, the small period of the remainders that the stage takes of it, and their product.
func periodsOf(s *ir.Stage) (periods []int, count int) {
	periods, count = slices.Repeat([]int{1}, len(s.Axes)), 1
	s.Body.Walk(func(e *ir.Expr) {
		for _, i := range e.Indices() {
			for _, term := range i.Terms() {
				vars := term.Atom.Index().Vars()
				if term.Atom.Kind() != ir.AtomMod || len(vars) != 1 {
					continue
				}
				if d, period := slices.Index(s.Axes, vars[0]), periodOf(term.Atom); d >= 0 && period <= maxPeriod && period%periods[d] == 0 {
					periods[d], count = period, count/periods[d]*period
				}
			}
		}
	})
	return periods, count
}

// periodOf returns how far a variable must move for an atom of it to repeat its pattern: 6 for (i/2)%3.
func periodOf(a *ir.Atom) int {
	dividend, divisor := a.Division()
	if divisor == 0 {
		return 1
	}
	period := divisor
	for _, term := range dividend.Terms() {
		if inner := periodOf(term.Atom); term.Atom.Kind() == ir.AtomMod {
			period = max(period, inner)
		} else {
			period = max(period, inner*divisor)
		}
	}
	return period
}

// tighten shortens the variables of a sum whose guard cuts off their last values.
func tighten(over []*ir.Var, body *ir.Expr) ([]*ir.Var, *ir.Expr) {
	over = slices.Clone(over)
	guard, _, _ := splitGuard(body)
	values := map[*ir.Var]ir.Index{}
	for _, test := range conjuncts(guard) {
		if test.Op() != ir.OpInRange || len(test.Vars()) != 1 {
			continue
		}
		v, i := test.Vars()[0], test.Indices()[0]
		if d, scale := slices.Index(over, v), i.Scale(v); d >= 0 && !v.IsLimited() && scale > 0 && len(i.Terms()) == 1 {
			over[d] = ir.NewVar(v.Name(), min(v.Extent(), (int(test.Number())-i.Offset()+scale-1)/scale))
			values[v] = over[d].Index()
		}
	}
	return over, body.Substitute(values)
}
