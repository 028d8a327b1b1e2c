package c_test

import (
	"context"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	cgen "github.com/latte/latte/codegen/c"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

// runQuantised checks products of each form: all of them in a thorough run, and else the first few of each list.
func runQuantised(t *testing.T, m judge.Machine, few int) {
	t.Helper()
	some := func(cases []judge.Case) []judge.Case {
		if testenv.IsThorough() {
			return cases
		}
		return cases[:min(few, len(cases))]
	}
	judge.RunWithin(t, m, 0, some(judge.IntegerProducts()))
	if few > 1 || testenv.IsThorough() {
		judge.RunWithin(t, m, 0, judge.BetweenProducts())
		judge.RunCases(t, m, ir.F32, judge.ScaledProducts())
		judge.RunWithin(t, m, judge.RoundingTolerance, slices.Concat(some(judge.RoundedProducts(16)), some(judge.RoundedProducts(8)), some(judge.RoundedProducts(4))))
	}
}

func TestQuantisedProducts(t *testing.T) { runQuantised(t, ownMachine(t), 4) }

func TestEachMicroKernelOfTheHost(t *testing.T) {
	testenv.Long(t)
	for _, target := range host.CPUNames() {
		if processor, _ := host.NamedCPU(target); processor.Runnable() != nil || target == "portable" {
			continue
		}
		t.Run(target, func(t *testing.T) {
			t.Setenv("LATTE_TARGET", target)
			judge.RunWithin(t, ownMachine(t), 0, slices.Concat(judge.IntegerProducts()[3:], judge.DeepProducts(), judge.RandomProducts(0, 4)))
			judge.RunWithin(t, ownMachine(t), judge.RoundingTolerance, append(judge.RoundedProducts(16)[1:], judge.RoundedResidual()...))
		})
	}
}

func TestQuantisedProductsWithLimits(t *testing.T) {
	testenv.Long(t)
	judge.RunWithin(t, ownMachine(t), 0, judge.Limited(1, append(judge.IntegerProducts(), judge.BetweenProducts()...)))
}

func TestPortableMicroKernel(t *testing.T) { runQuantised(t, separate(t, "portable", nil, "gcc"), 1) }

func TestArmMicroKernels(t *testing.T) {
	for _, target := range []string{"dotprod", "i8mm"} {
		t.Run(target, func(t *testing.T) {
			runQuantised(t, separate(t, target, []string{testenv.Tool(t, "qemu-aarch64")}, "aarch64-linux-gnu-gcc", "-static"), 1)
		})
	}
}

// models holds x86's instructions in plain C, after Intel's manual. The assembler names the operands as second, first, sum.
const models = `
#define vpdpbusd(second, first, sum) \
    for (unsigned l = 0; l < sizeof sum / 4; l++) \
        for (int s = 0; s < 32; s += 8) sum[l] += (unsigned char)(first[l] >> s) * (signed char)(second[l] >> s)
static inline float upper_half(unsigned word) {
    float x;
    word &= 0xffff0000;
    __builtin_memcpy(&x, &word, 4);
    return x;
}
#define vdpbf16ps(second, first, sum) \
    for (unsigned l = 0; l < sizeof sum / 4; l++) \
        for (int s = 0; s < 32; s += 16) sum[l] += upper_half((unsigned)first[l] << s) * upper_half((unsigned)second[l] << s)
`

var instruction = regexp.MustCompile(`__asm__\("(?:%\{vex%\} )?(vpdpbusd|vdpbf16ps) %(\d), %(\d), %(\d)" ?: ?"\+."\((\w+)\) ?: ?"."\((\w+)\), "."\((\w+)\)\)`)

// modelled is a device that runs those models in the place of the instructions, and counts them.
type modelled struct {
	plan.Device
	count *int
}

func (d modelled) Load(ctx context.Context, p *plan.Plan) (plan.Executable, error) {
	for n, k := range p.Kernels {
		p.Kernels[n].Source = models + instruction.ReplaceAllStringFunc(k.Source, func(statement string) string {
			parts := instruction.FindStringSubmatch(statement)
			operand := func(n int) string { return parts[5+parts[n][0]-'0'] }
			*d.count++
			return parts[1] + "(" + operand(2) + ", " + operand(3) + ", " + operand(4) + ")"
		})
	}
	return d.Device.Load(ctx, p)
}

// modelledMachine has a target's registers and extension, and runs anywhere.
func modelledMachine(t *testing.T, target string, flags ...string) (judge.Machine, modelled) {
	t.Helper()
	m := separate(t, "portable", nil, append([]string{"gcc", "-Wno-psabi", "-O0"}, flags...)...) // The models take long to optimise.
	processor, err := host.NamedCPU(target)
	if err != nil {
		t.Fatal(err)
	}
	device := modelled{m.Device, new(0)}
	processor.Name, m.Device = "portable", device
	m.Backend = cgen.Backend(processor, 3)
	return m, device
}

func TestX86MicroKernelsAgainstModels(t *testing.T) {
	for _, target := range []string{"avxvnni", "avx512bf16"} {
		t.Run(target, func(t *testing.T) {
			m, device := modelledMachine(t, target)
			if runQuantised(t, m, 1); target == "avx512bf16" {
				judge.RunWithin(t, m, judge.RoundingTolerance, judge.RoundedProducts(16)[1:2])
			}
			if *device.count == 0 {
				t.Error("no kernel has one of the instructions")
			}
		})
	}
}

func TestX86MicroKernelsCompile(t *testing.T) {
	if testenv.Long(t); runtime.GOARCH != "amd64" {
		t.Skip("they are for another instruction set")
	}
	cases := slices.Concat(judge.IntegerProducts()[3:], judge.DeepProducts()[:1], judge.RoundedProducts(16)[1:2], judge.RoundedProducts(4)[1:2])
	for target, mnemonic := range map[string]string{"amx": "tdpbusd", "avx512bf16": "vdpbf16ps", "avx512vnni": "vpdpbusd", "avx512": "vpmaddubsw", "avxvnni": "vpdpbusd"} {
		for _, command := range []string{"gcc", "clang"} {
			m, sources := separate(t, target, nil, command, "-O2"), ""
			for _, c := range cases {
				p, _ := c.Build(t, ir.F32)
				planned, err := compiler.Compile(p, m.Backend, m.Options)
				if err != nil {
					t.Fatal(err)
				}
				executable, err := m.Device.(cpu.Standalone).Load(t.Context(), planned)
				if err != nil {
					t.Fatalf("%s, %s, %s: %v", target, command, c.Name, err)
				}
				_ = executable.Close()
				for _, k := range planned.Kernels {
					sources += k.Source
				}
			}
			if !strings.Contains(sources, mnemonic) {
				t.Errorf("no kernel for %s has %s", target, mnemonic)
			}
		}
	}
}
