package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Stream is what a kernel of the kind ir.Streamed has beside its reductions. At each point of its rows
// it goes through the keys. It computes the Inner reductions there, which the Reductions' bodies read:
//
//	for h, i, c, j, d:
//	  s0 = sum(d) q[h, i, d] * k[h, j, d]
//	  r0 = max s0
//	  r1 = sum exp(s0 - r0)
//	  r2 = sum exp(s0 - r0) * v[h, j, c]
//	  y[h, i, c] = r2 / r1
//
// A body that reads r0, which is then a maximum, is proportional to exp(-r0), where -inf counts as 0. So it can take the
// maximum so far, if its sum is rescaled when that grows. Reductions and stores that ignore the Column are done once for a row.
// The kernel's Axes are the Groups, the Row and the Column. Its Over has the Outer variables, the Key and the depths.
type Stream struct {
	Groups, Outer    []*ir.Var
	Row, Key, Column *ir.Var // Column may be nil
	Inner            []Inner
	// Part, if not nil, is last in Over. The back end deals each row to one part, and the kernel's
	// last store is the sum of its value across a part's rows; see Unit.CrossStreams.
	Part *ir.Var
	// First and End bound the keys at which a row's terms are not all the identity.
	First, End *ir.Expr
	Live       float64 // about the share of the keys that they leave
}

// Inner is a reduction across a depth, for one row and key.
type Inner struct {
	Reduction
	Depth *ir.Var
}

// IsWide reports whether a body or an access of a streamed kernel has a value for each column.
func (s *Stream) IsWide(user interface{ Uses(*ir.Var) bool }) bool {
	return s.Column != nil && user.Uses(s.Column)
}

// Crossed returns the store of a kernel that is a sum across the rows of a stream, or nil.
func (k *Kernel) Crossed() *Store {
	if k.Stream == nil || k.Stream.Part == nil {
		return nil
	}
	return &k.Stores[len(k.Stores)-1]
}

// IsRescaled reports whether a reduction of a streamed kernel reads the maximum so far.
func (k *Kernel) IsRescaled(r Reduction) bool {
	return r.Body.Contains(func(e *ir.Expr) bool { return e.Tensor() == k.Reductions[0].Result })
}

// Rescaling returns the factor for such a reduction's sum when the maximum has grown.
func Rescaling(before, after *ir.Expr) *ir.Expr {
	return ir.Select(before.Equal(ir.Max.Identity(before.DType())), ir.Num(0), before.Sub(after).Exp())
}

// Operands returns the largest parts of e that use all of some variables and none of others. They leave out indices and constants.
func Operands(e *ir.Expr, all, none []*ir.Var) (operands []*ir.Expr) {
	seen := map[ir.Key]bool{}
	var visit func(*ir.Expr)
	visit = func(e *ir.Expr) {
		switch {
		case seen[e.Key()] || len(UsedBy(e, all)) < len(all):
		case e.DType().IsFloat() && len(UsedBy(e, none)) == 0:
			operands = append(operands, e)
		default:
			for _, arg := range e.Args() {
				visit(arg)
			}
		}
		seen[e.Key()] = true
	}
	visit(e)
	return operands
}

// Score returns the expression that stands for the n'th inner reduction. It has subscripts so that it uses the row and the key.
func (s *Stream) Score(n int) *ir.Expr {
	return s.Inner[n].Result.At(ir.Indices(slices.Concat(s.Groups, []*ir.Var{s.Row}, s.Outer, []*ir.Var{s.Key}))...)
}

// expressions returns pointers to the stream's own expressions, or none if it is nil.
func (s *Stream) expressions() (all []**ir.Expr) {
	if s == nil {
		return nil
	}
	for n := range s.Inner {
		all = append(all, &s.Inner[n].Body)
	}
	return append(all, &s.First, &s.End)
}

func (s *Stream) isScore(e *ir.Expr) bool {
	return s != nil && slices.ContainsFunc(s.Inner, func(inner Inner) bool { return inner.Result == e.Tensor() })
}

