package passes

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Multiplier describes how a device multiplies bytes.
type Multiplier struct {
	// Op is ir.OpDot or ir.OpDotSigned.
	Op ir.Op
	// Levels is how far from 0 a datum may be for its products with any byte to run at full speed.
	Levels int
	// Halves says that it has ir.OpDotHalves too.
	Halves bool
	// Speedup tells how many times as fast as floats it multiplies by weights of some width.
	Speedup func(bits int) float64
	// MaxRows, if not 0, is the most results that may share a weight. With more, floats are faster.
	MaxRows int
	// StoresWords gives the words of the data a stage, for a back end that cannot view bytes as words.
	StoresWords bool
	// CacheBytes is the size up to which a decoded copy of a tensor stays near the core that made it; see Windows.
	CacheBytes int
	// PrefersFloats, if not nil, reports whether Winograd's algorithm on floats beats the multiplier at a convolution.
	PrefersFloats func(c Convolution, bits int) bool
}

// Words makes products of coded tensors work on words of codes; see ir.Word. Origins and scales leave the sum:
//
//	y[i, j] = sum(k<64) (x[i, k] - 3) * 0.1 * w[j, k] * s[j]
//
//	=>    words[j, k<16] = word(w[j, 4*k], ..., w[j, 4*k+3])
//	      totals[j] = sum(k<64) w[j, k]
//	      sums[i, j] = sum(k<16) dot(word(x[i, 4*k], ..., x[i, 4*k+3]), words[j, k])
//	      y[i, j] = (sums[i, j] - 3 * totals[j]) * (0.1 * s[j])
//
// Where scales change along the sum, each term is a whole block: its dots, less its origins' share, times its scales.
// Data that have no codes get some if the stage is Coarse. Otherwise each term takes a word of weights apart, and multiplies floats.
//
// The integers are exact in every form, so a result differs from the plain sum's only by float32's rounding.
func Words(p *ir.Program, fixed Fixed, m Multiplier) {
	f := newCodeFinder(p, Constants(p, fixed))
	halves := map[*ir.Tensor]*ir.Tensor{}
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		if addHalves(b, s, halves) {
			return true
		}
		product, ok := f.asLayerProduct(s)
		if !ok || m.MaxRows > 0 && ir.Volume(keep(s.Axes, func(v *ir.Var) bool { return !product.weights.Uses(v) })) > m.MaxRows {
			return false
		}
		w := &wordProduct{layerProduct: product, codeFinder: f, Multiplier: m, b: b, halves: halves, w: f.find(product.weights.Tensor())}
		if w.w == nil {
			return false
		}
		if c, ok := asConvolution(s); ok && (!s.Coarse || w.w.areHalves()) && m.PrefersFloats != nil && m.PrefersFloats(c, w.bits()) {
			return false
		}
		w.origin, w.scale = w.w.at(w.w.origin, w.weights.Indices()), w.w.at(w.w.scale, w.weights.Indices())
		if w.w.areHalves() {
			return s.Loop == nil && w.multiplyHalves() || w.multiplyFloats()
		}
		return s.Loop == nil && !w.origin.DType().IsFloat() && w.multiplyIntegers() || w.multiplyFloats()
	})
}

// wordProduct rewrites one product.
type wordProduct struct {
	layerProduct
	*codeFinder
	Multiplier
	b             *ir.Builder
	halves        map[*ir.Tensor]*ir.Tensor // of the data that have been rounded
	w             *coded
	origin, scale *ir.Expr // of the weights, at a term
}

// stage adds a stage for all values of the variables that the body uses, apart from those that it sums, and returns its value.
func (p *wordProduct) stage(name string, vars, over []*ir.Var, body *ir.Expr) *ir.Expr {
	if body.Op() == ir.OpConst && len(over) == 0 {
		return body
	}
	axes := keep(vars, func(v *ir.Var) bool { return body.Uses(v) && !slices.Contains(over, v) })
	s := ir.Stage{Axes: axes, Over: over, Body: body}
	if len(over) > 0 {
		s.Kind = ir.Reduce
	}
	return p.b.Add(p.Out.Name()+"."+name, ir.ShapeOf(axes), s).At(ir.Indices(axes)...)
}

// bits returns the width of a weight in its word.
func (p *wordProduct) bits() int {
	if p.w.areHalves() {
		return halfBits
	}
	if p.w.codes.fits(4) && p.depth.Extent() > ir.WordBytes && p.suits(2*ir.WordBytes) {
		return 4
	}
	return 8
}

