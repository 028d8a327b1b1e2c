package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// unit is a loaded program with one session, which owns its outputs and its scalars.
type unit struct {
	*serve.Program
	executable plan.Executable
	session    *serve.Session
	inputs     []port
	outputs    map[string]array.Array
	scalars    map[string]array.Array // the seed and the solver's
}

// port is an input that the caller feeds.
type port struct {
	serve.Spec
	buffer int
}

func clone(a array.Array) array.Array {
	copied := array.New(a.DType, slices.Clone(a.Shape)...)
	copy(copied.Data, a.Data)
	return copied
}

func isScalar(name string) bool {
	_, solvers := new(solver.Config).Scalar(name, 0, 0)
	return solvers || name == ir.SeedInput
}

func newUnit(program *serve.Program, executable plan.Executable) *unit {
	u := &unit{Program: program, executable: executable}
	for index, b := range program.Plan.Buffers {
		if b.Space == plan.Input && !isScalar(b.Name) {
			u.inputs = append(u.inputs, port{serve.Spec{Name: b.Name, DType: b.DType, Shape: b.Shape}, index})
		}
	}
	return u
}

// start makes the session, if there is none yet. The executable must be set up.
func (u *unit) start() (err error) {
	if u.session != nil {
		return nil
	}
	if u.session, err = serve.NewSession(u.Program, u.executable); err != nil {
		return err
	}
	u.outputs, u.scalars = map[string]array.Array{}, map[string]array.Array{}
	for index, b := range u.Plan.Buffers {
		var failure error
		if b.Space == plan.Output {
			u.outputs[b.Name], failure = u.session.Own(index)
		} else if b.Space == plan.Input && isScalar(b.Name) {
			u.scalars[b.Name], failure = u.session.Own(index)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// feed binds every input that the plan reads.
func (u *unit) feed(inputs map[string]array.Array) error {
	for i := range u.inputs {
		port := &u.inputs[i]
		given, found := inputs[port.Name]
		if !found {
			return serve.MissingInput(port.Name)
		}
		fitted, err := port.Fit(given)
		if err != nil {
			return fmt.Errorf("input %w", err)
		}
		if err := u.session.Bind(port.buffer, fitted.Data); err != nil {
			return err
		}
	}
	return nil
}

// setStep gives the scalars their values for one step of a run.
func (u *unit) setStep(config *solver.Config, seed uint64, step, total int) {
	for name, scalar := range u.scalars {
		value, solvers := config.Scalar(name, step, total)
		if !solvers {
			value = serve.StepSeed(seed, step)
		}
		scalar.Set(0, value)
	}
}

// Scores is a loss with the metrics that go with it.
type Scores struct {
	Loss float64
	// Metrics holds them by layer, and the first accuracy also as "accuracy".
	Metrics map[string]float64
}

// scores reads the outputs that finish.ForScores asked for. accuracy names a metric, or is empty.
func (u *unit) scores(accuracy string) Scores {
	s := Scores{Metrics: map[string]float64{}}
	for name, value := range u.outputs {
		if metric, is := strings.CutPrefix(name, metricPrefix); is {
			s.Metrics[metric] = value.At(0)
		} else if name == lossOutput {
			s.Loss = value.At(0)
		}
	}
	if _, named := s.Metrics["accuracy"]; !named && accuracy != "" {
		s.Metrics["accuracy"] = s.Metrics[accuracy]
	}
	return s
}

func (u *unit) close() error {
	if u == nil {
		return nil
	}
	return u.executable.Close()
}
