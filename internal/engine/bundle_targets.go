package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/codegen/c"
	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/artifact"
	"github.com/latte/latte/internal/bundler"
	"github.com/latte/latte/internal/compile"
	"github.com/latte/latte/internal/offload"
	"github.com/latte/latte/internal/serve"
	"github.com/latte/latte/internal/target"
)

// TargetNames lists the targets that a bundle can be built for with no such device at hand, the best first.
func TargetNames() []string {
	return append([]string{artifact.CardName(target.H100())}, target.Names()...)
}

// BundleTargets is what a bundle is to be built for.
type BundleTargets struct {
	names         []string
	cardPrecision string
}

// AimAt returns the named targets; "host", the default, is the back end's own device. Where a
// card is named, s is moved to the CPU, since the machine that builds need not have one.
func (s *Settings) AimAt(names []string) BundleTargets {
	targets := BundleTargets{names, cmp.Or(s.Precision, "tf32")}
	if len(names) == 0 {
		targets.names = []string{"host"}
	}
	if slices.Contains(names, artifact.CardName(target.H100())) {
		if s.Backend = "c"; s.Precision == "tf32" || s.Precision == "bf16" {
			s.Precision = ""
		}
	}
	return targets
}

// build is one target of a bundle, with the back end that plans for it.
type build struct {
	bundler.Build
	target *Target
}

// builds returns each distinct target, the best first.
func (j *Job) builds(targets BundleTargets) (builds []build, _ error) {
	for _, name := range targets.names {
		b, err := j.build(name, targets.cardPrecision)
		if err != nil {
			return nil, err
		}
		b.Precision = b.target.Precision
		if !slices.ContainsFunc(builds, func(other build) bool { return other.Name() == b.Name() }) {
			builds = append(builds, b)
		}
	}
	// A card is not among the CPUs' names, and so comes first.
	slices.SortStableFunc(builds, func(a, b build) int {
		return slices.Index(target.Names(), a.Name()) - slices.Index(target.Names(), b.Name())
	})
	return builds, nil
}

func (j *Job) build(name, cardPrecision string) (b build, err error) {
	b.target = j.Target
	switch card := target.H100(); {
	case name == artifact.CardName(card):
		b.Card, b.target = &card, &Target{Name: "cuda", Precision: cardPrecision, Hardware: card.Name, Backend: cudagen.Backend(card, cardPrecision)}
	case name != "host":
		return j.typicalCPU(name)
	case j.Target.Name == "c":
		b.CPU, err = target.Default()
	case j.Target.Name == "cuda":
		b.Card = new(j.Target.Device.(*offload.Device).GPU())
	default:
		err = fmt.Errorf("a bundle cannot hold code for the %s back end: use c or cuda", j.Target.Name)
	}
	return b, err
}

// typicalCPU has hardware of its own name, so that no tuning record of this machine's applies to it.
func (j *Job) typicalCPU(name string) (b build, err error) {
	if b.CPU, err = target.Named(name); err != nil {
		return b, fmt.Errorf("unknown target %q: use host, %s", name, strings.Join(TargetNames(), ", "))
	}
	threads, err := target.Threads()
	b.target = &Target{Name: "c", Precision: "fp32", Hardware: "any " + name, Backend: c.Backend(b.CPU, cmp.Or(j.Threads, threads))}
	if j.Target.Precision == "fp64" {
		b.target.Precision = "fp64"
	}
	return b, err
}

// planFor plans every program for another target than the job's own.
func (j *Job) planFor(ctx context.Context, t *Target, programs []bundledProgram) (planned []*serve.Program, _ error) {
	other := *j
	other.Target = t
	for _, p := range programs {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		program, err := other.plan(p.graph.Program, compile.Options{})
		if err != nil {
			return nil, err
		}
		planned = append(planned, program)
	}
	return planned, nil
}