// code returns a weight's code less an offset, or 0 beyond the depth.
func (p *wordProduct) code(position ir.Index, offset float64) *ir.Expr {
	code := p.unfolded(p.w.at(p.w.code, p.weights.Indices())).Cast(ir.I32).Sub(ir.Num(offset))
	return guarded(ir.InRange(position, p.depth.Extent()), p.term(code, position))
}

// positionOf returns where a word keeps its n'th code. Nibbles alternate, so that one mask gives four neighbours as bytes.
func positionOf(n, bits int) int {
	if bits == 4 {
		return n%ir.WordBytes*8 + n/ir.WordBytes*bits
	}
	return n * bits
}

// words adds the stage that packs the weights, less an offset. It returns a reader of the word that starts at a position.
func (p *wordProduct) words(offset float64) func(first ir.Index) *ir.Expr {
	bits := p.bits()
	parts := make([]*ir.Expr, ir.WordBits/bits)
	word := ir.NewVar("k", ceilDiv(p.depth.Extent(), len(parts)))
	for n := range parts {
		parts[positionOf(n, bits)/bits] = p.code(word.Index().Times(len(parts)).Plus(n), offset).And(ir.Num(float64(int(1)<<bits - 1)))
	}
	words := p.stage("words", slices.Concat(p.Axes, p.divided(word)), nil, ir.Word(parts...))
	return func(first ir.Index) *ir.Expr {
		return words.Substitute(map[*ir.Var]ir.Index{word: first.Div(len(parts))})
	}
}

// multiplyFloats has each term decode one word of constant weights.
func (p *wordProduct) multiplyFloats() bool {
	bits, block := p.bits(), p.blockOf(p.origin, p.scale)
	count := ir.WordBits / bits
	if block == 0 {
		block = ceilDiv(p.depth.Extent(), count) * count
	}
	if p.Body.DType() != ir.F32 || !p.constant(p.weights.Tensor()) || p.depth.Extent() < minQuantisedDepth || block%count != 0 || !p.suits(block) {
		return false
	}
	outer, inner := ir.NewVar("k", ceilDiv(p.depth.Extent(), block)), ir.NewVar("k", block/count)
	start, over := outer.Index().Times(block), p.divided(outer, inner)
	ofBlock := func(name string, e *ir.Expr) *ir.Expr {
		return p.stage(name, slices.Concat(p.Axes, over), nil, p.term(e, start).Cast(ir.F32))
	}
	first, origin, scale := start.AddTimes(inner.Index(), count), ofBlock("origin", p.origin.Sub(ir.Num(p.w.codes.low))), ofBlock("scale", p.scale)
	word, sum, outside := p.words(p.w.codes.low)(first), ir.Const(ir.F32, 0), ir.Const(ir.F32, 1)
	if !usesAny(scale, over) {
		scale, outside = outside, scale
	}
	for n := range count {
		weight := word.Field(ir.Num(float64(positionOf(n, bits))), 1<<bits-1).Cast(ir.F32).Sub(origin).Mul(scale)
		if p.w.areHalves() {
			weight = halfIn(word, n)
		}
		sum = sum.Add(p.term(p.data, first.Plus(n)).Mul(weight))
	}
	p.b.Add("", nil, asMap(p.Stage, partial(p.b, p.Stage, "sums", p.Axes, over, sum).Mul(outside)))
	return true
}

// The bytes that a multiplier takes.
var unsignedBytes, signedBytes = interval{0, math.MaxUint8}, interval{math.MinInt8, math.MaxInt8}

// offsetInto returns what to take from codes so that they lie in a range. Their origin is best, since that leaves none.
func offsetInto(bytes interval, c *coded) float64 {
	switch {
	case c.origin.Op() == ir.OpConst && bytes == signedBytes && c.codes.plus(-c.origin.Number()).within(bytes):
		return c.origin.Number()
	case c.codes.within(bytes):
		return 0
	}
	return c.codes.low - bytes.low
}

// integerFactor is one factor of a product of integers, as the multiplier sees it.
type integerFactor struct {
	bytes         interval // signed or not
	offset        float64  // that its codes have lost
	origin, scale *ir.Expr // at a term; the origin has lost the offset too
}

