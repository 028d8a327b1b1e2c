package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Adjoin makes one product of those that multiply the same data by neighbouring parts of one constant.
//
//	q[t, j<8] = sum(k) x[t, k] * w[j, k]              both[t, j<12] = sum(k) x[t, k] * w[j, k]
//	v[t, j<4] = sum(k) x[t, k] * w[j+8, k]     =>     q[t, j<8] = both[t, j]
//	                                                  v[t, j<4] = both[t, j+8]
//
// For one token the keys or the values alone are too little work to share among threads, or to be worth a launch on a GPU.
func Adjoin(p *ir.Program, fixed Fixed) {
	constant, latest, runs := Constants(p, fixed), map[*ir.Tensor]*adjoined{}, map[*ir.Stage]*adjoined{}
	for _, s := range p.Stages {
		weights, column := columnOf(s, constant)
		if weights == nil {
			continue
		}
		if run := latest[weights]; run == nil || !run.continuesWith(s, column) {
			latest[weights] = &adjoined{first: s, column: column, starts: map[*ir.Stage]int{}}
		}
		run := latest[weights]
		runs[s], run.starts[s], run.width = run, run.width, run.width+s.Axes[column].Extent()
	}
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		run := runs[s]
		if run == nil || len(run.starts) == 1 {
			return false
		}
		if s == run.first {
			wide := ir.NewVar(s.Axes[run.column].Name(), run.width)
			whole := s.Substitute(map[*ir.Var]ir.Index{s.Axes[run.column]: wide.Index()})
			whole.Out, whole.Axes = nil, replacedAt(s.Axes, run.column, wide)
			run.whole = b.Add(s.Out.Name()+".adjoined", ir.ShapeOf(whole.Axes), *whole)
		}
		at := ir.Indices(s.Axes)
		b.Add("", nil, asMap(s, run.whole.At(replacedAt(at, run.column, at[run.column].Plus(run.starts[s]))...)))
		return true
	})
}

// adjoined is a run of products, each of whose columns go on where the last one's end.
type adjoined struct {
	first         *ir.Stage
	column, width int
	starts        map[*ir.Stage]int
	whole         *ir.Tensor
}

// columnOf returns the constant factor of a product, and the one axis that runs along it alone. It returns nil for any other stage.
func columnOf(s *ir.Stage, constant func(*ir.Tensor) bool) (weights *ir.Tensor, column int) {
	if s.Kind != ir.Reduce || s.Reducer != ir.Sum || s.Loop != nil || constant(s.Out) || factorsIfReads(s.Body) == nil {
		return nil, 0
	}
	data, factor := s.Body.Args()[0], s.Body.Args()[1]
	if constant(data.Tensor()) {
		data, factor = factor, data
	}
	columns := keep(s.Axes, factor.Uses)
	if !constant(factor.Tensor()) || len(columns) != 1 || columns[0].IsLimited() || data.Uses(columns[0]) || !slices.ContainsFunc(factor.Indices(), func(i ir.Index) bool {
		return i.Sub(columns[0].Index()).IsFixed()
	}) {
		return nil, 0
	}
	return factor.Tensor(), slices.Index(s.Axes, columns[0])
}

func (a *adjoined) continuesWith(s *ir.Stage, column int) bool {
	first := a.first
	if column != a.column || s.Phase != first.Phase || s.Coarse != first.Coarse || s.Layer != first.Layer || len(s.Axes) != len(first.Axes) ||
		!ir.ShapeOf(replacedAt(s.Vars(), column, first.Axes[column])).Equal(ir.ShapeOf(first.Vars())) {
		return false
	}
	values := ir.Bind(s.Vars(), ir.Indices(first.Vars()))
	values[s.Axes[column]] = values[s.Axes[column]].Plus(-a.width)
	return s.Body.Substitute(values).Key() == first.Body.Key()
}
