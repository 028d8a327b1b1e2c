package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/serve"
)

// Module is a net as a layer of another framework, which owns its parameters, its loss and its solver.
type Module struct {
	// Step is inference at the largest batch.
	Step *Step
	// Modes has the net for evaluation, and then for training unless that is the same.
	Modes []ModuleMode
	// Inputs holds those that the outputs need, and Params the weights of all parameters.
	Inputs []frontend.Input
	Params map[string]array.Array
}

// ModuleMode holds the graphs of one mode, the largest batch first.
type ModuleMode struct {
	Graphs []ModuleGraph
	// AnyBatch says that a batch may be served in parts of those sizes.
	AnyBatch bool
}

// ModuleGraph is the net at one batch size. Both programs give its outputs and its next running statistics.
// Differentiated has a second phase, which takes the outputs' gradients and gives those of the parameters and inputs.
type ModuleGraph struct {
	Forward, Differentiated *frontend.Graph
}

// ResultPrefix starts the name of a module's output, as in "$result/y", and so of its gradient too.
// No input or parameter has such a name.
const ResultPrefix = "$result/"

// Module gathers the net for its batch size in training, and for the smaller ones that let it take any other.
func (j *Job) Module(ctx context.Context) (*Module, error) {
	config, err := j.Config()
	if err != nil {
		return nil, err
	}
	if err := j.code.mayCompile(); err != nil {
		return nil, err
	}
	if j.Ranges.vary() {
		return nil, j.Net.Errorf("a module for PyTorch trains too, so it takes one shape for each input, and no ranges")
	}
	if err := j.Settle(ctx, "train", config.BatchSize()); err != nil {
		return nil, err
	}
	m, needed := &Module{Params: map[string]array.Array{}}, map[string]bool{}
	for _, training := range []bool{false, true} {
		g, err := j.Lower(training, config.BatchSize())
		if err == nil {
			err = j.forModule(g)
		}
		if err != nil {
			return nil, err
		}
		if training && sameWork(g.Program, m.Step.Graph.Program) {
			break
		}
		if !training {
			m.Step = &Step{Graph: g, job: j}
			m.Step.FLOPs, m.Step.LayerFLOPs = passes.FLOPs(g.Program)
		}
		for t := range passes.Needed(g.Program) {
			needed[t.Name()] = needed[t.Name()] || t.Role() == ir.Input
		}
		values, err := j.values(g, everyParam, false)
		if err != nil {
			return nil, err
		}
		maps.Copy(m.Params, values)
		mode, err := j.moduleMode(training, g.Items())
		if err != nil {
			return nil, err
		}
		m.Modes = append(m.Modes, mode)
	}
	m.Inputs = slices.DeleteFunc(slices.Clone(j.Net.Source.Inputs()), func(in frontend.Input) bool { return !needed[in.Name] })
	return m, nil
}

func sameWork(a, b *ir.Program) bool {
	live := func(p ir.Program) string {
		p.Stages = slices.Clone(p.Stages)
		passes.DeadCode(&p)
		return p.String()
	}
	return live(*a) == live(*b)
}

func (j *Job) moduleMode(training bool, batch int) (mode ModuleMode, err error) {
	sizes := append([]int{batch}, slices.DeleteFunc(slices.Clone(ladder), func(size int) bool { return size >= batch })...)
	if mode.AnyBatch = j.itemwise(training, append(sizes, witness)); !mode.AnyBatch {
		sizes = sizes[:1]
	}
	for _, size := range sizes {
		var pair ModuleGraph
		for _, g := range []**frontend.Graph{&pair.Forward, &pair.Differentiated} {
			if *g, err = j.LowerRows(training, size); err != nil {
				return mode, err
			}
			if err := j.forModule(*g); err != nil {
				return mode, err
			}
		}
		if err := addBackward(pair.Differentiated, j.Target.Float()); err != nil {
			return mode, j.Net.Errorf("%w", err)
		}
		mode.Graphs = append(mode.Graphs, pair)
	}
	return mode, nil
}

