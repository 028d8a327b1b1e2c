// Package judge holds compiled programs against the reference evaluator, and derived gradients against
// finite differences. It has the suite that every back end passes. Only tests import it, and its own are of the whole module.
package judge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	cgen "github.com/latte/latte/codegen/c"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Values holds inputs and parameters, or results, by name.
type Values = map[string]array.Array

// Machine is a back end with a device that runs its plans.
type Machine struct {
	Backend compiler.Backend
	Device  plan.Device
	Options compiler.Options
}

// CPU returns the host, with guard bands of NaN round its memory. Its passes are verified.
func CPU(options cpu.Options) (Machine, error) {
	options.Guard = true
	device, err := cpu.New(options)
	if err != nil {
		return Machine{}, err
	}
	options = device.Options()
	return Machine{cgen.Backend(options.Target, options.Threads), device, compiler.Options{Verify: true}}, nil
}

// Run is Machine.Run on the Chosen machine.
func Run(p *ir.Program, values Values) (Values, error) {
	m, err := Chosen()
	if err != nil {
		return nil, err
	}
	return m.Run(p, values)
}

// Run compiles p and runs one step. It returns the outputs, and the new value
// of each updated parameter under that parameter's name. values is not changed.
func (m Machine) Run(p *ir.Program, values Values) (Values, error) {
	results, err := m.runEach(p, values)
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// runEach is Run for several calls, one after another in one arena.
func (m Machine) runEach(p *ir.Program, calls ...Values) (results []Values, err error) {
	compiled, err := compiler.Compile(p, m.Backend, m.Options)
	if err != nil {
		return nil, err
	}
	executable, err := m.Device.Load(context.Background(), compiled)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, executable.Close()) }()
	s := &session{program: p, plan: compiled, executable: executable}
	for _, values := range calls {
		result, err := s.call(values)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}

// session is a loaded program.
type session struct {
	program    *ir.Program
	plan       *plan.Plan
	executable plan.Executable
	instance   plan.Instance
}

func (s *session) call(values Values) (results Values, err error) {
	memory, params := make([]array.Array, len(s.plan.Buffers)), map[string][]byte{}
	for n, buffer := range s.plan.Buffers {
		if memory[n], err = hostMemory(buffer, values); err != nil {
			return nil, err
		}
		if buffer.Space == plan.Param {
			params[buffer.Name] = memory[n].Data
		}
	}
	if err := s.step(params, memory); err != nil {
		return nil, err
	}
	results = Values{}
	for n, buffer := range s.plan.Buffers {
		updated := slices.ContainsFunc(s.program.Updates, func(u ir.Update) bool { return u.Target.Name() == buffer.Name })
		if buffer.Space == plan.Output || buffer.Space == plan.Param && updated {
			results[buffer.Name] = memory[n]
		}
	}
	for _, output := range s.program.Outputs {
		shape := output.Tensor.Lengths().Given(func(size *ir.Size) int {
			if count, ok := results[size.Tensor().Name()]; ok {
				return int(count.At(0))
			}
			return int(values[size.Tensor().Name()].At(0))
		})
		cut := array.New(output.Tensor.DType(), shape...)
		copy(cut.Data, results[output.Name].Data)
		results[output.Name] = cut
	}
	return results, nil
}

// hostMemory returns a copy of an input or parameter, or an output full of NaN.
func hostMemory(buffer plan.Buffer, values Values) (memory array.Array, err error) {
	switch buffer.Space {
	case plan.Input, plan.Param:
		given, ok := values[buffer.Name]
		if ok && buffer.Limited {
			buffer.Shape = given.Shape
		}
		if memory = array.New(buffer.DType, buffer.Shape...); !ok || given.Len() != memory.Len() {
			return memory, fmt.Errorf("no values of shape %v for %q", buffer.Shape, buffer.Name)
		}
		copy(memory.Data, given.Convert(buffer.DType).Data)
	case plan.Output:
		memory = array.New(buffer.DType, buffer.Shape...)
		for n := range memory.Data {
			memory.Data[n] = 0xff
		}
	}
	return memory, nil
}

func (s *session) step(params map[string][]byte, memory []array.Array) (err error) {
	if err = s.executable.Setup(params); err == nil && s.instance == nil {
		s.instance, err = s.executable.NewInstance()
	}
	for n, buffer := range s.plan.Buffers {
		if err == nil && (buffer.Space == plan.Input || buffer.Space == plan.Output) {
			err = s.instance.Bind(n, memory[n].Data)
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(s.instance.Run(s.plan.Step()), s.executable.Fetch())
}

// Evaluate is Machine.Run by the reference evaluator. Its results are float64.
func Evaluate(p *ir.Program, values Values) (Values, error) {
	if err := p.Verify(); err != nil {
		return nil, err
	}
	evaluator := ir.NewEvaluator(p, func(t *ir.Tensor) []float64 {
		if given, ok := values[t.Name()]; ok && (t.Role() == ir.Input || t.Role() == ir.Param) {
			return given.Floats()
		}
		return nil
	})
	wanted := slices.Clone(p.Outputs)
	for _, update := range p.Updates {
		wanted = append(wanted, ir.Output{Name: update.Target.Name(), Tensor: update.Value})
	}
	results := Values{}
	for _, result := range wanted {
		elements, err := evaluator.Values(result.Tensor)
		if err != nil {
			return nil, err
		}
		shape, err := evaluator.Shape(result.Tensor)
		if err != nil {
			return nil, err
		}
		results[result.Name] = array.Of(elements, shape...)
	}
	return results, nil
}

// Agree fails unless each result of p on m is within tolerance of the evaluator's; see array.Distance.
func (m Machine) Agree(p *ir.Program, values Values, tolerance float64) error {
	return m.agreeOnEach(p, tolerance, values)
}

func (m Machine) agreeOnEach(p *ir.Program, tolerance float64, calls ...Values) error {
	results, err := m.runEach(p, calls...)
	for n, got := range results {
		want, failure := Evaluate(p, calls[n])
		err = errors.Join(err, failure)
		for name, expected := range want {
			if !slices.Equal(got[name].Shape, expected.Shape) {
				err = errors.Join(err, fmt.Errorf("%q has shape %v, want %v", name, got[name].Shape, expected.Shape))
			} else if distance, at := array.Distance(got[name].Floats(), expected.Floats()); expected.Len() > 0 && !(distance <= tolerance) {
				err = errors.Join(err, fmt.Errorf("%q of shape %v is off by %.2g: element %d is %g, want %g", name, expected.Shape, distance, at, got[name].At(at), expected.At(at)))
			}
		}
	}
	return err
}
