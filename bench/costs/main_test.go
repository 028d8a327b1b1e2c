package main

import (
	"errors"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cgen "github.com/latte/latte/codegen/c"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestMain(m *testing.M) {
	engine.ServeIfWorker()
	testenv.Main(m)
}

func TestAWrongOrderCostsTheTimeThatItLoses(t *testing.T) {
	ratios, lost := map[string]float64{"a": 1, "b": 0.9, "c": 1.2}, math.Log(1/0.9)
	for order, want := range map[string]score{"b a c": {0, 0, 2}, "a b c": {lost / 3, lost, 2}, "unmeasured b a": {0, 0, 2}} {
		got := judge(kernel.Decision{Options: strings.Fields(order)}, ratios)
		if math.Abs(got.disorder-want.disorder) > 1e-12 || math.Abs(got.regret-want.regret) > 1e-12 || got.trials != want.trials {
			t.Errorf("%s: got %+v, want %+v", order, got, want)
		}
	}
}

func TestOnlyConstantsThatMatterMove(t *testing.T) {
	want := cgen.DefaultCosts()
	want.MissCycles *= 4
	if got := descend(cgen.DefaultCosts(), 2, func(c cgen.Costs) float64 { return 1 + math.Abs(math.Log(c.MissCycles/want.MissCycles)) }); got != want {
		t.Errorf("got %+v", got)
	}
}

func TestMeasurementsAreKeptAndScored(t *testing.T) {
	s, measured := settings{nets: 3, threads: 1, each: time.Nanosecond, data: filepath.Join(t.TempDir(), "measured.json")}, measurements{}
	one, err := s.sample(t.Context(), 1, measured)
	if err != nil {
		t.Fatal(err)
	}
	kept, err := s.readData()
	if score := scoreOf([]*sample{one}, cgen.DefaultCosts()); err != nil || len(kept) != 1 || score.trials == 0 {
		t.Errorf("%+v from %v, %v", score, kept, err)
	}
	var out strings.Builder
	if err := report(&out, cgen.DefaultCosts(), nil, []*sample{one}); err != nil {
		t.Fatal(err)
	}
	testenv.WantError(t, errors.New(out.String()), "MissCycles", "held out", "keep the present ones")
}
