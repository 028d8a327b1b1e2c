package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// HasWords reports whether k sums terms that multiply words or take them apart; see ir.Word.
func (k *Kernel) HasWords() bool {
	return len(k.Reductions) == 1 && (k.Reductions[0].Body.HasDots() || k.Reductions[0].Body.Unpacks())
}

// Memory returns the tensor whose memory t has: t itself, unless it is a view of bytes as words.
func (u *Unit) Memory(t *ir.Tensor) *ir.Tensor {
	if bytes := u.viewed[t]; bytes != nil {
		return bytes
	}
	return t
}

// ReadWords has k load as one element each word that it puts together from neighbouring bytes. Where those lie side by
// side that takes only a view of their memory. Elsewhere it takes a copy, whose kernel it returns.
//
//	word(x[i, 4*k], x[i, 4*k+1], x[i, 4*k+2], x[i, 4*k+3])    =>    words[i, k]
func (u *Unit) ReadWords(k *Kernel) (copies []*Kernel) {
	for {
		words, axis := wordsOfOneTensor(k)
		if len(words) == 0 {
			return copies
		}
		bytes := firstByte(words[0]).Tensor()
		view, reads := wordsOf(bytes, axis), make([]*ir.Expr, len(words))
		for n, word := range words {
			first := firstByte(word)
			at, fill := slices.Clone(first.Indices()), ir.Const(ir.U8, first.Number())
			at[axis] = at[axis].Div(ir.WordBytes)
			reads[n] = view.AtOr(ir.Word(fill, fill, fill, fill).Number(), at...)
			k.Replace(word, reads[n])
		}
		u.derived[view], u.Local[view], u.pipelined[view] = u.IsConstant(bytes), u.Local[bytes], u.pipelined[bytes]
		if layout, ok := u.Layout(bytes).inWords(bytes, axis); ok && u.IsFree(bytes) {
			u.layouts[view], u.viewed[view] = layout, bytes
			continue
		}
		copier := u.Pad(k, reads...)
		store := &copier.Stores[0]
		at := slices.Clone(store.Value.Indices())
		at[axis] = at[axis].Times(ir.WordBytes)
		store.Value = wordFrom(bytes.AtOr(firstByte(words[0]).Number(), at...), axis)
		u.SetLayout(store.Tensor, Arrangement{Order: Innermost(store.Tensor, store.Tensor.Rank()-bytes.Rank()+axis)})
		copies = append(copies, copier)
	}
}

// wordsOfOneTensor returns the aligned words that k makes from the bytes of some tensor, and the axis along which it does.
func wordsOfOneTensor(k *Kernel) (words []*ir.Expr, along int) {
	k.Walk(func(e *ir.Expr) {
		first := firstByte(e)
		if first == nil || len(words) > 0 && first.Tensor() != firstByte(words[0]).Tensor() {
			return
		}
		for axis, i := range first.Indices() {
			aligned := i.Mod(ir.WordBytes).Equal(ir.Index{}) && first.Tensor().Length(axis).IsFixed()
			if aligned && (len(words) == 0 || axis == along) && wordFrom(first, axis).Key() == e.Key() {
				words, along = append(words, e), axis
			}
		}
	})
	return words, along
}

// firstByte returns the read that would be the first part of e, if that is a word of bytes, or nil.
func firstByte(e *ir.Expr) *ir.Expr {
	for range ir.WordBytes - 1 {
		if e.Op() != ir.OpOr {
			return nil
		}
		e = e.Args()[0]
	}
	if e.Op() != ir.OpCast || e.Args()[0].Op() != ir.OpRead || e.Args()[0].DType() != ir.U8 {
		return nil
	}
	return e.Args()[0]
}

// wordFrom returns the word of a read and its next neighbours along an axis.
func wordFrom(first *ir.Expr, axis int) *ir.Expr {
	parts, at := make([]*ir.Expr, ir.WordBytes), slices.Clone(first.Indices())
	for n := range parts {
		parts[n], at[axis] = first.Tensor().AtOr(first.Number(), at...), at[axis].Plus(1)
	}
	return ir.Word(parts...)
}

func wordsOf(bytes *ir.Tensor, axis int) *ir.Tensor {
	shape := bytes.Lengths()
	shape[axis] = shape[axis].Plus(ir.WordBytes - 1).Div(ir.WordBytes)
	return ir.NewShaped(ir.Computed, bytes.Name()+".words", ir.I32, shape)
}

// inWords returns the layout of the same memory as words along an axis, if the bytes of each lie together.
func (l Layout) inWords(bytes *ir.Tensor, axis int) (words Layout, ok bool) {
	words = Layout{Strides: make([]int, len(l.Strides)), Size: l.Size / ir.WordBytes}
	for d, stride := range l.Strides {
		if words.Strides[d] = stride / ir.WordBytes; d != axis && stride%ir.WordBytes != 0 && bytes.Length(d).Extent() > 1 {
			return words, false
		}
	}
	words.Strides[axis] = 1
	return words, l.Block <= 1 && l.Strides[axis] == 1 && bytes.Length(axis).Extent()%ir.WordBytes == 0
}
