package autotune

import (
	"errors"
	"time"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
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
	memory *host.Memory
}

// slot is a loaded plan, with memory of its own for all that it writes.
type slot struct {
	plan       *plan.Plan
	executable plan.Executable
	instance   plan.Instance
	results    map[result]written
	latest     []time.Duration // of each launch
	profiles   []Times
}

// start runs the plan once, with its outputs filled with NaN, and on copies of the parameters that it updates.
func (s *slot) start(values arrays) (err error) {
	updated, params := make([]bool, len(s.plan.Buffers)), map[string][]byte{}
	for _, l := range s.plan.Launches {
		for _, arg := range l.Args[:l.Writes] {
			updated[arg] = true
		}
	}
	for n := range s.plan.Buffers {
		switch b := &s.plan.Buffers[n]; {
		case b.Space == plan.Output:
			_, err = s.allocate(b, []byte{0xff})
		case b.Space == plan.Param && updated[n]:
			params[b.Name], err = s.allocate(b, values[b.Name].Data)
		case b.Space == plan.Param:
			params[b.Name] = values[b.Name].Data
		}
		if err != nil {
			return err
		}
	}
	if err := s.executable.Setup(params); err != nil {
		return err
	}
	if s.instance, err = s.executable.NewInstance(); err != nil {
		return err
	}
	if err := s.bind(values, false); err != nil {
		return err
	}
	return errors.Join(s.profile(), s.executable.Fetch())
}

// allocate returns the memory of a result, filled with copies of a pattern.
func (s *slot) allocate(b *plan.Buffer, pattern []byte) ([]byte, error) {
	m, err := host.Allocate(b.Name, b.Bytes)
	if err != nil {
		return nil, err
	}
	s.results[result{b.Name, b.Space == plan.Param}] = written{b, m}
	for filled := copy(m.Bytes, pattern); 0 < filled && filled < len(m.Bytes); filled *= 2 {
		copy(m.Bytes[filled:], m.Bytes[:filled])
	}
	return m.Bytes, nil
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
			err = errors.Join(err, s.instance.Bind(n, s.results[result{Name: b.Name}].memory.Bytes))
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

func (s *slot) medians() []time.Duration {
	medians := make([]time.Duration, len(s.profiles))
	for n, times := range s.profiles {
		medians[n] = times.Median()
	}
	return medians
}

func (s *slot) close() error {
	err := s.executable.Close()
	for _, w := range s.results {
		err = errors.Join(err, w.memory.Free())
	}
	return err
}

// raw returns the result's memory, as another plan takes it.
func (w written) raw() array.Array {
	return array.Array{DType: w.DType, Shape: w.Shape, Data: w.memory.Bytes}
}

// values returns the result's numbers.
func (w written) values() array.Array {
	if !w.BF16 {
		return w.raw()
	}
	wide := array.New(w.DType, len(w.memory.Bytes)/2)
	for n := range wide.Len() { // A bfloat16 is the upper half of a float32.
		copy(wide.Data[4*n+2:], w.memory.Bytes[2*n:2*n+2])
	}
	return wide
}
