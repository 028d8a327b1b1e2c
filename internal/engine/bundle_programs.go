package engine

import (
	"slices"

	"github.com/latte/latte/internal/artifact"
	"github.com/latte/latte/internal/graph"
	"github.com/latte/latte/internal/itemwise"
)

// bundledProgram is a graph, with its program finished, that goes into a bundle.
type bundledProgram struct {
	purpose  artifact.Purpose
	graph    *graph.Graph
	itemwise bool
}

// bundled returns the step, the smaller batches that let a bundle serve any size, and the programs that score it.
func (j *Job) bundled(step *Step) ([]bundledProgram, error) {
	g := step.Graph
	switch {
	case len(g.Outputs) == 0:
		return nil, j.Net.errorf("has no outputs")
	case len(g.Specialised) > 0:
		return nil, j.Net.errorf("the values of input %q decide a shape, so it cannot be a bundle", g.Specialised[0])
	}
	smaller, independent := j.smallerBatches(g)
	programs := []bundledProgram{{artifact.Infer, g, independent}}
	for _, g := range smaller {
		programs = append(programs, bundledProgram{artifact.Infer, g, true})
	}
	if !j.Has("test") || g.Loss == nil && len(g.Metrics) == 0 {
		return programs, nil
	}
	sizes, err := j.scoringSizes()
	if err != nil {
		return nil, err
	}
	for _, size := range sizes {
		g, err := j.scoring(size)
		if err != nil {
			return nil, err
		}
		programs = append(programs, bundledProgram{artifact.Score, g, size == 1})
	}
	return programs, nil
}

// smallerBatches returns the net at the sizes of the ladder below own's, if all provably compute the same for each item.
func (j *Job) smallerBatches(own *graph.Graph) (smaller []*graph.Graph, independent bool) {
	if !slices.ContainsFunc(j.Net.Source.Inputs(), batched) {
		return nil, false
	}
	v, prover := &variants{job: j, graphs: map[string]*graph.Graph{}}, itemwise.NewProver()
	// A batch of one has no other item to depend on, so a larger one is the witness.
	const witness = 3
	sizes := slices.DeleteFunc(slices.Clone(ladder), func(size int) bool { return size >= Items(own) })
	want, independent := v.prove(prover, own, Items(own))
	for _, size := range append(sizes, witness) {
		g, _, err := v.lower(v.resize(v.request(nil), size))
		if err != nil || !independent {
			return nil, false
		}
		got, proved := v.prove(prover, g, size)
		smaller, independent = append(smaller, g), proved && got == want
	}
	if !independent {
		return nil, false
	}
	return smaller[:len(sizes)], true
}

// scoringSizes returns the solver's batch, and a size for the last, short one. That is 1 unless the
// scores compare items, as a triplet loss does: then it is what the test data leaves over.
func (j *Job) scoringSizes() ([]int, error) {
	config, err := j.Config()
	if err != nil {
		return nil, err
	}
	var work [3]int64
	for i := range work {
		g, err := j.scoring(2 * (i + 1))
		if err != nil {
			return []int{config.BatchSize()}, nil // The net takes no other size.
		}
		work[i], _ = flops(g.Program)
	}
	last := 1
	if linear := work[2]-work[1] == work[1]-work[0]; !linear {
		if last, err = j.testRows(); err != nil {
			j.warn("the bundle can evaluate only whole batches of %d: %v", config.BatchSize(), err)
		}
		last %= config.BatchSize()
	}
	return slices.DeleteFunc(slices.Compact([]int{config.BatchSize(), last}), func(size int) bool { return size == 0 }), nil
}

func (j *Job) testRows() (int, error) {
	learned, err := j.Learned()
	if err != nil {
		return 0, err
	}
	test, err := j.openTest(learned)
	if err != nil {
		return 0, err
	}
	return test.Len(), test.Close()
}
