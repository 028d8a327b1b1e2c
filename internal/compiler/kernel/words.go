package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// HasWords reports whether k sums terms that multiply words or take them apart; see ir.Word.
func (k *Kernel) HasWords() bool {
	return len(k.Reductions) == 1 && (k.Reductions[0].Body.HasDots() || k.Reductions[0].Body.Unpacks())
}

// Memory returns the tensor whose memory t has: t itself, unless it is a view of their parts as words.
func (u *Unit) Memory(t *ir.Tensor) *ir.Tensor {
	if parts := u.viewed[t]; parts != nil {
		return parts
	}
	return t
}

// ReadWords has k load as one element each word that it puts together from neighbouring bytes or halves. Where those lie
// side by side that takes only a view of their memory. Elsewhere it takes a copy, whose kernel it returns.
//
//	word(x[i, 4*k], x[i, 4*k+1], x[i, 4*k+2], x[i, 4*k+3])    =>    words[i, k]
func (u *Unit) ReadWords(k *Kernel) (copies []*Kernel) {
	for {
		words, axis := wordsOfOneTensor(k)
		if len(words) == 0 {
			return copies
		}
		parts := firstPart(words[0]).Tensor()
		count := ir.PerWord(parts.DType())
		view, reads := wordsOf(parts, axis), make([]*ir.Expr, len(words))
		for n, word := range words {
			first := firstPart(word)
			at, fill := slices.Clone(first.Indices()), ir.Const(parts.DType(), first.Number())
			at[axis] = at[axis].Div(count)
			reads[n] = view.AtOr(ir.Word(slices.Repeat([]*ir.Expr{fill}, count)...).Number(), at...)
			k.Replace(word, reads[n])
		}
		u.derived[view], u.Local[view], u.pipelined[view] = u.IsConstant(parts), u.Local[parts], u.pipelined[parts]
		if layout, ok := u.Layout(parts).inWords(parts, axis); ok && u.IsFree(parts) {
			u.layouts[view], u.viewed[view] = layout, parts
			continue
		}
		copier := u.Pad(k, reads...)
		store := &copier.Stores[0]
		at := slices.Clone(store.Value.Indices())
		at[axis] = at[axis].Times(count)
		store.Value = wordFrom(parts.AtOr(firstPart(words[0]).Number(), at...), axis)
		u.SetLayout(store.Tensor, Arrangement{Order: Innermost(store.Tensor, store.Tensor.Rank()-parts.Rank()+axis)})
		copies = append(copies, copier)
	}
}

// wordsOfOneTensor returns the aligned words that k makes from the elements of some tensor, and the axis along which it does.
func wordsOfOneTensor(k *Kernel) (words []*ir.Expr, along int) {
	k.Walk(func(e *ir.Expr) {
		first := firstPart(e)
		if first == nil || len(words) > 0 && first.Tensor() != firstPart(words[0]).Tensor() {
			return
		}
		for axis, i := range first.Indices() {
			aligned := i.Mod(ir.PerWord(first.DType())).Equal(ir.Index{}) && first.Tensor().Length(axis).IsFixed()
			if aligned && (len(words) == 0 || axis == along) && wordFrom(first, axis).Key() == e.Key() {
				words, along = append(words, e), axis
			}
		}
	})
	return words, along
}

// firstPart returns the read that would be the first part of e, if that is a word of elements, or nil.
func firstPart(e *ir.Expr) *ir.Expr {
	count := 1
	for ; e.Op() == ir.OpOr && count < ir.WordBytes; count++ {
		e = e.Args()[0]
	}
	if e.Op() != ir.OpCast || e.Args()[0].Op() != ir.OpRead || ir.PerWord(e.Args()[0].DType()) != count {
		return nil
	}
	return e.Args()[0]
}

// wordFrom returns the word of a read and its next neighbours along an axis.
func wordFrom(first *ir.Expr, axis int) *ir.Expr {
	elements, at := make([]*ir.Expr, ir.PerWord(first.DType())), slices.Clone(first.Indices())
	for n := range elements {
		elements[n], at[axis] = first.Tensor().AtOr(first.Number(), at...), at[axis].Plus(1)
	}
	return ir.Word(elements...)
}

func wordsOf(parts *ir.Tensor, axis int) *ir.Tensor {
	shape := parts.Lengths()
	shape[axis] = shape[axis].CeilDiv(ir.PerWord(parts.DType()))
	return ir.NewShaped(ir.Computed, parts.Name()+".words", ir.I32, shape)
}

// inWords returns the layout of the same memory as words along an axis, if the parts of each lie together.
func (l Layout) inWords(parts *ir.Tensor, axis int) (words Layout, ok bool) {
	count := ir.PerWord(parts.DType())
	words = Layout{Strides: make([]int, len(l.Strides)), Size: l.Size / count}
	for d, stride := range l.Strides {
		if words.Strides[d] = stride / count; d != axis && stride%count != 0 && parts.Length(d).Extent() > 1 {
			return words, false
		}
	}
	words.Strides[axis] = 1
	return words, l.Block <= 1 && l.Strides[axis] == 1 && parts.Length(axis).Extent()%count == 0
}
