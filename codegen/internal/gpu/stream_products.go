package gpu

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// products views a stream as the products that tensor cores can take. A query's gradient has three, of four factors:
//
//	s0 = sum(d) q[i, d] * k[j, d]              factors of rows: q, dy
//	s1 = sum(d) dy[i, d] * v[j, d]       =>    factors of keys: k, v
//	r0 = sum f(s0, s1) * k[j, c]               scores: q by k, dy by v; mixes: f by k
type products struct {
	factors [2][]kernel.Operand // of the rows, and of the keys
	scores  []scoreProduct
	mixes   []mixProduct
}

type scoreProduct struct {
	factors [2]int
	scale   *ir.Expr // a constant
}

type mixProduct struct {
	reduction, factor int
	weight, scale     *ir.Expr // the second is a constant, which is applied to the sum
}

// The sides of a stream's products.
const ofRows, ofKeys = 0, 1

// asProducts returns the products of a streamed kernel, or nil if it has a sum of some other form.
func asProducts(k *kernel.Kernel) *products {
	p, of := &products{}, k.Stream
	add := func(side int, factor *ir.Expr, along *ir.Var) int {
		o := kernel.Operand{Expr: factor, Along: along}
		if lineAmong(p.factors[side], o) < 0 {
			p.factors[side] = append(p.factors[side], o)
		}
		return lineAmong(p.factors[side], o)
	}
	isOfKey := func(x *ir.Expr) bool { return x.Uses(of.Key) || slices.ContainsFunc(of.Outer, x.Uses) }
	for _, inner := range of.Inner {
		scale, rest := separate(inner.Body, isScale)
		key, row := separate(rest, isOfKey)
		if inner.Reducer != ir.Sum || inner.Body.DType() != ir.F32 || key.Uses(of.Row) || !key.Uses(inner.Depth) || !row.Uses(inner.Depth) {
			return nil
		}
		p.scores = append(p.scores, scoreProduct{[2]int{add(ofRows, row, inner.Depth), add(ofKeys, key, inner.Depth)}, scale})
	}
	for n, r := range k.Reductions {
		if r.Body.DType() != ir.F32 {
			return nil
		}
		if of.IsWide(r.Body) {
			scale, rest := separate(r.Body, isScale)
			value, weight := separate(rest, func(x *ir.Expr) bool { return x.Uses(of.Column) })
			if r.Reducer != ir.Sum || value.Uses(of.Row) || value.Contains(k.IsResult) {
				return nil
			}
			p.mixes = append(p.mixes, mixProduct{n, add(ofKeys, value, of.Column), weight, scale})
		}
	}
	return p
}

func isScale(x *ir.Expr) bool { return x.Op() == ir.OpConst && isModerate(x.Number()) }

// separate returns the product of those factors of x that pass a test, and that of the others.
func separate(x *ir.Expr, test func(*ir.Expr) bool) (passed, others *ir.Expr) {
	one := ir.Const(x.DType(), 1)
	switch {
	case x.Op() == ir.OpMul:
		a, b := separate(x.Args()[0], test)
		c, d := separate(x.Args()[1], test)
		return a.Mul(c), b.Mul(d)
	case test(x):
		return x, one
	}
	return one, x
}

// liesInRuns reports whether a factor could be fetched from its tensor 16 bytes at a time.
func (c *coreStream) liesInRuns(g *generation, o kernel.Operand) bool {
	return o.Expr.Op() == ir.OpRead && o.Expr.Number() == 0 && g.isRun(kernel.AccessOf(o.Expr), o.Along, quadBytes/c.elementBytes())
}

// isStreamedFactor reports whether tensor cores would take a read of a streamed kernel as it is, if that were in bf16.
func (g *generation) isStreamedFactor(k *kernel.Kernel, read *ir.Expr) bool {
	c, ok := k.Schedule.(*coreStream)
	return ok && slices.ContainsFunc(slices.Concat(c.factors[:]...), func(o kernel.Operand) bool {
		return o.Expr.Tensor() == read.Tensor() && c.liesInRuns(g, o)
	})
}

// packStream puts in front of a stream the kernels that copy those factors which it cannot fetch as they are. The copies are padded with zeros.
func (g *generation) packStream(c *coreStream) (kernels []*kernel.Kernel) {
	k, of, encoding := c.kernel, c.kernel.Stream, kernel.TF32
	if c.narrow {
		encoding = kernel.BF16
	}
	for _, side := range c.factors {
		for n, o := range side {
			if c.liesInRuns(g, o) && g.unit.ElementBytes(o.Expr.Tensor()) == c.elementBytes() {
				continue
			}
			padded := ir.NewVar("k", roundUp(o.Along.Extent(), depthAlignment))
			value := ir.Select(ir.InRange(padded.Index(), o.Along.Extent()), o.Expr.Substitute(emit.Point{o.Along: padded.Index()}), ir.Const(ir.F32, 0))
			copier, copied := g.unit.Copy(k, value, append(kernel.UsedBy(value, slices.Concat(of.Groups, of.Outer, []*ir.Var{of.Row, of.Key})), padded))
			g.unit.Encode(copied.Tensor(), copied.Tensor(), encoding)
			kernels, side[n].Expr = append(kernels, copier), copied.Substitute(emit.Point{padded: o.Along.Index()})
		}
	}
	along := func(side, n int, v *ir.Var) *ir.Expr {
		return c.factors[side][n].Expr.Substitute(emit.Point{c.factors[side][n].Along: v.Index()})
	}
	for n, s := range c.scores {
		depth := of.Inner[n].Depth
		of.Inner[n].Body = along(ofRows, s.factors[ofRows], depth).Mul(along(ofKeys, s.factors[ofKeys], depth)).Mul(s.scale)
	}
	for _, m := range c.mixes {
		k.Reductions[m.reduction].Body = m.weight.Mul(along(ofKeys, m.factor, of.Column)).Mul(m.scale)
	}
	return append(kernels, k)
}