// multiplyIntegers has the multiplier do the work, if the data have codes or may be given some.
func (p *wordProduct) multiplyIntegers() bool {
	x := p.find(p.data.Tensor())
	span, blocked := p.span(x, false)
	// Codes whose scales change every few terms, as a normalisation's weights make them, are no better than none.
	rounds := (span == 0 || blocked && span < minQuantisedDepth) && p.Coarse && p.depth.Extent() >= minQuantisedDepth
	if rounds {
		span, blocked = p.span(nil, true)
	}
	if span == 0 || !p.suits(span) {
		return false
	}
	if rounds {
		x = p.roundData(span)
	}
	data, weights := p.factors(x, rounds)
	bytes, term := p.bytes(x, data, span, blocked), ir.NewVar("k", ceilDiv(p.depth.Extent(), span))
	first, over := term.Index().Times(span), p.divided(term)
	dots := p.dots(bytes, weights, x.codes.plus(-data.offset), first, span)
	if blocked {
		p.sumBlocks(dots, bytes, data, weights, term, span)
		return true
	}
	sums := p.stage("sums", p.Axes, over, dots)
	if !weights.origin.Is(0) {
		sums = sums.Sub(weights.origin.Mul(p.stage("data_totals", p.Axes, p.Over, data.value(bytes))))
	}
	if !data.origin.Is(0) {
		sums = sums.Sub(data.origin.Mul(p.stage("weight_totals", p.Axes, p.Over, p.centred(p.depth.Index(), weights))))
	}
	if scale := data.scale.Mul(weights.scale); !scale.Is(1) {
		sums = sums.Cast(ir.F32).Mul(p.stageIfShared("scale", scale))
	}
	p.b.Add("", nil, asMap(p.Stage, sums))
	return true
}

// stageIfShared gives a value a stage of its own if many results share it.
func (p *wordProduct) stageIfShared(name string, e *ir.Expr) *ir.Expr {
	if ir.Volume(e.Vars()) > ir.Volume(p.Axes)/minHoistedReuse {
		return e
	}
	return p.stage(name, p.Axes, nil, e)
}

// span returns how many codes one term covers, or 0 if integers cannot be used, and whether terms have scales of their own.
func (p *wordProduct) span(x *coded, rounds bool) (span int, blocked bool) {
	shared, count := []*ir.Expr{p.origin, p.scale}, ir.WordBits/p.bits()
	if !rounds {
		padded := !p.data.Tensor().Inside(p.data.Indices()).Is(1)
		if x == nil || x.areHalves() || x.origin.DType().IsFloat() || padded && x.origin.Op() != ir.OpConst && (len(x.origin.Vars()) > 0 || p.data.Tensor().IsLimited()) {
			return 0, false
		}
		if padded && !x.codes.union(p.of(x.origin)).fits(8) {
			return 0, false
		}
		shared = append(shared, x.at(x.origin, p.data.Indices()), x.at(x.scale, p.data.Indices()))
	}
	const exactTerms = math.MaxInt32 / (math.MaxUint8 * math.MaxUint8)
	switch block := p.blockOf(shared...); {
	case block == 0 && rounds || block >= p.depth.Extent():
		return evenBlock(p.depth.Extent(), count), true
	case block == 0 && (p.Body.DType() == ir.I32 || ir.Volume(p.Over) <= exactTerms):
		return count, false
	case block > 0 && p.Body.DType() == ir.F32:
		for span = quantisedBlock; span > 0 && block%span != 0; span -= count {
		}
	}
	return span, true
}

// evenBlock returns a multiple of count, near the usual block, that covers a depth with little to spare.
func evenBlock(depth, count int) int {
	return ceilDiv(ceilDiv(depth, ceilDiv(depth, quantisedBlock)), count) * count
}

// roundData gives the data codes round 0, with a scale for each block. A NaN or an infinity shows in its block's scale.
func (p *wordProduct) roundData(block int) *coded {
	const leastPeak = 1e-30 // whose reciprocal is finite
	x, levels := p.data.Tensor(), ir.Const(ir.F32, float64(p.Levels))
	shape := replacedAt(x.Lengths(), p.axis, ir.Fixed(ceilDiv(x.Length(p.axis).Extent(), block)))
	// The bits of magnitudes are in their order, with NaN last, and integers are quicker to compare.
	peaks := p.b.Reduce(x.Name()+".peaks", ir.Max, shape, ir.Dims(block), func(i, k []ir.Index) *ir.Expr {
		return x.At(replacedAt(i, p.axis, i[p.axis].Times(block).Add(k[0]))...).Bits().And(ir.Num(math.MaxInt32))
	})
	scales := p.b.Map(x.Name()+".scales", shape, func(i []ir.Index) *ir.Expr { return peaks.At(i...).FromBits().Mul(ir.Num(1).Div(levels)) })
	inverses := p.b.Map(x.Name()+".inverses", shape, func(i []ir.Index) *ir.Expr {
		return levels.Div(peaks.At(i...).FromBits().Max(ir.Num(leastPeak)))
	})
	c := &coded{axes: ir.NewVars("i", x.Lengths()), origin: ir.Const(ir.I32, 0), codes: interval{-levels.Number(), levels.Number()}}
	at := ir.Indices(c.axes)
	ofBlock := replacedAt(at, p.axis, at[p.axis].Div(block))
	c.code, c.scale = x.At(at...).Mul(inverses.At(ofBlock...)).Round().Cast(ir.I32), scales.At(ofBlock...)
	return c
}

