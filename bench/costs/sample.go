package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	cgen "github.com/latte/latte/codegen/c"
	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// sample is a step, with the measured times of some options of its decisions.
type sample struct {
	program *ir.Program
	cpu     host.CPU
	threads int
	// chosen holds the options that the rest were measured against, and ratios those measurements, by the decisions' keys.
	chosen map[string]string
	ratios map[string]map[string]float64
}

// randomNet returns a net.yaml with one layer of an ordinary size. It lies between two cheap ones,
// so that it is free to choose its layouts, and training needs its input's gradient.
func randomNet(seed int) (text string, training bool) {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	pick := func(values ...int) int { return values[random.IntN(len(values))] }
	shape, layer, batch := "", "", 1
	if training = random.IntN(3) == 0; training {
		batch = pick(4, 8)
	}
	if random.IntN(2) == 0 {
		shape = fmt.Sprintf("[%d, %d]", pick(16, 50, 128, 197, 512), pick(96, 256, 384, 768, 1536))
		layer = fmt.Sprintf("{type: dense, units: %d, last_axis: true}", pick(64, 256, 384, 1000, 2048))
	} else {
		side, taps := pick(7, 14, 28, 56), pick(1, 1, 3, 3, 5)
		channels := func() int { return pick(2, 3, 4, 8) * 448 / side }
		shape = fmt.Sprintf("[%d, %d, %d]", channels(), side, side)
		layer = fmt.Sprintf("{type: conv, filters: %d, kernel: %d, pad: %d, stride: %d}", channels(), taps, taps/2, pick(1, 1, 2))
	}
	return fmt.Sprintf("{inputs: {x: %s}, layers: [{type: prelu}, %s, {type: softmax}], solver: {type: sgd, batch: %d}}", shape, layer, batch), training
}

// sample measures a random net, unless that has been done.
func (s settings) sample(ctx context.Context, seed int, measured measurements) (_ *sample, err error) {
	text, training := randomNet(seed)
	job, err := openJob(text, s.threads)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, job.Close()) }()
	step, err := job.Step(ctx, training)
	if err != nil {
		return nil, err
	}
	problem, err := step.Problem(autotune.Peak{})
	if err != nil {
		return nil, err
	}
	name := fmt.Sprint(problem.Hardware, ": ", text)
	if _, has := measured[name]; !has {
		problem.Deadline = time.Now().Add(s.each)
		if measured[name], err = autotune.Survey(ctx, problem); err != nil {
			return nil, err
		}
		if err := s.writeData(measured); err != nil {
			return nil, err
		}
	}
	return newSample(problem.Program, s.threads, measured[name])
}

func openJob(text string, threads int) (_ *engine.Job, err error) {
	dir, err := os.MkdirTemp("", "latte-costs-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "net.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return nil, err
	}
	net, err := engine.Open(path, engine.OpenOptions{})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, net.Close()) }()
	return engine.NewJob(net, engine.Settings{Backend: "c", Threads: threads, Warn: func(message string) { fmt.Fprintln(os.Stderr, message) }})
}

func newSample(program *ir.Program, threads int, measured []autotune.Measurement) (*sample, error) {
	cpu, err := host.DefaultCPU()
	if err != nil {
		return nil, err
	}
	s := &sample{program, cpu, threads, map[string]string{}, map[string]map[string]float64{}}
	decisions, err := s.decisions(cgen.DefaultCosts())
	for key, d := range decisions {
		s.chosen[key] = d.Options[0]
	}
	for _, m := range measured {
		if d := decisions[m.Key]; d.Estimates != nil {
			if s.ratios[m.Key] == nil {
				s.ratios[m.Key] = map[string]float64{d.Options[0]: 1}
			}
			s.ratios[m.Key][m.Option] = m.Ratio
		}
	}
	return s, err
}

// decisions returns what a model with the costs makes of the decisions. It holds to the choices that were measured, so that the same ones arise.
func (s *sample) decisions(costs cgen.Costs) (map[string]kernel.Decision, error) {
	all := map[string]kernel.Decision{}
	_, err := compiler.Compile(s.program, codeless{cgen.WithCosts(s.cpu, s.threads, costs)}, compiler.Options{Choose: func(d kernel.Decision) string {
		all[d.Key] = d
		return s.chosen[d.Key]
	}})
	return all, err
}

// codeless is a back end that decides everything, but writes no code.
type codeless struct{ compiler.Backend }

func (b codeless) Lower(u *kernel.Unit, choose kernel.Chooser) ([]compiler.Pass, compiler.Emitter) {
	passes, _ := b.Backend.Lower(u, choose)
	return passes, func(*kernel.Kernel) (plan.Kernel, error) { return plan.Kernel{}, nil }
}