// itemwise reports whether the net provably computes the same for each item at all those batch sizes. It lets
// random numbers pass, though they depend on an item's position: each part of a batch gets a seed of its own.
func (j *Job) itemwise(training bool, sizes []int) bool {
	prover, signatures := frontend.NewItemProver(), map[frontend.ItemSignature]bool{}
	for _, size := range sizes {
		g, err := j.LowerRows(training, size)
		if err != nil || j.forModule(g) != nil {
			return false
		}
		for i, s := range g.Program.Stages {
			g.Program.Stages[i] = s.Rewrite(func(e *ir.Expr) *ir.Expr {
				if e.Op() == ir.OpRandom {
					return e.Args()[0].Cast(e.DType())
				}
				return e
			})
		}
		signature, proved := newVariants(j).prove(prover, g, size)
		if signatures[signature] = true; !proved || len(signatures) > 1 {
			return false
		}
	}
	return true
}

// forModule makes g give its outputs, and the running statistics that they read, and change nothing.
func (j *Job) forModule(g *frontend.Graph) error {
	switch {
	case len(g.Outputs) == 0:
		return j.Net.Errorf("has no outputs")
	case len(g.Specialised) > 0:
		return j.Net.Errorf("the values of input %q decide a shape, so it cannot be a module", g.Specialised[0])
	}
	p, updates := g.Program, g.Program.Updates
	p.Outputs, p.Updates = nil, nil
	for _, output := range g.Outputs {
		p.Outputs = append(p.Outputs, ir.Output{Name: ResultPrefix + output.Name, Tensor: output.Tensor})
	}
	needed, runs, definitions := passes.Needed(p), map[string]bool{}, p.Definitions()
	dropIdleChecks(p, needed)
	for _, s := range p.Stages {
		runs[s.Layer] = runs[s.Layer] || needed[s.Out]
	}
	for _, update := range updates {
		if s := definitions[update.Value]; s == nil || runs[s.Layer] {
			p.Outputs = append(p.Outputs, ir.Output{Name: NextPrefix + update.Target.Name(), Tensor: update.Value})
		}
	}
	return nil
}

// addBackward adds the second phase of a ModuleGraph. A gradient that is always zero gets no output.
func addBackward(g *frontend.Graph, float ir.DType) error {
	p := g.Program
	given := map[*ir.Tensor][]*ir.Tensor{}
	for _, output := range g.Outputs {
		if t := output.Tensor; t.DType().IsFloat() {
			given[t] = append(given[t], ir.NewTensor(ir.Input, solver.GradientName(ResultPrefix+output.Name), t.DType(), t.Shape()...))
		}
	}
	b, seeds := ir.NewBuilder(p, float), map[*ir.Tensor]*ir.Tensor{}
	sum := func(name string, terms ...*ir.Tensor) *ir.Tensor {
		return b.Map(name, terms[0].Lengths(), func(i []ir.Index) *ir.Expr {
			total := terms[0].At(i...)
			for _, term := range terms[1:] {
				total = total.Add(term.At(i...))
			}
			return total
		})
	}
	for _, output := range g.Outputs { // Two outputs may be one tensor.
		if t := output.Tensor; given[t] != nil && seeds[t] == nil {
			seeds[t] = sum("seed", given[t]...)
		}
	}
	wrt := slices.DeleteFunc(slices.Concat(g.Trained(), g.Inputs), func(t *ir.Tensor) bool { return !t.DType().IsFloat() })
	gradients, err := passes.Differentiate(p, float, seeds, wrt)
	if err != nil {
		return err
	}
	forward, loops := passes.Needed(p), map[*ir.Loop]bool{}
	for _, s := range p.Stages {
		loops[s.Loop] = s.Loop != nil && (loops[s.Loop] || forward[s.Out])
	}
	for _, s := range p.Stages {
		if !forward[s.Out] && !loops[s.Loop] {
			s.Phase = 1
		}
	}
	slices.SortStableFunc(p.Stages, func(a, b *ir.Stage) int { return a.Phase - b.Phase })
	for _, t := range wrt {
		if name := solver.GradientName(t.Name()); gradients[t] != nil {
			p.Outputs = append(p.Outputs, ir.Output{Name: name, Tensor: sum(name, gradients[t])})
			p.Stages[len(p.Stages)-1].Phase = 1
		}
	}
	return nil
}

// Plan plans one of the module's graphs for a target. Its parameters may change between any two calls.
func (m *Module) Plan(g *frontend.Graph, target *Target) (*serve.Program, error) {
	return m.Step.job.On(target).plan(g.Program, compiler.Options{MutableParams: true})
}