// factors decides which bytes are signed. An origin that is left on the data costs nothing, since the weights' totals are
// constant. In blocks those would be as many as the scales, so there it is the weights that keep one.
func (p *wordProduct) factors(x *coded, rounded bool) (data, weights integerFactor) {
	data.bytes, weights.bytes = unsignedBytes, signedBytes
	if rounded || p.Op == ir.OpDotSigned {
		data.bytes = signedBytes
	}
	if rounded && p.Op == ir.OpDot {
		weights.bytes = unsignedBytes
	}
	if !p.data.Tensor().Inside(p.data.Indices()).Is(1) { // padding is stored as the origin
		x.codes = x.codes.union(p.of(x.origin))
	}
	if data.offset, weights.offset = offsetInto(data.bytes, x), offsetInto(weights.bytes, p.w); p.bits() == 4 {
		weights.offset = p.w.codes.low
	}
	data.origin, data.scale = x.at(x.origin, p.data.Indices()).Cast(ir.I32).Sub(ir.Num(data.offset)), x.at(x.scale, p.data.Indices())
	weights.origin, weights.scale = p.origin.Cast(ir.I32).Sub(ir.Num(weights.offset)), p.scale
	return data, weights
}

// value returns the number that a factor's byte stands for.
func (f integerFactor) value(b *ir.Expr) *ir.Expr {
	if f.bytes == signedBytes {
		return ir.Binary(ir.OpXor, b.Cast(ir.I32), ir.Num(-f.bytes.low)).Add(ir.Num(f.bytes.low))
	}
	return b.Cast(ir.I32)
}

// centred returns a weight's code less its origin, or 0 beyond the depth.
func (p *wordProduct) centred(position ir.Index, weights integerFactor) *ir.Expr {
	return p.code(position, weights.offset).Sub(guarded(ir.InRange(position, p.depth.Extent()), p.term(weights.origin, position)))
}

// bytes adds the stage that holds the data's codes as the multiplier takes them, up to a whole span, and returns
// the read for a term. Padding reads as the origin: by the fill, or from a border if the origin is known only at run time.
func (p *wordProduct) bytes(x *coded, data integerFactor, span int, blocked bool) *ir.Expr {
	t, at, fill := p.data.Tensor(), slices.Clone(p.data.Indices()), 0.0
	shape, borders := t.Lengths(), make([]int, t.Rank())
	if data.origin.Op() == ir.OpConst {
		fill = data.origin.Number()
	} else if !t.Inside(at).Is(1) {
		for d, i := range at {
			low, high := i.Bounds()
			borders[d] = max(-low, 0)
			shape[d], at[d] = ir.Fixed(max(high+1, t.Dim(d))+borders[d]), i.Plus(borders[d])
		}
	}
	depth := t.Length(p.axis).Extent()
	shape[p.axis] = ir.Fixed(ceilDiv(depth, span) * span)
	return p.b.Map(t.Name()+".bytes", shape, func(i []ir.Index) *ir.Expr {
		from, inside := slices.Clone(i), always
		for d := range from {
			if from[d] = from[d].Plus(-borders[d]); d != p.axis {
				inside = inside.And(ir.Below(from[d], t.Length(d)))
			}
		}
		code := x.at(x.code, from)
		if code.DType() != ir.U8 || data.offset != 0 || !inside.Is(1) {
			code = ir.Select(inside, code.Cast(ir.I32).Sub(ir.Num(data.offset)), data.origin).Cast(ir.U8)
		}
		if blocked { // whose totals count what lies beyond the depth
			return guarded(ir.InRange(from[p.axis], depth), code)
		}
		return ir.Select(ir.InRange(from[p.axis], depth), code, ir.Const(ir.U8, fill))
	}).AtOr(fill, at...)
}

