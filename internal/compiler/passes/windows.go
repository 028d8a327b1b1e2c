package passes

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Windows has pools and depthwise convolutions read the bytes of a coded tensor. No other result shares their data, so they
// have no use for words, and would otherwise go through a decoded copy that is four times as large.
//
//	x[i] = (codes[i] - 3) * 0.1
//	y[i] = max(k<3) x[2*i+k]           =>    y[i] = ((max(k<3) codes[2*i+k]) - 3) * 0.1
//	z[i] = sum(k<3) x[2*i+k] * w[k]    =>    z[i] = (sum(k<3) float32(codes[2*i+k] - 3) * w[k]) * 0.1
//
// Sums of integers are done in floats too, where that is exact, since processors multiply those faster. A sum that reads
// each datum many times keeps its copy if that takes less than cacheBytes: it is cheaper to load than to decode again.
func Windows(p *ir.Program, fixed Fixed, cacheBytes int) {
	f := newCodeFinder(p, Constants(p, fixed))
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		if s.Kind != ir.Reduce || s.Stream != nil || s.Loop != nil || s.Body.DType() != ir.F32 && s.Body.DType() != ir.I32 {
			return false
		}
		data, weights := s.Body, ir.Const(s.Body.DType(), 1)
		if factors := factorsIfReads(s.Body); factors != nil {
			if data, weights = factors[0], factors[1]; f.constant(data.Tensor()) {
				data, weights = weights, data
			}
		}
		if !isRead(data) || f.constant(data.Tensor()) || !f.readsConstants(weights) || slices.ContainsFunc(loops(s.Axes), func(v *ir.Var) bool { return !data.Uses(v) }) {
			return false
		}
		w := codedWindow{Stage: s, codeFinder: f, b: b, data: data, weights: weights}
		return w.findBytes() && (s.Reducer == ir.Max && w.pool() || s.Reducer == ir.Sum && w.sum(cacheBytes))
	})
}

// codedWindow is a reduction of data, or of data times weights, in which each result has data of its own.
type codedWindow struct {
	*ir.Stage
	*codeFinder
	b             *ir.Builder
	data, weights *ir.Expr
	// The data are (bytes - origin) * scale.
	bytes         *ir.Tensor
	origin, scale float64
}

// findBytes reports whether the data are decoded, all alike, from bytes of their own shape.
func (w *codedWindow) findBytes() bool {
	c := w.find(w.data.Tensor())
	if c == nil || !isRead(c.code) || c.code.DType() != ir.U8 || !readsAt(c.code, c.axes) || !c.code.Tensor().Lengths().Equal(w.data.Tensor().Lengths()) {
		return false
	}
	w.bytes, w.origin, w.scale = c.code.Tensor(), c.origin.Number(), c.scale.Number()
	return c.origin.Op() == ir.OpConst && c.origin.DType() == ir.I32 && c.scale.Op() == ir.OpConst && w.scale > 0 && !math.IsInf(w.scale, 0)
}

func (w *codedWindow) pool() bool {
	if w.Body != w.data || !neverEmpty(w.Stage) {
		return false
	}
	largest := partial(w.b, w.Stage, "codes", w.Axes, w.Over, w.bytes.At(w.data.Indices()...).Cast(ir.I32))
	w.b.Add("", nil, asMap(w.Stage, largest.Sub(ir.Num(w.origin)).Cast(w.Body.DType()).Mul(ir.Num(w.scale))))
	return true
}

func (w *codedWindow) sum(cacheBytes int) bool {
	const exactInFloat, fewReads = 1 << 24, 3
	integers, size := w.Body.DType() == ir.I32, w.bytes.Lengths().Usual()
	copies := ir.Usual(w.Vars()...) > fewReads*size && size*ir.F32.Size() < cacheBytes
	if w.data.Number() != 0 || !(interval{w.origin, w.origin}).within(unsignedBytes) || copies && !integers ||
		integers && ir.Volume(w.Over)*math.MaxUint8*w.of(w.weights).magnitude() > exactInFloat {
		return false
	}
	centred := func(at []ir.Index) *ir.Expr {
		return w.bytes.AtOr(w.origin, at...).Cast(ir.I32).Sub(ir.Num(w.origin)).Cast(ir.F32)
	}
	data, weights := centred(w.data.Indices()), w.weights.Cast(ir.F32)
	if copies {
		data = w.b.Map(w.bytes.Name()+".floats", w.bytes.Lengths(), centred).At(w.data.Indices()...)
	}
	if t := w.weights.Tensor(); integers && t != nil {
		weights = w.b.Map(t.Name()+".floats", t.Lengths(), func(i []ir.Index) *ir.Expr { return t.At(i...).Cast(ir.F32) }).AtOr(w.weights.Number(), w.weights.Indices()...)
	}
	w.b.Add("", nil, asMap(w.Stage, partial(w.b, w.Stage, "sums", w.Axes, w.Over, data.Mul(weights)).Mul(ir.Num(w.scale))))
	return true
}
