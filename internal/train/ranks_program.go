package train

import (
	"slices"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/train/distribute"
)

// forSums makes g a step of two phases, between which the ranks add up their values. The first gives a
// share of each gradient and of each running statistic. The second reads the sums as inputs of the same
// names, stores the statistics, and has the solver update the parameters in solved.
func forSums(g *frontend.Graph, config *solver.Config, float ir.DType, share float64, solved []*frontend.Param) error {
	p := g.Program
	b, weight := ir.NewBuilder(p, float), ir.Const(float, share)
	engine.ForScores(g)
	seed := b.Map("share", nil, func([]ir.Index) *ir.Expr { return weight })
	gradients, err := passes.Differentiate(p, float, map[*ir.Tensor]*ir.Tensor{g.Loss: seed}, g.Trained())
	if err != nil {
		return err
	}
	for _, t := range g.Trained() {
		if gradients[t] != nil {
			p.Outputs = append(p.Outputs, ir.Output{Name: solver.GradientName(t.Name()), Tensor: gradients[t]})
		}
	}
	second, _ := config.Program(solved, float)
	for _, u := range p.Updates {
		name, shape := engine.NextPrefix+u.Target.Name(), u.Target.Shape()
		own := b.Map(name, ir.Dims(shape...), func(i []ir.Index) *ir.Expr { return u.Value.At(i...).Mul(weight) })
		p.Outputs = append(p.Outputs, ir.Output{Name: name, Tensor: own})
		sum := ir.NewTensor(ir.Input, name, float, shape...)
		next := ir.NewBuilder(second, float).Map(name, ir.Dims(shape...), func(i []ir.Index) *ir.Expr { return sum.At(i...) })
		second.Updates = append(second.Updates, ir.Update{Target: u.Target, Value: next})
	}
	for _, s := range second.Stages {
		s.Phase = 1
	}
	p.Stages, p.Updates = append(p.Stages, second.Stages...), second.Updates
	return nil
}

// forShare makes g a whole step that moves every parameter only a share of the way,
// so that the steps of all ranks on one batch add up to about one process's.
func forShare(g *frontend.Graph, config *solver.Config, float ir.DType, share float64) error {
	b := ir.NewBuilder(g.Program, float)
	for i, u := range g.Program.Updates {
		g.Program.Updates[i].Value = b.Map(engine.NextPrefix+u.Target.Name(), u.Target.Lengths(), func(i []ir.Index) *ir.Expr {
			return u.Target.At(i...).Mul(ir.Num(1 - share)).Add(u.Value.At(i...).Mul(ir.Num(share)))
		})
	}
	for i, p := range g.Params {
		slowed := *p
		slowed.Rate *= share
		g.Params[i] = &slowed
	}
	return engine.ForTraining(g, config, float)
}

// slots says where the values that ranks add up lie in one array, by the names of their buffers.
type slots struct {
	spans  map[string]distribute.Span
	starts []int
	end    int
}

// add gives the next slots to the parameters, spaced as they are in an engine.Flat.
func (s *slots) add(prefix string, params []*frontend.Param) {
	for _, t := range frontend.Tensors(params) {
		s.spans[prefix+t.Name()], s.starts = distribute.Span{Lo: s.end, Hi: s.end + t.Len()}, append(s.starts, s.end)
		s.end += flatLength(t)
	}
}

// flatLength counts the elements from the start of t to that of the next tensor in an engine.Flat.
func flatLength(t *ir.Tensor) int { return int(engine.FlatBytes([]*ir.Tensor{t})) / t.DType().Size() }

// leg is some launches, after which a bucket is complete.
type leg struct {
	launches plan.Range
	bucket   distribute.Span
}

// legs cuts the first phase of a plan where each bucket is complete, and returns the second phase too.
func (s *slots) legs(p *plan.Plan, buckets []distribute.Span) (legs []leg, update plan.Range) {
	update = plan.Range{First: len(p.Launches), End: len(p.Launches)}
	if len(p.Phases) > 1 {
		update.First = p.Phases[1]
	}
	done := p.Setup
	for _, bucket := range buckets {
		end := done
		for i := done; i < update.First; i++ {
			if launch := p.Launches[i]; slices.ContainsFunc(launch.Args[:launch.Writes], func(arg int) bool {
				return p.Buffers[arg].Space == plan.Output && s.spans[p.Buffers[arg].Name].Within(bucket).Len() > 0
			}) {
				end = i + 1
			}
		}
		for _, loop := range p.Loops {
			if loop.First < end && end < loop.End {
				end = loop.End
			}
		}
		legs, done = append(legs, leg{plan.Range{First: done, End: end}, bucket}), end
	}
	legs[len(legs)-1].launches.End = update.First // The last bucket also has the scores.
	return legs, update
}
