package autotune

import (
	"errors"
	"time"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

type arrays = map[string]array.Array

// scratch is the memory that all of a worker's plans share.
type scratch struct {
	checked, timed arrays // never written
	written        map[result]array.Array
}

// result names an output or an updated parameter.
type result struct {
	Name    string
	Updated bool
}

func newScratch() *scratch { return &scratch{arrays{}, arrays{}, map[result]array.Array{}} }

// reset returns a result's memory, filled with NaN or with the parameter's first value.
func (s *scratch) reset(b *plan.Buffer) ([]byte, error) {
	name := result{b.Name, b.Space == plan.Param}
	if _, has := s.written[name]; !has {
		memory, err := host.Allocate(b.Name, b.Bytes)
		if err != nil {
			return nil, err
		}
		s.written[name] = array.Array{DType: b.DType, Shape: b.Shape, Data: memory.Bytes}
	}
	memory := s.written[name].Data
	if name.Updated {
		copy(memory, s.checked[b.Name].Data)
		return memory, nil
	}
	for n := range memory {
		memory[n] = 0xff
	}
	return memory, nil
}

// slot is a loaded plan.
type slot struct {
	plan       *plan.Plan
	executable plan.Executable
	instance   plan.Instance
	data       *scratch
	times      []time.Duration
}

// step runs once from the parameters' first values, and leaves the results in the scratch memory.
func (s *slot) step(inputs arrays) error {
	written, memory := make([]bool, len(s.plan.Buffers)), map[string][]byte{}
	for _, l := range s.plan.Launches {
		for _, arg := range l.Args[:l.Writes] {
			written[arg] = true
		}
	}
	var err error
	stale := s.instance == nil
	for n := range s.plan.Buffers {
		switch b := &s.plan.Buffers[n]; {
		case b.Space == plan.Output:
			_, err = s.data.reset(b)
		case b.Space == plan.Param && written[n]:
			memory[b.Name], err = s.data.reset(b)
			stale = true
		case b.Space == plan.Param:
			memory[b.Name] = s.data.checked[b.Name].Data
		}
		if err != nil {
			return err
		}
	}
	if stale {
		err = s.executable.Setup(memory)
	}
	if err == nil && s.instance == nil {
		s.instance, err = s.executable.NewInstance()
	}
	if err == nil {
		err = s.bind(inputs, false)
	}
	if err != nil {
		return err
	}
	return errors.Join(s.run(), s.executable.Fetch())
}

// bind attaches the inputs and outputs, which stay on a remote device if they are held.
func (s *slot) bind(inputs arrays, held bool) (err error) {
	if remote, is := s.instance.(plan.Remote); is {
		remote.Hold(held)
	}
	for n, b := range s.plan.Buffers {
		switch b.Space {
		case plan.Input:
			err = errors.Join(err, s.instance.Bind(n, inputs[b.Name].Data))
		case plan.Output:
			err = errors.Join(err, s.instance.Bind(n, s.data.written[result{Name: b.Name}].Data))
		}
	}
	return err
}

func (s *slot) run() error { return s.instance.Run(s.plan.Step()) }

// profile runs once, and adds a sample for each launch.
func (s *slot) profile(samples []Times) error {
	s.times = append(s.times[:0], make([]time.Duration, len(samples))...)
	err := s.instance.Profile(s.plan.Step(), s.times)
	for n, t := range s.times {
		samples[n] = append(samples[n], t)
	}
	return err
}
