package kernel

import (
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

// softmax returns the kernels of a softmax along the rows of a 12x8 matrix.
func softmax(t *testing.T) *Unit {
	t.Helper()
	b := ir.NewBuilder(&ir.Program{}, ir.F32)
	x := ir.NewTensor(ir.Input, "x", ir.F32, 12, 8)
	top := b.Reduce("top", ir.Max, ir.Dims(12), ir.Dims(8), func(i, k []ir.Index) *ir.Expr { return x.At(i[0], k[0]) })
	power := func(row, column ir.Index) *ir.Expr { return x.At(row, column).Sub(top.At(row)).Exp() }
	total := b.Reduce("total", ir.Sum, ir.Dims(12), ir.Dims(8), func(i, k []ir.Index) *ir.Expr { return power(i[0], k[0]) })
	return fuse(t, b, b.Map("y", x.Lengths(), func(i []ir.Index) *ir.Expr { return power(i[0], i[1]).Div(total.At(i[0])) }))
}

func fuse(t *testing.T, b *ir.Builder, y *ir.Tensor) *Unit {
	t.Helper()
	b.Program().Outputs = []ir.Output{{Name: "y", Tensor: y}}
	u := Fuse(b.Program(), func(*ir.Tensor) bool { return false })
	holds(t, u)
	return u
}

// holds fails the test unless the unit is well formed, and its text has each of the parts.
func holds(t *testing.T, u *Unit, parts ...string) {
	t.Helper()
	if err := u.Verify(); err != nil {
		t.Fatal(err)
	}
	for _, part := range parts {
		if !strings.Contains(u.String(), part) {
			t.Errorf("no %q in\n%s", part, u)
		}
	}
}

// window returns the one kernel of a padded depthwise convolution.
func window(t *testing.T) (*Unit, *Kernel) {
	t.Helper()
	b := ir.NewBuilder(&ir.Program{}, ir.F32)
	x, w := ir.NewTensor(ir.Input, "x", ir.F32, 8, 4), ir.NewTensor(ir.Input, "w", ir.F32, 4, 6)
	u := fuse(t, b, b.Reduce("y", ir.Sum, x.Lengths(), ir.Dims(6), func(i, k []ir.Index) *ir.Expr {
		return x.At(i[0].Add(k[0]).Plus(-1), i[1]).Mul(w.At(i[1], k[0]))
	}))
	return u, u.Kernels[0]
}

func TestSiblingsAndTheirEpilogueAreOneKernel(t *testing.T) {
	b := ir.NewBuilder(&ir.Program{}, ir.F32)
	x := ir.NewTensor(ir.Input, "x", ir.F32, 3, 5)
	s := b.Reduce("s", ir.Sum, ir.Dims(3), ir.Dims(5), func(i, k []ir.Index) *ir.Expr { return x.At(i[0], k[0]) })
	m := b.Reduce("m", ir.Max, ir.Dims(3), ir.Dims(5), func(i, k []ir.Index) *ir.Expr { return x.At(i[0], k[0]) })
	holds(t, fuse(t, b, b.Map("y", ir.Dims(3), func(i []ir.Index) *ir.Expr { return s.At(i...).Sub(m.At(i...)) })), "y[i0] = (r0[] - r1[])")
}

func TestDivisionsAreRemoved(t *testing.T) {
	b := ir.NewBuilder(&ir.Program{}, ir.F32)
	x := ir.NewTensor(ir.Input, "x", ir.F32, 4)
	u := fuse(t, b, b.Map("y", ir.Dims(8), func(i []ir.Index) *ir.Expr { return x.At(i[0].Div(2)) }))
	u.RemoveDivisions(u.Kernels[0])
	holds(t, u, "y[2*i0+i1] = x[i0]")
}

func TestAPaddedCopyNeedsNoGuard(t *testing.T) {
	u, k := window(t)
	u.Kernels = []*Kernel{u.Pad(k, k.Reads()[0]), k}
	holds(t, u, "for i0<13, i1<4", "copy[i0, i1] = x[i0-1, i1]", "copy[i0+k0, i1] *")
}

func TestAStridedOperandIsCopied(t *testing.T) {
	u, k := window(t)
	u.Kernels = append(u.CopyStrided(k, []*ir.Var{k.Axes[0], k.Over[0], k.Axes[1]}, func(Access) bool { return true }), k)
	holds(t, u, "copy[i0, i1] = w[i1, i0]", "(x[i0+k0-1, i1] * copy[k0, i1])")
}

func TestAReductionIsSplit(t *testing.T) {
	u, k := window(t)
	first, second := u.SplitReduction(k, k.Over[0], 2, k.Axes)
	u.Kernels = []*Kernel{first, second}
	holds(t, u, "for i0<2, i1<8, i2<4, k0<3", "sum y.parts[k0, i0, i1]")
}

func TestAPipelineShrinksWhatItHandsOn(t *testing.T) {
	u := softmax(t)
	chains := u.Pipelinable(0, 3)
	c := chains[len(chains)-1]
	if len(c.Kernels) != 3 || c.Length() != 12 {
		t.Fatalf("a chain of %d kernels and %d rows", len(c.Kernels), c.Length())
	}
	u.Pipeline(c, 4, u.Private(c, u.Readers()))
	holds(t, u, "in a pipeline of t<3", "top[i0] = r0[]", "y[4*t+i0, i1] =")
}

func TestArgumentsAreNamedForTheirRoles(t *testing.T) {
	_, k := window(t)
	names := slices.Concat(k.ArgumentNames(), softmax(t).Kernels[2].ArgumentNames())
	if got, want := strings.Join(names, " "), "out lhs rhs out in broadcast broadcast_2"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestKeysTellTheLayoutsOfStoresApart(t *testing.T) {
	u, k := window(t)
	delete(u.plain, k.Stores[0].Tensor)
	var asked []Decision
	d := Decider{Unit: u, Choose: func(d Decision) string { asked = append(asked, d); return "" }}
	for axis := range 2 {
		u.SetLayout(k.Stores[0].Tensor, Arrangement{Order: Innermost(k.Stores[0].Tensor, axis)})
		Decide(d, k, "test", []ir.Reducer{ir.Sum, ir.Max})
	}
	if asked[0].Key == asked[1].Key || asked[0].FormerKey != asked[1].FormerKey {
		t.Errorf("the decisions are %v", asked)
	}
}

func TestTheVerifierFindsFaults(t *testing.T) {
	for fault, damage := range map[string]func(u *Unit, last *Kernel){
		"no earlier kernel stores": func(u *Unit, _ *Kernel) { slices.Reverse(u.Kernels) },
		"has no loop":              func(_ *Unit, last *Kernel) { last.Axes = last.Axes[:1] },
		"store one element":        func(_ *Unit, last *Kernel) { last.Stores[0].At[1] = ir.Index{} },
		"overlap":                  func(u *Unit, last *Kernel) { u.layouts[last.Stores[0].Tensor] = Layout{Strides: []int{7, 1}, Size: 96} },
		"outside its memory":       func(u *Unit, last *Kernel) { u.layouts[last.Stores[0].Tensor] = Layout{Strides: []int{8, 1}, Size: 95} },
		"outside its pipeline":     func(u *Unit, _ *Kernel) { u.Local[u.Kernels[0].Stores[0].Tensor] = true },
		"runs once":                func(u *Unit, _ *Kernel) { u.derived[u.Kernels[0].Stores[0].Tensor] = true },
		"phase":                    func(u *Unit, _ *Kernel) { u.Kernels[0].Phase = 1 },
		"the output":               func(u *Unit, _ *Kernel) { u.Kernels = u.Kernels[:2] },
	} {
		u := softmax(t)
		damage(u, u.Kernels[2])
		testenv.WantError(t, u.Verify(), fault)
	}
}

func TestACopyComputesWhatOnlyItReads(t *testing.T) {
	b := ir.NewBuilder(&ir.Program{}, ir.F32)
	x := ir.NewTensor(ir.Input, "x", ir.F32, 8)
	r := b.Map("r", ir.Dims(8), func(i []ir.Index) *ir.Expr { return x.At(i...).Exp() })
	u := fuse(t, b, b.Reduce("y", ir.Sum, ir.Dims(8), ir.Dims(3), func(i, k []ir.Index) *ir.Expr { return r.At(i[0].Add(k[0]).Plus(-1)) }))
	u.Kernels = slices.Insert(u.Kernels, 1, u.Pad(u.Kernels[1], u.Kernels[1].Reads()...))
	u.FuseCopies()
	holds(t, u, "copy[i0] = select((0 <= i0-1 < 8), exp(x[i0-1]), 0)")
}