// flops estimates the arithmetic of a streamed kernel, without the keys that it skips.
func (s *Stream) flops(k *Kernel) int64 {
	each := 0
	for _, inner := range s.Inner {
		each += 2 * inner.Depth.Extent()
	}
	for _, r := range k.Reductions {
		if each += 2; s.IsWide(r.Body) {
			each += 2 * s.Column.Extent()
		}
	}
	if s.Part != nil {
		each += 2 * s.Column.Extent()
	}
	return int64(s.Live * float64(each) * float64(ir.Volume(slices.Concat(s.Groups, s.Outer, []*ir.Var{s.Row, s.Key}))))
}

// joinStream adds a stage of an ir.Stream to the kernel of that stream, which the first one starts.
func (f *fuser) joinStream(s *ir.Stage) *group {
	g, of := f.streams[s.Stream], s.Stream
	if g == nil {
		rows, over := len(of.Rows)-1, len(of.Over)-1
		stream := &Stream{Groups: of.Rows[:rows], Row: of.Rows[rows], Outer: of.Over[:over], Key: of.Over[over], First: of.First, End: of.End, Live: of.Live()}
		g = f.add(&Kernel{Kind: ir.Streamed, Stream: stream, Axes: slices.Clone(of.Rows), Over: slices.Clone(of.Over), Phase: s.Phase}, f.unit.constant(s.Out))
		f.streams[of] = g
	}
	if s.IsInner() {
		g.Stream.Inner, g.Over = append(g.Stream.Inner, Inner{Reduction{Result: s.Out, Reducer: s.Reducer, Body: s.Body}, s.Over[0]}), append(g.Over, s.Over[0])
		return g
	}
	if slices.Contains(s.Axes, of.Column) && g.Stream.Column == nil {
		g.Stream.Column, g.Axes = of.Column, append(g.Axes, of.Column)
	}
	own := s.Rewrite(func(e *ir.Expr) *ir.Expr {
		if len(g.Stores) > 0 && e.Tensor() == g.Stores[0].Tensor {
			return g.Stores[0].Value
		}
		return e
	})
	g.Stores = append(g.Stores, Store{s.Out, ir.Indices(s.Axes), g.reduce(own)})
	return g
}

// Operand is a part of a streamed kernel's bodies that has a value for each row or for each key, along a depth or the column.
type Operand struct {
	Expr  *ir.Expr
	Along *ir.Var
}

// RowOperands returns those of the rows, such as the queries.
func (k *Kernel) RowOperands() []Operand {
	return k.operands(k.Stream.Row, append([]*ir.Var{k.Stream.Key}, k.Stream.Outer...))
}

// KeyOperands returns those of the keys, such as the keys and the values.
func (k *Kernel) KeyOperands() []Operand { return k.operands(k.Stream.Key, []*ir.Var{k.Stream.Row}) }

func (k *Kernel) operands(line *ir.Var, none []*ir.Var) (found []Operand) {
	collect := func(body *ir.Expr, along *ir.Var) {
		for _, e := range Operands(body, []*ir.Var{line, along}, none) {
			if !slices.ContainsFunc(found, func(o Operand) bool { return o.Expr.Key() == e.Key() }) {
				found = append(found, Operand{e, along})
			}
		}
	}
	for _, inner := range k.Stream.Inner {
		collect(inner.Body, inner.Depth)
	}
	for _, r := range k.Reductions {
		collect(r.Body, k.Stream.Column)
	}
	return found
}

// CopyOperand has a streamed kernel read a dense copy of an operand, also where it reads the same along
// another variable, as a gradient does with the keys. It returns the kernel that makes the copy, unless that has been done.
func (u *Unit) CopyOperand(k *Kernel, o Operand) []*Kernel {
	operands, s := slices.Concat(k.RowOperands(), k.KeyOperands()), k.Stream
	if !slices.ContainsFunc(operands, func(other Operand) bool { return other.Expr.Key() == o.Expr.Key() }) {
		return nil
	}
	copier, copied := u.Copy(k, o.Expr, UsedBy(o.Expr, slices.Concat(s.Groups, s.Outer, []*ir.Var{s.Row, s.Key, o.Along})))
	for _, other := range operands {
		if along := map[*ir.Var]ir.Index{o.Along: other.Along.Index()}; other.Along.Size().Equal(o.Along.Size()) && o.Expr.Substitute(along).Key() == other.Expr.Key() {
			k.Replace(other.Expr, copied.Substitute(along))
		}
	}
	return []*Kernel{copier}
}
