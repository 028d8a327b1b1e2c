package gpu_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/codegen/cl"
	"github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compile"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/suite"
	"github.com/latte/latte/internal/kernel"
	"github.com/latte/latte/internal/offload"
	"github.com/latte/latte/internal/offload/devicetest"
	"github.com/latte/latte/internal/testenv"
	"github.com/latte/latte/ir"
)

// underChecker is set for a run under Oclgrind or compute-sanitizer, which must see each buffer's bounds.
const underChecker = "LATTE_TEST_CHECKER"

func machine(t *testing.T, backend, precision string, choose kernel.Chooser) judge.Machine {
	t.Helper()
	checked := os.Getenv(underChecker) != ""
	device := devicetest.Open(t, backend, offload.Options{Guard: !checked, Apart: checked})
	m := judge.Machine{Backend: cl.Backend(device.GPU()), Device: device, Options: compile.Options{Verify: true, Choose: choose}}
	if backend == "cuda" {
		m.Backend = cuda.Backend(device.GPU(), precision)
	}
	return m
}

// atRandom takes any option, as a tuner might, but keeps to tiles and chains.
func atRandom(seed int) kernel.Chooser {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	return func(d kernel.Decision) string {
		options := slices.DeleteFunc(slices.Clone(d.Options), func(o string) bool { return o == "no tiles" || o == "apart" })
		return options[random.IntN(len(options))]
	}
}

// named returns the cases whose names start with one of the prefixes.
func named(cases []suite.Case, prefixes ...string) []suite.Case {
	return slices.DeleteFunc(cases, func(c suite.Case) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(c.Name, prefix) })
	})
}

func everything() []suite.Case {
	return slices.Concat(suite.Forms(), suite.Convolutions(), suite.Nets(0, 8))
}

func TestSuite(t *testing.T) {
	for _, backend := range devicetest.Backends {
		for _, c := range everything() {
			t.Run(backend, func(t *testing.T) {
				t.Parallel()
				suite.Run(t, machine(t, backend, "fp32", nil), ir.F32, []suite.Case{c})
			})
		}
	}
}

func TestAnySchedule(t *testing.T) {
	for _, backend := range devicetest.Backends {
		for seed, c := range everything() {
			for _, float := range []ir.DType{ir.F32, ir.F64} {
				t.Run(fmt.Sprint(backend, "/", float), func(t *testing.T) {
					t.Parallel()
					suite.Run(t, machine(t, backend, "fp32", atRandom(seed)), float, []suite.Case{c})
				})
			}
		}
	}
}

func TestUnderOclgrind(t *testing.T) {
	vendors := t.TempDir()
	testenv.Write(t, vendors, "oclgrind.icd", testenv.File(t, "/usr/lib/oclgrind/liboclgrind-rt-icd.so"))
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "AnySchedule/opencl/float32/(distance|products|scan|net_0)")
	child.Env = append(os.Environ(), "CI=true", underChecker+"=1", "OCL_ICD_VENDORS="+vendors, "OCLGRIND_DATA_RACES=1", "OCLGRIND_UNIFORM_WRITES=1")
	output, err := child.CombinedOutput()
	if text := string(output); err != nil || !strings.Contains(text, "/distance") || strings.Contains(text, "Invalid") || strings.Contains(text, "race") || strings.Contains(text, "divergence") {
		t.Errorf("%v\n%s", err, output)
	}
}
