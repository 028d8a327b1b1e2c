package host

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/cpuid/v2"
)

// CPU holds what the schedules and the C compiler need to know of a processor.
type CPU struct {
	Name        string   // "avx512", "avx2", "neon" or "portable"
	VectorBytes int      // the width of a vector register
	Registers   int      // how many vector registers there are
	L1, L2, L3  int      // bytes of data cache; L1 and L2 are one core's
	Flags       []string // make the C compiler use this instruction set
	// Extension names the instructions for narrow products that it has beyond those, if any, such as "avx512vnni".
	// Kernels spell them in assembly, so they need no flag.
	Extension string
	// OneMultiplier says that only one of its vector pipes multiplies integers, where two multiply floats.
	OneMultiplier bool
	// Model names the host's processor when code is to be tuned for it, and is otherwise empty.
	Model string
}

const kib, mib = 1 << 10, 1 << 20

// family is an instruction set, with the caches of a typical member.
type family struct {
	CPU
	arch     string // as GOARCH names it; empty for any
	features []cpuid.FeatureID
}

// families lists the best first.
var families = []family{
	{
		CPU{Name: "avx512", VectorBytes: 64, Registers: 32, L1: 32 * kib, L2: mib, L3: 32 * mib,
			Flags: strings.Fields("-mavx2 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512")},
		"amd64", []cpuid.FeatureID{cpuid.AVX2, cpuid.FMA3, cpuid.AVX512F, cpuid.AVX512DQ, cpuid.AVX512BW, cpuid.AVX512VL},
	},
	{
		CPU{Name: "avx2", VectorBytes: 32, Registers: 16, L1: 32 * kib, L2: 256 * kib, L3: 8 * mib, Flags: []string{"-mavx2", "-mfma"}},
		"amd64", []cpuid.FeatureID{cpuid.AVX2, cpuid.FMA3},
	},
	{CPU{Name: "neon", VectorBytes: 16, Registers: 32, L1: 64 * kib, L2: mib, L3: 8 * mib}, "arm64", nil},
	{CPU{Name: "portable", VectorBytes: 16, Registers: 16, L1: 32 * kib, L2: 256 * kib, L3: 4 * mib}, "", nil},
}

// extension is a target of its own: a family with instructions that multiply narrow numbers.
type extension struct {
	name, family string
	features     []cpuid.FeatureID
}

// extensions lists the best first.
var extensions = []extension{
	{"amx", "avx512", []cpuid.FeatureID{cpuid.AVX512VNNI, cpuid.AVX512BF16, cpuid.AMXTILE, cpuid.AMXINT8, cpuid.AMXBF16}},
	{"avx512bf16", "avx512", []cpuid.FeatureID{cpuid.AVX512VNNI, cpuid.AVX512BF16}},
	{"avx512vnni", "avx512", []cpuid.FeatureID{cpuid.AVX512VNNI}},
	{"avxvnni", "avx2", []cpuid.FeatureID{cpuid.AVXVNNI}},
	{"i8mm", "neon", []cpuid.FeatureID{cpuid.ASIMDDP, cpuid.I8MM}},
	{"dotprod", "neon", []cpuid.FeatureID{cpuid.ASIMDDP}},
}

// Target returns the name that NamedCPU knows c by.
func (c CPU) Target() string { return cmp.Or(c.Extension, c.Name) }

// Has reports whether c has the instructions of a target.
func (c CPU) Has(target string) bool {
	within := map[string][]string{"avx512": {"avx2"}, "amx": {"avx512bf16", "avx512vnni"}, "avx512bf16": {"avx512vnni"}, "i8mm": {"dotprod"}}
	return slices.Contains(slices.Concat([]string{c.Name, c.Extension}, within[c.Name], within[c.Extension]), target)
}

func (f family) supported() bool {
	return (f.arch == "" || f.arch == runtime.GOARCH) && cpuid.CPU.Supports(f.features...) && (f.Extension != "amx" || mayUseMatrices())
}

