package autotune

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

func TestMain(m *testing.M) {
	ServeIfWorker(func(Device) (plan.Device, error) { return cpu.New(cpu.Options{Threads: 1}) })
	if os.Getenv(stopAtMain) != "" {
		os.Exit(reachedMain)
	}
	testenv.Main(m)
}

const length = 64

// The test's back end has these ways to set y = 2x, or w += 2x. Their speeds are too far apart for noise to matter.
type way string

func (w way) String() string { return string(w) }

var ways = map[way]string{
	"quick":   "ALL",
	"slow":    "dawdle(200000); ALL",
	"slower":  "dawdle(2000000); ALL",
	"half":    "for (int i = 0; i < 32; i++) ONE;",
	"wrong":   "ALL y[40] += 0.1f;",
	"crash":   "__builtin_trap();",
	"hang":    "for (volatile int i = 1; i;);",
	"garbled": "not C",
}

const helpers = `#include <time.h>
static long now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000L + t.tv_nsec; }
static void dawdle(long nanoseconds) { for (long end = now() + nanoseconds; now() < end;); }
`

type fixture struct {
	Problem
	t        *testing.T
	layers   [][]way
	inPlace  bool
	warnings []string
	plans    atomic.Int32
}

// newFixture makes a program of independent layers, each with one decision among its ways.
func newFixture(t *testing.T, inPlace bool, layers ...[]way) *fixture {
	ramp := make([]float32, length)
	for n := range ramp {
		ramp[n] = float32(n) + 0.5
	}
	f := &fixture{t: t, layers: layers, inPlace: inPlace}
	f.Problem = Problem{
		Program: &ir.Program{}, Compile: f.compile, Hardware: t.TempDir(), Tolerance: Tolerance{1e-4, 1e-4},
		Values: arrays{"x": array.Of(ramp, length)}, Timed: arrays{"x": array.Of(slices.Repeat([]float32{7}, length), length)},
		Progress: func(Progress) {}, Warn: func(format string, args ...any) { f.warnings = append(f.warnings, fmt.Sprintf(format, args...)) },
	}
	x, b := ir.NewTensor(ir.Input, "x", ir.F32, length), ir.NewBuilder(f.Program, ir.F32)
	for n := range layers {
		name := fmt.Sprint("y", n)
		y := b.Map(name, x.Lengths(), func(i []ir.Index) *ir.Expr { return x.At(i...).Mul(ir.Num(2)) })
		if inPlace {
			w := ir.NewTensor(ir.Param, name, ir.F32, length)
			sum := b.Map(name, x.Lengths(), func(i []ir.Index) *ir.Expr { return w.At(i...).Add(y.At(i...)) })
			f.Values[name], f.Program.Updates = array.Of(slices.Clone(ramp), length), append(f.Program.Updates, ir.Update{Target: w, Value: sum})
		} else {
			f.Program.Outputs = append(f.Program.Outputs, ir.Output{Name: name, Tensor: y})
		}
	}
	return f
}

func (f *fixture) compile(_ *ir.Program, choose kernel.Chooser) (*plan.Plan, error) {
	f.plans.Add(1)
	buffer := func(name string, space plan.Space) plan.Buffer {
		return plan.Buffer{Name: name, DType: ir.F32, Shape: []int{length}, Space: space, Bytes: 4 * length}
	}
	p, space, store := &plan.Plan{Buffers: []plan.Buffer{buffer("x", plan.Input)}}, plan.Output, "="
	if f.inPlace {
		space, store = plan.Param, "+="
	}
	for n, options := range f.layers {
		name := fmt.Sprint("y", n)
		chosen := kernel.Choose(choose, "way", []string{name}, func() string { return name }, options)
		if chosen == "panic" {
			panic("the back end is broken")
		}
		source := helpers + fmt.Sprintf("#define ONE y[i] %s 2 * x[i]\n#define ALL for (int i = 0; i < %d; i++) ONE;\n"+
			"void %s(void *const *args, long first, long last, long step, char *scratch) { float *y = args[0], *x = args[1]; %s }", store, length, chosen, ways[chosen])
		p.Buffers, p.Kernels = append(p.Buffers, buffer(name, space)), append(p.Kernels, plan.Kernel{Symbol: string(chosen), Source: source, Tasks: 1})
		p.Launches = append(p.Launches, plan.Launch{Kernel: n, Args: []int{n + 1, 0}, Writes: 1, Layers: []string{name}})
	}
	return p, nil
}

func (f *fixture) tune(ctx context.Context) *Result {
	f.t.Helper()
	f.Deadline = time.Now().Add(25 * time.Second)
	r, err := Tune(ctx, f.Problem)
	if err != nil {
		f.t.Fatal(err)
	}
	return r
}

