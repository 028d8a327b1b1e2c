package c_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
)

// sampled returns every n'th case, or twice as many in a thorough run.
func sampled(n int, cases []judge.Case) (some []judge.Case) {
	if testenv.IsThorough() {
		n /= 2
	}
	for i, c := range cases {
		if i%n == 0 {
			some = append(some, c)
		}
	}
	return some
}

func TestLimits(t *testing.T) {
	cases := slices.Concat(judge.Forms(), judge.Convolutions(), judge.Nets(0, 4), judge.Stacks(), judge.Loops(), judge.Planes(), judge.Corners())
	judge.RunCases(t, ownMachine(t), ir.F32, sampled(6, judge.Limited(0, cases)))
}

func TestAnyScheduleKeepsToItsLimits(t *testing.T) {
	m, random := ownMachine(t), rand.New(rand.NewPCG(1, 2))
	m.Options.Choose = func(d kernel.Decision) string { return d.Options[random.IntN(len(d.Options))] }
	cases := slices.Concat(forms("deep product"), judge.Convolutions()[:3], judge.Attentions(0, 3))
	judge.RunCases(t, m, ir.F32, sampled(2, judge.Limited(1, cases)))
}

// Inputs and outputs have the call's size, so the sanitizer sees a vector that runs on to the bound.
func TestLimitsUnderAddressSanitizer(t *testing.T) {
	m := separate(t, host.OwnCPU().Name, nil, "gcc", "-fsanitize=address", "-O0")
	judge.RunCases(t, m, ir.F32, sampled(2, judge.Limited(2, append(forms("views", "gather and scatter"), judge.Nets(12, 2)...))))
}