// targets lists each family after its extensions.
var targets = func() (all []family) {
	for _, f := range families {
		for _, x := range extensions {
			if extended := f; x.family == f.Name {
				extended.Extension, extended.features = x.name, slices.Concat(f.features, x.features)
				all = append(all, extended)
			}
		}
		all = append(all, f)
	}
	return all
}()

func find(name string) int {
	return slices.IndexFunc(targets, func(f family) bool { return f.Target() == name })
}

// CPUNames lists the targets, best first.
func CPUNames() []string {
	names := make([]string, len(targets))
	for i, f := range targets {
		names[i] = f.Target()
	}
	return names
}

// NamedCPU returns a typical CPU with the given instruction set, whatever the host is.
func NamedCPU(name string) (CPU, error) {
	i := find(name)
	if i < 0 {
		return CPU{}, fmt.Errorf("unknown target %q: use %s", name, strings.Join(CPUNames(), ", "))
	}
	cpu := targets[i].CPU
	cpu.Flags = slices.Clone(cpu.Flags)
	return cpu, nil
}

// Arch returns the architecture that c's code is for, as GOARCH names it. It is empty if any will do.
func (c CPU) Arch() string {
	if i := find(c.Name); i >= 0 {
		return targets[i].arch
	}
	return ""
}

// supported reports whether the host can run code for the named target.
func supported(name string) bool {
	i := find(name)
	return i >= 0 && targets[i].supported()
}

// Runnable returns an error unless the host can run code for c.
func (c CPU) Runnable() error {
	if supported(c.Target()) {
		return nil
	}
	return fmt.Errorf("this CPU (%s) cannot run %s code: its best target is %s", Identity(), c.Target(), best().Target())
}

func best() family { return targets[slices.IndexFunc(targets, family.supported)] }

// DefaultCPU returns the host's CPU, with the instruction set that LATTE_TARGET
// names if it is set. A name that is unknown, or that the host cannot run, is an error.
func DefaultCPU() (CPU, error) {
	name := os.Getenv("LATTE_TARGET")
	if name == "" {
		return onHost(best().CPU), nil
	}
	cpu, err := NamedCPU(name)
	if err == nil {
		err = cpu.Runnable()
	}
	if err != nil {
		return onHost(best().CPU), fmt.Errorf("LATTE_TARGET: %w", err)
	}
	return onHost(cpu), nil
}

// OwnCPU is DefaultCPU, but ignores a bad LATTE_TARGET.
func OwnCPU() CPU {
	cpu, _ := DefaultCPU()
	return cpu
}

// onHost gives cpu the host's caches, where it reports believable ones.
func onHost(cpu CPU) CPU {
	adopt := func(size *int, reported, least, most int) {
		if reported >= least && reported <= most {
			*size = reported
		}
	}
	adopt(&cpu.L1, cpuid.CPU.Cache.L1D, 16*kib, 256*kib)
	adopt(&cpu.L2, cpuid.CPU.Cache.L2, 128*kib, 4*mib)
	adopt(&cpu.L3, cpuid.CPU.Cache.L3, cpu.L2, 1024*mib)
	cpu.OneMultiplier = hasOneMultiplier()
	cpu.Flags, cpu.Model = slices.Clone(cpu.Flags), Identity()
	return cpu
}

// hasOneMultiplier reports whether the host is older than AMD's Zen 3 or Intel's Skylake.
func hasOneMultiplier() bool {
	const zen3 = 0x19
	c := &cpuid.CPU
	return (c.VendorID == cpuid.AMD || c.VendorID == cpuid.Hygon) && c.Family < zen3 || c.VendorID == cpuid.Intel && !c.Supports(cpuid.XSAVEC)
}

// Identity names the host's kind of processor. Machines with the same
// identity can share tuning records.
func Identity() string { return identity() }

var identity = sync.OnceValue(func() string {
	c := &cpuid.CPU
	brand := strings.Fields(c.BrandName)
	if len(brand) == 0 {
		brand = strings.Fields(c.VendorString)
	}
	return strings.Join(append(brand, fmt.Sprintf("%s family %d model %d", runtime.GOARCH, c.Family, c.Model)), " ")
})
