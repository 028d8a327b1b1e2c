package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

const (
	// quantisedBlock is how many neighbouring terms share a scale. An outlier then costs only those their precision.
	quantisedBlock = 32
	// minQuantisedDepth leaves floats to a sum over a few channels, such as a picture's, which would fill few words.
	minQuantisedDepth = 16
)

// Quantise rounds the float32 weights of products to 16, 8 or 4 bits, in the layers that pass a test, and makes the products
// Coarse. 16 is bfloat16. With 8 bits each result's weights have a scale, and with 4 each block of them:
//
//	                                          scales[j] = max(k) abs(w[j, k]) / 127
//	y[i, j] = sum(k) x[i, k] * w[j, k]   =>   codes[j, k] = uint8(round(w[j, k] / scales[j]) + 128)
//	                                          rounded[j, k] = (codes[j, k] - 128) * scales[j]
//	                                          y[i, j] = sum(k) x[i, k] * rounded[j, k]
//
// A table whose rows are looked up by data gets at least 8 bits, in any product too. Weights that have codes already keep them.
// It returns the codes and scales, which depend on parameters alone and are all that is needed of those.
func Quantise(p *ir.Program, bits int, includes func(layer string) bool) (stored []*ir.Tensor) {
	q := &quantiser{codeFinder: newCodeFinder(p, Constants(p, func(*ir.Tensor) bool { return true })), bits: bits, done: map[roundingKey]*ir.Stage{}}
	tables := map[*ir.Tensor]bool{}
	for _, s := range p.Stages {
		for _, read := range s.Reads() {
			tables[read.Tensor()] = tables[read.Tensor()] || includes(s.Layer) && q.isLookup(read)
		}
	}
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		product, isProduct := q.asLayerProduct(s)
		switch q.b = b; {
		case !includes(s.Layer):
			return false
		case isProduct && s.Body.DType() == ir.F32 && q.constant(product.weights.Tensor()) && q.isDeep(product):
			s = q.roundProduct(product, tables)
		case slices.ContainsFunc(s.Reads(), q.isLookup):
			s = s.Rewrite(q.roundLookup)
		default:
			return false
		}
		b.Add("", nil, *s)
		return true
	})
	return q.stored
}

type quantiser struct {
	*codeFinder
	bits   int
	b      *ir.Builder
	done   map[roundingKey]*ir.Stage
	stored []*ir.Tensor
}

// roundingKey tells apart the roundings of a tensor.
type roundingKey struct {
	tensor *ir.Tensor
	bits   int
	axes   uint64 // that a scale covers, as a set
}

// isDeep reports whether a product has enough terms to round. Halves need no scale, so they serve a picture's few channels too.
func (q *quantiser) isDeep(p layerProduct) bool {
	return p.depth.Extent() >= minQuantisedDepth || q.bits == halfBits && ir.Volume(p.Over) >= minQuantisedDepth
}

// isLookup reports whether e takes, from a large table of parameters, the row that data name.
func (q *quantiser) isLookup(e *ir.Expr) bool {
	const minTable = 1 << 16
	isData := func(t ir.Term) bool { return t.Atom.Data() != nil && !q.readsConstants(t.Atom.Data()) }
	t := e.Tensor()
	return t != nil && t.Role() == ir.Param && t.DType() == ir.F32 && t.Rank() == 2 && t.Len() >= minTable && t.Dim(1) >= minQuantisedDepth &&
		e.Number() == 0 && slices.ContainsFunc(e.Indices()[0].Terms(), isData) && e.Indices()[1].Within(t.Dim(1))
}

// roundLookup decodes a row where it is read. Outside the table that gives 0.
func (q *quantiser) roundLookup(e *ir.Expr) *ir.Expr {
	if !q.isLookup(e) {
		return e
	}
	s := q.rounded(e.Tensor(), max(q.bits, 8), []int{1})
	return s.Body.Substitute(ir.Bind(s.Axes, e.Indices()))
}

func (q *quantiser) roundProduct(p layerProduct, tables map[*ir.Tensor]bool) *ir.Stage {
	s, weights, bits := *p.Stage, p.weights, q.bits
	if q.find(weights.Tensor()) == nil {
		for viewed := q.definition(weights); viewed != nil && isRead(viewed) && isPermutation(viewed, weights); viewed = q.definition(weights) {
			weights = viewed
		}
		summed := []int{soleAxis(weights, p.depth)}
		if tables[weights.Tensor()] || !p.suits(quantisedBlock) {
			bits = max(bits, 8)
		}
		for d, i := range weights.Indices() {
			if bits == 8 && d != summed[0] && slices.ContainsFunc(p.Over, i.Uses) {
				summed = append(summed, d)
			}
		}
		weights = q.rounded(weights.Tensor(), bits, summed).Out.At(weights.Indices()...)
	}
	s.Body, s.Coarse = p.data.Mul(weights), true
	return &s
}

// isPermutation reports whether two reads have the same subscripts and lengths, in any order.
func isPermutation(a, b *ir.Expr) bool {
	missing := func(i ir.Index) bool { return !slices.ContainsFunc(a.Indices(), i.Equal) }
	return len(a.Indices()) == len(b.Indices()) && a.Tensor().Len() == b.Tensor().Len() && !slices.ContainsFunc(b.Indices(), missing)
}