func (f *fixture) wantRecorded(want ...way) {
	f.t.Helper()
	p, _ := f.compile(f.Program, Chooser(f.Hardware))
	for n, k := range p.Kernels {
		if way(k.Symbol) != want[n] {
			f.t.Errorf("layer %d is %s, want %s; warnings: %q", n, k.Symbol, want[n], f.warnings)
		}
	}
}

func (f *fixture) wantWarning(parts ...string) {
	f.t.Helper()
	testenv.WantError(f.t, errors.New(strings.Join(f.warnings, "\n")), parts...)
}

func TestOneRoundJudgesEachDecisionApart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, []way{"slow", "quick"}, []way{"slow", "slower"}, []way{"slow", "quick"})
	r := f.tune(t.Context())
	if r.Tried != 3 || r.Changed != 2 || !r.Complete || r.After.Step >= r.Before.Step || f.plans.Load() != 3 || f.warnings != nil {
		t.Errorf("%+v from %d plans; warnings: %q", r.Progress, f.plans.Load(), f.warnings)
	}
	f.wantRecorded("quick", "slow", "quick")
	if r := f.tune(t.Context()); r.Tried != 0 || r.Changed != 2 {
		t.Errorf("resumed with %+v", r.Progress)
	}
}

func TestBadCandidatesAreDroppedAndTheSearchGoesOn(t *testing.T) {
	t.Parallel()
	for bad, want := range map[way]string{
		"half": "is NaN", "wrong": "element 40", "crash": "it crashed: SIG", "hang": "it hung",
		"garbled": "could not compile", "panic": "the back end is broken",
	} {
		t.Run(string(bad), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, false, []way{"slow", "quick"}, []way{"slow", bad})
			if r := f.tune(t.Context()); r.Dropped != 1 || r.Tried != 2 {
				t.Errorf("%+v", r.Progress)
			}
			f.wantRecorded("quick", "slow")
			f.wantWarning(string(bad), want)
		})
	}
}

func TestUpdatesInPlaceLeaveTheWeightsAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, true, []way{"slow", "half", "quick"})
	before := f.Values["y0"].Floats()
	f.tune(t.Context())
	f.wantRecorded("quick")
	f.wantWarning(`"half"`, "element 63")
	if after := f.Values["y0"].Floats(); !slices.Equal(before, after) {
		t.Errorf("the weights became %v", after)
	}
}

func TestTheEvaluatorDoubtsAWrongDefault(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, []way{"half"})
	f.tune(t.Context())
	f.wantWarning("differs from the reference evaluator", "lattec check")
}

func TestAnInterruptedSearchKeepsItsResultsAndResumes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, []way{"slower", "slow", "quick"})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	f.Progress = func(p Progress) {
		if p.Tried == 1 {
			interrupt()
		}
	}
	if r := f.tune(ctx); r.Tried != 1 || r.Complete {
		t.Errorf("%+v", r)
	}
	f.wantRecorded("slow")
	if r := f.tune(t.Context()); r.Tried != 1 || !r.Complete {
		t.Errorf("%+v", r)
	}
	f.wantRecorded("quick")
}

func TestBadRecordsAreTakenBack(t *testing.T) {
	t.Parallel()
	for _, recorded := range []way{"slower", "wrong"} {
		f := newFixture(t, false, []way{"slow", recorded})
		table := Records{Kind: Winners, Hardware: f.Hardware}
		if err := table.Update(map[string]string{kernel.Digest("wayy0"): string(recorded), "another model's": "quick"}); err != nil {
			t.Fatal(err)
		}
		f.wantRecorded(recorded)
		if r := f.tune(t.Context()); r.Changed != 0 || r.Speedup != 1 || !maps.Equal(table.Read(), map[string]string{"another model's": "quick"}) {
			t.Errorf("%s: %+v, %v", recorded, r.Progress, table.Read())
		}
	}
}

func TestStagesOfOneLayerAreToldApart(t *testing.T) {
	p := newFixture(t, true, nil).Program
	for _, s := range p.Stages {
		s.Layer = "a#b"
	}
	stages := labelled(p).Stages
	labels := []string{stages[0].Layer, stages[1].Layer}
	restored := unlabelled(&plan.Plan{Launches: []plan.Launch{{Layers: labels}}}).Launches[0].Layers
	if labels[0] == labels[1] || p.Stages[0].Layer != "a#b" || !slices.Equal(restored, []string{"a#b"}) {
		t.Error(labels, restored)
	}
}
