package gpu_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

func TestLimits(t *testing.T) {
	seed, _ := strconv.Atoi(os.Getenv("SEED"))
	for _, backend := range judge.Backends {
		cases := slices.Concat(everything(), judge.Loops(), judge.Attentions(0, 8), judge.Corners())
		for n, c := range judge.Limited(seed, cases) {
			t.Run(backend, func(t *testing.T) {
				t.Parallel()
				choose := []kernel.Chooser{nil, atRandom(n)}[(n+seed)%2]
				judge.RunCases(t, machine(t, backend, "fp32", choose), ir.F32, []judge.Case{c})
			})
		}
	}
	_ = fmt.Sprint
}
