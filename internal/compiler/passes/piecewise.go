package passes

import (
	"cmp"
	"slices"

	"github.com/latte/latte/internal/ir"
)

const (
	maxPieces = 3 // a border on each side
	// maxTabulated bounds the values at which a subscript is evaluated to find its pieces.
	maxTabulated = 1 << 17
)

// Piecewise cuts a subscript that is computed from one axis, as at a reflected or clamped border, into affine pieces.
//
//	y[i<8] = x[min(max(2-i, i-2), 8-i)]    =>    y[i<8] = select(i < 3, x[2-i], select(i < 6, x[i-2], x[8-i]))
//
// Each piece is then read in vectors, and its gradient is a gather.
func Piecewise(p *ir.Program) {
	known := map[ir.Key][]piece{}
	var cut func(read *ir.Expr) *ir.Expr
	cut = func(read *ir.Expr) *ir.Expr {
		for d, i := range read.Indices() {
			if !isRead(read) || !isComputed(i) {
				continue
			}
			if _, ok := known[i.Key()]; !ok {
				known[i.Key()] = piecesOf(i)
			}
			var whole *ir.Expr
			for _, piece := range slices.Backward(known[i.Key()]) {
				part := cut(read.Tensor().AtOr(read.Number(), slices.Replace(slices.Clone(read.Indices()), d, d+1, piece.value)...))
				whole = ir.Select(piece.guard, part, cmp.Or(whole, part))
			}
			if whole != nil {
				return whole
			}
		}
		return read
	}
	for n, s := range p.Stages {
		// In a sum of products the tests would be made for every term.
		if s.Kind == ir.Map && slices.ContainsFunc(s.Reads(), func(read *ir.Expr) bool { return slices.ContainsFunc(read.Indices(), isComputed) }) {
			p.Stages[n] = s.Rewrite(cut)
		}
	}
}

// isComputed reports whether a subscript is a function of one variable that is not affine, and reads no tensor.
func isComputed(i ir.Index) bool {
	isData := func(t ir.Term) bool { return t.Atom.Kind() == ir.AtomData }
	return slices.ContainsFunc(i.Terms(), isData) && len(i.Vars()) == 1 && len(i.Sizes()) == 0 && !ir.Value(i).Contains(isRead)
}

// piece is the value of a subscript where its guard holds and no earlier piece's does.
type piece struct {
	guard *ir.Expr
	value ir.Index
}

// piecesOf returns the pieces of a computed subscript, or nil if there are too many.
func piecesOf(i ir.Index) (pieces []piece) {
	v := i.Vars()[0]
	at := func(n int) int { return i.Substitute(map[*ir.Var]ir.Index{v: ir.Fixed(n)}).Offset() }
	if v.Extent() > maxTabulated || !i.Substitute(map[*ir.Var]ir.Index{v: {}}).IsFixed() {
		return nil
	}
	for start, end := 0, 0; start < v.Extent(); start = end {
		first, step := at(start), at(min(start+1, v.Extent()-1))-at(start)
		for end = start + 1; end < v.Extent() && at(end) == first+step*(end-start); {
			end++
		}
		if pieces = append(pieces, piece{ir.InRange(v.Index(), end), v.Index().Plus(-start).Times(step).Plus(first)}); len(pieces) > maxPieces {
			return nil
		}
	}
	return pieces
}
