package gpu

import (
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

const (
	// minNarrowed is the fewest elements whose bytes cost a launch more than its latency does.
	minNarrowed = 1 << 16
	// minNarrowedWeights is more, since such a product has lost no bits yet.
	minNarrowedWeights = 1 << 18
	// minBroadcast is how often a kernel must use each element of a tensor for that to be a statistic, and not a pooled image.
	minBroadcast = 16
)

// tensors is a set of them.
type tensors = map[*ir.Tensor]bool

// narrow stores as bf16 the factors of tensor cores, and the large tensors that come from their sums.
// Those have lost as much already, and now take half the time to move. Arithmetic stays in float32.
//
//	h[n, j] = sum(k) x[n, k] * w[j, k]          h in bf16
//	mean[n] = sum(j) h[n, j] / 512        =>    mean in float32
//	y[n, j] = h[n, j] - mean[n]                 y in bf16
func (g *generation) narrow() {
	if g.precision != BF16 {
		return
	}
	wide, factors, inexact := g.mustStayWide(), tensors{}, tensors{}
	for _, k := range g.unit.Kernels {
		c, onCores := k.Schedule.(*coreTiles)
		for side := 0; onCores && side < len(c.sides); side++ {
			if t := c.sides[side].operands[0].Tensor(); c.feeds[side].copy == ofTensor {
				factors[t] = true
			} else if c.feeds[side].copy == inPlace {
				wide[t] = true // its bytes are copied as they are
			}
		}
		for _, read := range k.Reads() {
			factors[read.Tensor()] = factors[read.Tensor()] || g.isStreamedFactor(k, read)
		}
		for _, s := range k.Stores {
			inexact[s.Tensor] = onCores || slices.ContainsFunc(k.Reads(), func(read *ir.Expr) bool { return inexact[read.Tensor()] })
		}
	}
	for t, isInexact := range inexact {
		if g.unit.IsFree(t) && t.DType() == ir.F32 && !wide[t] && (factors[t] || isInexact && t.Lengths().Usual() >= minNarrowed) {
			g.unit.Encode(t, t, kernel.BF16)
		}
	}
}

// narrowWeights has a product with too few rows for the tensor cores read large constant weights as bf16
// all the same. Their bytes are all that it waits for, as when a language model gives one token.
func (g *generation) narrowWeights(k *kernel.Kernel) (kernels []*kernel.Kernel) {
	if g.precision != BF16 || !k.IsProduct() || g.unit.IsSetup(k) {
		return []*kernel.Kernel{k}
	}
	for _, factor := range k.Reductions[0].Body.Args() {
		if t := factor.Tensor(); g.unit.IsConstant(t) && t.DType() == ir.F32 && g.unit.Encoding(t) == kernel.Plain && t.Len() >= minNarrowedWeights && factor.Number() == 0 {
			copied, copies := g.inBF16(k, factor)
			k.Replace(factor, copied)
			kernels = append(kernels, copies...)
		}
	}
	return append(kernels, k)
}

// approximationsFor returns the short forms of functions that k may use. It may if it loads or stores bf16, which
// loses more than they do, and updates no parameter. With half the bytes, the exact ones would take longer than memory.
func (g *generation) approximationsFor(k *kernel.Kernel) map[ir.Op]string {
	arguments, writes := k.Arguments()
	isNarrow := func(t *ir.Tensor) bool { return g.unit.Encoding(t) == kernel.BF16 }
	if !slices.ContainsFunc(arguments, isNarrow) || slices.ContainsFunc(arguments[:writes], func(t *ir.Tensor) bool { return t.Role() == ir.Param }) {
		return nil
	}
	exact := false
	if k.Walk(func(e *ir.Expr) { exact = exact || needsAllDigits(e) }); exact {
		return nil
	}
	return map[ir.Op]string{ir.OpExp: "__expf", ir.OpDiv: "__fdividef", ir.OpTanh: "rough_tanh", ir.OpErf: "rough_erf"}
}

// mustStayWide returns the tensors in which an error of 1 in 256 would count for more than it does in an activation.
func (g *generation) mustStayWide() tensors {
	wide, exact := tensors{}, tensors{}
	var all []*kernel.Kernel
	for _, k := range g.unit.Kernels {
		if all = append(all, k.Parts...); k.Parts == nil {
			all = append(all, k)
		}
	}
	loops := map[*ir.Tensor]*ir.Loop{}
	for _, k := range all {
		for _, s := range k.Stores {
			loops[s.Tensor], wide[s.Tensor] = k.Loop, wide[s.Tensor] || k.Kind > ir.Reduce && (k.Stream == nil || !k.Stream.IsWide(s.Access()))
		}
	}
	keep := func(e *ir.Expr) {
		for _, read := range kernel.ReadsOf(e) {
			wide[read.Tensor()], exact[read.Tensor()] = true, true
		}
	}
	for _, k := range slices.Backward(all) {
		for _, s := range k.Stores {
			if exact[s.Tensor] || s.Tensor.Role() == ir.Param { // the solver's steps are far smaller than the weights
				keep(s.Value)
			}
			for _, read := range kernel.ReadsOf(s.Value) {
				if k.Loop != nil && loops[read.Tensor()] == k.Loop { // so may those of a state be
					wide[read.Tensor()] = true
				}
			}
		}
		k.Walk(func(e *ir.Expr) {
			if needsAllDigits(e) {
				keep(e)
			}
		})
		for _, read := range k.Reads() {
			isFactor := k.IsProduct() && slices.ContainsFunc(k.Over, read.Uses) || g.isStreamedFactor(k, read)
			if !isFactor && k.Evaluations(read.Uses, nil) >= minBroadcast*ir.Volume(kernel.UsedBy(read, k.Vars())) {
				wide[read.Tensor()] = true
			}
		}
	}
	return wide
}

// needsAllDigits reports whether an operation depends on the last digits of a large operand as much as on those of a small one, as with a coordinate or an angle.
func needsAllDigits(e *ir.Expr) bool {
	switch e.Op() {
	case ir.OpFloor, ir.OpCeil, ir.OpRound, ir.OpRem, ir.OpSin, ir.OpCos, ir.OpTan:
		return true
	case ir.OpCast:
		return e.Args()[0].DType().IsFloat() && !e.DType().IsFloat() && e.DType() != ir.Bool
	}
	return false
}
