package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// TargetNames lists the targets that a bundle can be built for with no such device at hand, the best first.
func TargetNames() []string {
	return append([]string{serve.CardName(host.H100())}, host.CPUNames()...)
}

// Targets is what a bundle is to be built for.
type Targets struct {
	names         []string
	cardPrecision string
}

// Aim returns the named targets; "host", the default, is the back end's own device. Where a
// card is named, s is moved to the CPU, since the machine that builds need not have one.
func Aim(s *engine.Settings, names []string) Targets {
	targets := Targets{names, cmp.Or(s.Precision, "tf32")}
	if len(names) == 0 {
		targets.names = []string{"host"}
	}
	s.Elsewhere = !slices.Contains(targets.names, "host")
	if slices.Contains(names, serve.CardName(host.H100())) {
		s.Backend = "c"
		if s.Precision == "tf32" || s.Precision == "bf16" {
			s.Precision = ""
		}
	}
	return targets
}

func (t Targets) check() error {
	for _, name := range t.names {
		if name != "host" && !slices.Contains(TargetNames(), name) {
			return fmt.Errorf("unknown target %q: use host, %s", name, strings.Join(TargetNames(), ", "))
		}
	}
	return nil
}

// withCPU adds the host's CPU to targets that have only cards.
func (t Targets) withCPU(job *engine.Job) Targets {
	isCPU := func(name string) bool {
		return slices.Contains(host.CPUNames(), name) || name == "host" && job.Target.Name == "c"
	}
	if own, err := host.DefaultCPU(); err == nil && !slices.ContainsFunc(t.names, isCPU) {
		t.names = append(slices.Clip(t.names), own.Name)
	}
	return t
}

// build is one target of a bundle, with the back end that plans for it.
type build struct {
	code
	target *engine.Target
	host   bool // the caller did not name its instruction set
}

// loosen lets the host's planned code run on all of its family, if no kernel needs the extension.
func (b *build) loosen() {
	isExtended := func(p *serve.Program) bool {
		return slices.ContainsFunc(p.Plan.Kernels, func(k plan.Kernel) bool { return k.Extended })
	}
	if b.host && !slices.ContainsFunc(b.Programs, isExtended) {
		b.CPU.Extension = ""
	}
}

// add adds a planned build to c, unless that has one of its name.
func (c *contents) add(b build) {
	if b.loosen(); !slices.ContainsFunc(c.Builds, func(other code) bool { return other.Name() == b.Name() }) {
		c.Builds = append(c.Builds, b.code)
	}
}

func (c *contents) targets() (names []string) {
	for _, b := range c.Builds {
		names = append(names, b.Name())
	}
	return names
}

// builds returns each distinct target, the best first.
func (t Targets) builds(job *engine.Job) (builds []build, _ error) {
	for _, name := range t.names {
		b, err := t.build(job, name)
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
		return slices.Index(host.CPUNames(), a.Name()) - slices.Index(host.CPUNames(), b.Name())
	})
	return builds, nil
}

func (t Targets) build(job *engine.Job, name string) (b build, err error) {
	b.target = job.Target
	switch card := host.H100(); {
	case name == serve.CardName(card):
		b.Card, b.target = &card, engine.ForCard(card, t.cardPrecision)
	case name != "host":
		return typicalCPU(job, name)
	case job.Target.Name == "c":
		b.CPU, err = host.DefaultCPU()
		b.host = true
	case job.Target.Name == "cuda":
		b.Card = new(job.Target.Device.(*gpu.Device).GPU())
	default:
		err = fmt.Errorf("a bundle cannot hold code for the %s back end: use c or cuda", job.Target.Name)
	}
	return b, err
}

func typicalCPU(job *engine.Job, name string) (b build, err error) {
	if b.CPU, err = host.NamedCPU(name); err != nil {
		return b, err
	}
	threads, err := host.Threads()
	precision := "fp32" // The job's own may be a card's.
	if job.Target.Float() == ir.F64 || job.Target.Name == "c" || strings.HasPrefix(job.Target.Precision, "int") {
		precision = job.Target.Precision
	}
	b.target = engine.ForCPU(b.CPU, cmp.Or(job.Threads, threads), precision)
	return b, err
}
