package gpu_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/plan"
)

// BenchmarkLaunches times steps of kernels that do almost nothing: a chain, with a branch off each link if asked.
func BenchmarkLaunches(b *testing.B) {
	for _, backend := range judge.Backends {
		for _, shape := range []launches{
			{links: 0}, {links: 10}, {links: 100}, {links: 10, early: true}, {links: 100, early: true},
			{links: 5, branch: true}, {links: 5, branch: true, serial: true}, {links: 5, branch: true, early: true},
			{links: 50, branch: true}, {links: 50, branch: true, serial: true}, {links: 50, branch: true, early: true},
		} {
			b.Run(fmt.Sprintf("%s/%+v", backend, shape), func(b *testing.B) { shape.time(b, backend) })
		}
	}
}

type launches struct {
	links                 int
	branch, serial, early bool
}

func (l launches) time(b *testing.B, backend string) {
	r, statement := newRig(b, backend, gpu.Options{Serial: l.serial}), add
	if l.early {
		if statement = earlyAdd; r.remote.GPU().Capability < 90 {
			b.Skip("kernels start early only from Hopper on")
		}
	}
	x, y := r.buffer(plan.Input, "x", small), r.buffer(plan.Output, "y", small)
	last := x
	for range l.links {
		next := r.buffer(plan.Arena, "link", small)
		if r.launch(statement, next, last, x); l.branch {
			r.launch(statement, r.buffer(plan.Arena, "leaf", small), last, x)
		}
		last = next
	}
	r.launch(statement, y, last, x).Early = l.early
	in := r.instance(r.load(nil), map[int][]float32{x: filled(small, 1), y: filled(small, 0)})
	r.time(in, func() {})
	const runs = 10
	times, total := make([]time.Duration, len(r.plan.Launches)), time.Duration(0)
	for range runs {
		r.must(in.Profile(r.plan.Step(), times))
	}
	for _, t := range times {
		total += t
	}
	b.ReportMetric(float64(total/runs), "profiled-ns/op")
}

// BenchmarkCopies times a step whose input is new each time.
func BenchmarkCopies(b *testing.B) {
	for _, backend := range judge.Backends {
		for _, n := range []int{small, 50_000, 5_000_000} {
			b.Run(fmt.Sprint(backend, "/", n), func(b *testing.B) {
				r, values := newRig(b, backend, gpu.Options{}), filled(n, 0)
				x, y := r.buffer(plan.Input, "x", n), r.buffer(plan.Output, "y", small)
				r.launch(add, y, x, x)
				r.time(r.instance(r.load(nil), map[int][]float32{x: values, y: filled(small, 0)}), func() { values[0]++ })
			})
		}
	}
}

func (r *rig) time(in plan.Instance, change func()) {
	r.step(in)
	for b := r.TB.(*testing.B); b.Loop(); {
		change()
		if err := in.Run(r.plan.Step()); err != nil {
			b.Fatal(err)
		}
	}
}
