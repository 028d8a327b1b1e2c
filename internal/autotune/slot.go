package autotune

import (
	"errors"
	"slices"
	"time"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/plan"
)

type arrays = map[string]array.Array

// result names an output or an updated parameter.
type result struct {
	Name    string
	Updated bool
}

// written is the memory of a result.
type written struct {
	*plan.Buffer
	memory []byte
}

// slot is a loaded plan, with memory of its own for its results.
type slot struct {
	plan       *plan.Plan
	executable plan.Executable
	instance   plan.Instance
	results    map[result]written
	latest     []time.Duration // of each launch
	profiles   []Times
}

// start runs the plan once, on copies of the parameters that it updates. Its outputs, and the temporaries
// that the workspace has lent it, are first filled with NaN, so that what another plan has left there cannot pass for its work.
func (s *slot) start(values arrays, w *workspace, lent []int) (err error) {
	params := map[string][]byte{}
	for _, b := range s.plan.Buffers {
		if b.Space == plan.Param {
			params[b.Name] = values[b.Name].Data
		}
	}
	for _, n := range resultsOf(s.plan) {
		b := &s.plan.Buffers[n]
		memory := w.take(b)
		if s.results[result{b.Name, b.Space == plan.Param}] = (written{b, memory}); b.Space == plan.Param {
			copy(memory, params[b.Name])
			params[b.Name] = memory
		} else {
			poison(memory)
		}
	}
	if err := s.executable.Setup(params); err != nil {
		return err
	}
	if s.instance, err = s.executable.NewInstance(); err != nil {
		return err
	}
	poison(w.arena)
	for _, n := range lent {
		b := &s.plan.Buffers[n]
		err = errors.Join(err, s.instance.Bind(n, w.arena[b.Offset:][:b.Bytes]))
	}
	if err := errors.Join(err, s.bind(values, false)); err != nil {
		return err
	}
	return errors.Join(s.profile(), s.executable.Fetch())
}

// bind attaches the outputs, and those inputs that are given. They stay on a remote device if they are held.
func (s *slot) bind(inputs arrays, held bool) (err error) {
	if remote, is := s.instance.(plan.Remote); is {
		remote.Hold(held)
	}
	for n, b := range s.plan.Buffers {
		if a, given := inputs[b.Name]; b.Space == plan.Input && given {
			err = errors.Join(err, s.instance.Bind(n, a.Data))
		} else if b.Space == plan.Output {
			err = errors.Join(err, s.instance.Bind(n, s.results[result{Name: b.Name}].memory))
		}
	}
	return err
}

func (s *slot) run() error { return s.instance.Run(s.plan.Step()) }

// profile runs once, and times each launch.
func (s *slot) profile() error {
	if clear(s.latest); s.latest == nil {
		s.latest, s.profiles = make([]time.Duration, len(s.plan.Launches)), make([]Times, len(s.plan.Launches))
	}
	err := s.instance.Profile(s.plan.Step(), s.latest)
	for n, t := range s.latest {
		s.profiles[n] = append(s.profiles[n], t)
	}
	return err
}

// steadied returns the times of a long step as sums over its launches: of the least time of each, of the next, and so on.
// There are few turns, and other work on the machine disturbs a part of each, but seldom the same part.
func (s *slot) steadied() Times {
	sums := make(Times, len(s.profiles[0]))
	for _, times := range s.profiles {
		for place, t := range slices.Sorted(slices.Values(times)) {
			sums[place] += t
		}
	}
	return sums
}

func (s *slot) medians() []time.Duration {
	medians := make([]time.Duration, len(s.profiles))
	for n, times := range s.profiles {
		medians[n] = times.Median()
	}
	return medians
}

// values returns the result's numbers.
func (w written) values() array.Array {
	if !w.BF16 {
		return array.Array{DType: w.DType, Shape: w.Shape, Data: w.memory}
	}
	wide := array.New(w.DType, len(w.memory)/2)
	for n := range wide.Len() { // A bfloat16 is the upper half of a float32.
		copy(wide.Data[4*n+2:], w.memory[2*n:2*n+2])
	}
	return wide
}
