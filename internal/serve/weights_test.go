package serve

import (
	"bytes"
	"testing"

	"github.com/latte/latte/internal/plan"
)

// packing runs a setup in the given steps, and checks that each parameter is filled with its name whenever a launch reads it.
type packing struct {
	plan.Executable
	*testing.T
	plan   *plan.Plan
	steps  []plan.Range
	params map[string][]byte
}

func (e *packing) SetupInSteps(params map[string][]byte, before func(plan.Range) error) error {
	e.params = params
	for _, step := range e.steps {
		if err := before(step); err != nil {
			return err
		}
		e.check(step)
	}
	return nil
}

func (e *packing) check(r plan.Range) {
	for _, launch := range e.plan.Launches[r.First:r.End] {
		for _, arg := range launch.Args {
			if b := e.plan.Buffers[arg]; !bytes.Equal(e.params[b.Name], bytes.Repeat([]byte(b.Name), int(b.Bytes))) {
				e.Errorf("%s is wrong in launches %v", b.Name, r)
			}
		}
	}
}

func TestCopiesLiveAsLongAsTheyAreRead(t *testing.T) {
	p := &plan.Plan{Setup: 6, Loops: []plan.Loop{{Range: plan.Range{First: 4, End: 6}}}}
	for _, name := range "abcdefg" {
		p.Buffers = append(p.Buffers, plan.Buffer{Name: string(name), Space: plan.Param, Bytes: largeWeight})
	}
	for _, args := range [][]int{{1}, {0}, {2}, {0, 3}, {4}, {5}, {3, 6}} {
		p.Launches = append(p.Launches, plan.Launch{Args: args})
	}
	var weights Weights
	defer func() { _ = weights.Free() }()
	for _, want := range []int{7, 5} { // The second plan shares what the step reads.
		e, filled := &packing{T: t, plan: p}, 0
		for _, ends := range [][2]int{{0, 1}, {1, 2}, {2, 3}, {3, 4}, {4, 6}} {
			e.steps = append(e.steps, plan.Range{First: ends[0], End: ends[1]})
		}
		err := weights.SetUp(p, e, func(b *plan.Buffer, to []byte) error {
			filled++
			copy(to, bytes.Repeat([]byte(b.Name), len(to)))
			return nil
		})
		if e.check(p.Step()); err != nil || filled != want || &e.params["a"][0] != &e.params["b"][0] {
			t.Errorf("filled %d, want %d, with a in b's memory: %v", filled, want, err)
		}
	}
}