// rounded returns the stage that decodes the rounding of t.
func (q *quantiser) rounded(t *ir.Tensor, bits int, summed []int) *ir.Stage {
	key := roundingKey{tensor: t, bits: bits}
	for _, d := range summed {
		key.axes |= 1 << d
	}
	if q.done[key] == nil {
		decode := map[int]func(*ir.Tensor, []int) func([]ir.Index) *ir.Expr{4: q.toNibbles, 8: q.toBytes, halfBits: q.toHalves}[bits]
		q.b.Map(t.Name()+".rounded", t.Lengths(), decode(t, summed))
		stages := q.b.Program().Stages
		q.done[key] = stages[len(stages)-1]
	}
	return q.done[key]
}

// levelOf returns the whole number of scales nearest to a weight. It is 0 where that is no number, and the scale then tells.
func levelOf(weight, scale *ir.Expr) *ir.Expr {
	level := weight.Div(scale).Round()
	return guarded(level.Abs().LessEq(ir.Num(-signedBytes.low)), level)
}

// toBytes adds the codes of t, with one scale across the summed axes, and returns its decoder.
func (q *quantiser) toBytes(t *ir.Tensor, summed []int) func([]ir.Index) *ir.Expr {
	axes := ir.NewVars("i", t.Lengths())
	over := keep(axes, func(v *ir.Var) bool { return slices.Contains(summed, slices.Index(axes, v)) })
	apart := keep(axes, func(v *ir.Var) bool { return !slices.Contains(over, v) })
	peaks := q.b.Add(t.Name()+".peaks", ir.ShapeOf(apart), ir.Stage{Kind: ir.Reduce, Reducer: ir.Max, Axes: apart, Over: over, Body: t.At(ir.Indices(axes)...).Abs()})
	scales := q.b.Map(t.Name()+".scales", peaks.Lengths(), func(i []ir.Index) *ir.Expr { return peaks.At(i...).Div(ir.Num(signedBytes.high)) })
	scale := func(i []ir.Index) *ir.Expr { return scales.At(ir.Indices(apart)...).Substitute(ir.Bind(axes, i)) }
	origin := ir.Num(-signedBytes.low)
	codes := q.b.Map(t.Name()+".codes", t.Lengths(), func(i []ir.Index) *ir.Expr {
		return levelOf(t.At(i...), scale(i)).Add(origin).Cast(ir.I32).Cast(ir.U8)
	})
	q.stored = append(q.stored, codes, scales)
	return func(i []ir.Index) *ir.Expr { return codes.At(i...).Cast(ir.I32).Sub(origin).Cast(ir.F32).Mul(scale(i)) }
}

// toNibbles is toBytes for blocks along one axis, with two codes in a byte. Codes reach one step further below
// their origin than above it, so a scale takes the sign that puts its block's peak on that side.
func (q *quantiser) toNibbles(t *ir.Tensor, summed []int) func([]ir.Index) *ir.Expr {
	const origin, top = 8, 15
	d := summed[0]
	shrunk := func(by int) ir.Shape { return replacedAt(t.Lengths(), d, ir.Fixed(ceilDiv(t.Dim(d), by))) }
	extreme := func(reducer ir.Reducer) *ir.Tensor {
		return q.b.Reduce(t.Name()+"."+reducer.String(), reducer, shrunk(quantisedBlock), ir.Dims(quantisedBlock), func(i, k []ir.Index) *ir.Expr {
			return t.At(replacedAt(i, d, i[d].Times(quantisedBlock).Add(k[0]))...)
		})
	}
	lows, highs := extreme(ir.Min), extreme(ir.Max)
	scales := q.b.Map(t.Name()+".scales", lows.Lengths(), func(i []ir.Index) *ir.Expr {
		low, high := lows.At(i...), highs.At(i...)
		return ir.Select(high.Less(low.Neg()), low, high).Div(ir.Num(-origin))
	})
	scale := func(i []ir.Index) *ir.Expr { return scales.At(replacedAt(i, d, i[d].Div(quantisedBlock))...) }
	codes := q.b.Map(t.Name()+".codes", t.Lengths(), func(i []ir.Index) *ir.Expr {
		return levelOf(t.At(i...), scale(i)).Add(ir.Num(origin)).Min(ir.Num(top)).Cast(ir.I32).Cast(ir.U8)
	})
	pairs := q.b.Map(t.Name()+".pairs", shrunk(2), func(i []ir.Index) *ir.Expr {
		code := func(n int) *ir.Expr { return codes.At(replacedAt(i, d, i[d].Times(2).Plus(n))...).Cast(ir.I32) }
		return code(0).Add(code(1).Mul(ir.Num(top + 1))).Cast(ir.U8)
	})
	q.stored = append(q.stored, pairs, scales)
	return func(i []ir.Index) *ir.Expr {
		code := pairs.At(replacedAt(i, d, i[d].Div(2))...).Field(ir.Value(i[d].Mod(2).Times(4)), top)
		return code.Sub(ir.Num(origin)).Cast(ir.F32).Mul(scale(i))
	}
}
