package gpu_test

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/codegen/cl"
	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
)

// underChecker is set for a run under Oclgrind or compute-sanitizer, which must see each buffer's bounds.
const underChecker = "LATTE_TEST_CHECKER"

func TestMain(m *testing.M) { testenv.Main(m) }

func machine(t *testing.T, backend, precision string, choose kernel.Chooser) judge.Machine {
	t.Helper()
	checked := os.Getenv(underChecker) != ""
	device := judge.OpenDevice(t, backend, gpu.Options{Guard: !checked, Apart: checked})
	m := judge.Machine{Backend: cl.Backend(device.GPU()), Device: device, Options: compiler.Options{Verify: true, Choose: choose}}
	if backend == "cuda" {
		m.Backend = cudagen.Backend(device.GPU(), precision)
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
func named(cases []judge.Case, prefixes ...string) []judge.Case {
	return slices.DeleteFunc(cases, func(c judge.Case) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(c.Name, prefix) })
	})
}

func everything() []judge.Case {
	return slices.Concat(judge.Forms(), judge.Convolutions(), judge.Nets(0, 8))
}

// isSlow reports whether a back end's device compiles too slowly for all the tests. LATTE_TEST_BACKEND asks for all even so.
func isSlow(t *testing.T, backend string) bool {
	t.Helper()
	return judge.OpenDevice(t, backend, gpu.Options{}).GPU().HostCPU && os.Getenv("LATTE_TEST_BACKEND") != backend && os.Getenv(underChecker) == ""
}

// isSampled reports whether a back end gets only some cases of a test, since its device may be a slow one.
func isSampled(backend string) bool {
	return backend == "opencl" && os.Getenv("LATTE_TEST_BACKEND") != backend
}

// trials returns how many of the wanted schedules to try.
func trials(t *testing.T, backend string, wanted int) int {
	t.Helper()
	if isSlow(t, backend) || os.Getenv(underChecker) != "" {
		return 1
	}
	return wanted
}

func TestSuite(t *testing.T) {
	for _, backend := range judge.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			run := func(name string, float ir.DType, cases []judge.Case, choose func(seed int) kernel.Chooser) {
				for seed, c := range cases {
					t.Run(name, func(t *testing.T) {
						t.Parallel()
						judge.RunCases(t, machine(t, backend, "fp32", choose(seed)), float, []judge.Case{c})
					})
				}
			}
			byModel := func(int) kernel.Chooser { return nil }
			if isSlow(t, backend) {
				run("default", ir.F32, named(judge.Forms(), "real", "updates", "random", "empty"), byModel)
				run("any", ir.F32, named(judge.Forms(), "deep"), atRandom)
				return
			}
			run("default", ir.F32, everything(), byModel)
			run("any", ir.F32, everything(), atRandom)
			run("float64", ir.F64, everything(), atRandom)
		})
	}
}

func TestUnderOclgrind(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	vendors := t.TempDir()
	testenv.Write(t, vendors, "oclgrind.icd", testenv.File(t, "/usr/lib/oclgrind/liboclgrind-rt-icd.so"))
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.parallel=1", "-test.run", "Suite/opencl/any/(distance|scan|loop|gather)|(LargeForms|ScatterMethods|Recurrences)/opencl")
	child.Env = append(os.Environ(), "CI=true", underChecker+"=1", "OCL_ICD_VENDORS="+vendors, "OCLGRIND_DATA_RACES=1")
	output, err := child.CombinedOutput()
	if text := string(output); err != nil || !strings.Contains(text, "/distance") || strings.Contains(text, "Invalid") || strings.Contains(text, "race") || strings.Contains(text, "divergence") {
		t.Errorf("%v\n%s", err, output)
	}
}