// dataWords returns a reader of the word of the data's bytes that starts at a position.
func (p *wordProduct) dataWords(bytes *ir.Expr, span int) func(first ir.Index) *ir.Expr {
	joined := func(first ir.Index) *ir.Expr {
		parts := make([]*ir.Expr, ir.WordBytes)
		for n := range parts {
			parts[n] = p.term(bytes, first.Plus(n))
		}
		return ir.Word(parts...)
	}
	if !p.StoresWords {
		return joined
	}
	word := ir.NewVar("k", ceilDiv(p.depth.Extent(), span)*span/ir.WordBytes)
	words := p.stage("data_words", slices.Concat(p.Axes, p.divided(word)), nil, joined(word.Index().Times(ir.WordBytes)))
	return func(first ir.Index) *ir.Expr {
		return words.Substitute(map[*ir.Var]ir.Index{word: first.Div(ir.WordBytes)})
	}
}

// dots returns the sum of a span's products, from the bytes of both factors.
func (p *wordProduct) dots(bytes *ir.Expr, weights integerFactor, codes interval, first ir.Index, span int) *ir.Expr {
	const lowNibbles = 0x0f0f0f0f
	words, bits, sum := p.words(weights.offset), p.bits(), ir.Const(ir.I32, 0)
	largest := codes.magnitude() * p.w.codes.plus(-weights.offset).magnitude()
	dataWords := p.dataWords(bytes, span)
	for n := 0; n < span; n += ir.WordBytes {
		within := n % (ir.WordBits / bits)
		left, right := dataWords(first.Plus(n)), words(first.Plus(n-within))
		if bits == 4 {
			right = right.Field(ir.Num(float64(positionOf(within, bits))), lowNibbles)
		}
		if weights.bytes == unsignedBytes {
			left, right = right, left
		}
		sum = sum.Add(ir.Dot(p.Op, left, right, largest))
	}
	return sum
}

// sumBlocks adds the stages of a product whose terms have scales of their own.
func (p *wordProduct) sumBlocks(dots, bytes *ir.Expr, data, weights integerFactor, term *ir.Var, span int) {
	first, over, within := term.Index().Times(span), p.divided(term), ir.NewVar("k", span)
	vars := slices.Concat(p.Axes, over)
	ofBlock := func(name string, e *ir.Expr) *ir.Expr {
		if e = p.term(e, first); p.readsConstants(e) {
			return p.stage(name, vars, nil, e)
		}
		return e
	}
	if !weights.origin.Is(0) {
		factor, origin := ir.Const(ir.I32, -1), ofBlock("origin", weights.origin)
		if origin.Op() == ir.OpConst {
			factor, origin = origin.Neg(), ir.Const(ir.I32, 1)
		}
		dots = p.blockTotals(p.term(bytes, first), data, span, factor).Mul(origin).Add(dots)
	}
	if !data.origin.Is(0) {
		totals := p.stage("weight_totals", vars, []*ir.Var{within}, p.centred(first.Add(within.Index()), weights).Neg())
		dots = p.term(data.origin, first).Mul(totals).Add(dots)
	}
	scale := p.term(data.scale, first).Mul(ofBlock("scale", weights.scale))
	p.b.Add("", nil, ir.Stage{Kind: ir.Reduce, Out: p.Out, Axes: p.Axes, Over: over, Body: dots.Cast(ir.F32).Mul(scale)})
}

// blockTotals adds the stages that sum each block of the data, times a factor, and returns the total for the block that starts at a byte.
func (p *wordProduct) blockTotals(first *ir.Expr, data integerFactor, span int, factor *ir.Expr) *ir.Expr {
	bytes := first.Tensor()
	shape := replacedAt(bytes.Lengths(), p.axis, bytes.Length(p.axis).Div(span))
	sums := p.b.Reduce(bytes.Name()+".sums", ir.Sum, shape, ir.Dims(span), func(i, k []ir.Index) *ir.Expr {
		return data.value(bytes.At(replacedAt(i, p.axis, i[p.axis].Times(span).Add(k[0]))...))
	})
	totals := p.b.Map(bytes.Name()+".totals", shape, func(i []ir.Index) *ir.Expr { return sums.At(i...).Mul(factor) })
	outside := data.value(ir.Const(ir.U8, first.Number())).Number() * float64(span) * factor.Number()
	return totals.AtOr(outside, replacedAt(first.Indices(), p.axis, first.Indices()[p.axis].Div(span))...)
}

func (f *codeFinder) readsConstants(e *ir.Expr) bool {
	return !e.Contains(func(node *ir.Expr) bool { return isRead(node) && !f.constant(node.Tensor()) })
}
