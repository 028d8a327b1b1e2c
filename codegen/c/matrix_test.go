package c_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

// matrixModels holds AMX in plain C, after Intel's manual. Operands are in the assembler's order. What would fault traps.
const matrixModels = `
#ifndef MATRIX_MODELS
#define MATRIX_MODELS
static __thread struct { int rows, bytes; union { int number; float real; } at[16][16]; } tmm[8];
static inline void ldtilecfg(const void *memory) {
    const unsigned char *p = memory;
    for (int n = 0; n < 64; n++)
        if (n == 0 ? p[n] != 1 : (n < 16 || (n >= 32 && n < 48) || n >= 56) && p[n] != 0) __builtin_trap();
    for (int n = 0; n < 8; n++) tmm[n].bytes = p[16 + 2 * n] | p[17 + 2 * n] << 8, tmm[n].rows = p[48 + n];
}
static inline void tilerelease(void) { __builtin_memset(tmm, 0, sizeof tmm); }
static inline int rows_of(int n) {
    if (tmm[n].rows < 1 || tmm[n].rows > 16 || tmm[n].bytes > 64) __builtin_trap();
    return tmm[n].rows;
}
static inline void tilezero(int n) { __builtin_memset(tmm[n].at, 0, 64 * rows_of(n)); }
static inline void tileloadd(const void *p, long stride, int n) {
    for (int r = 0; r < rows_of(n); r++) __builtin_memcpy(tmm[n].at[r], (const char *)p + r * stride, tmm[n].bytes);
}
static inline void tilestored(int n, void *p, long stride) {
    for (int r = 0; r < rows_of(n); r++) __builtin_memcpy((char *)p + r * stride, tmm[n].at[r], tmm[n].bytes);
}
#define tileloaddt1 tileloadd // the same, with a hint for the cache
#define EACH_PRODUCT(bits) \
    if (rows_of(a) != rows_of(sum) || tmm[a].bytes != 4 * rows_of(b) || tmm[b].bytes != tmm[sum].bytes) __builtin_trap(); \
    for (int m = 0; m < tmm[sum].rows; m++) for (int k = 0; k < tmm[b].rows; k++) for (int n = 0; n < tmm[sum].bytes / 4; n++) \
        for (int s = 0; s < 32; s += bits)
static inline void tdpbusd(int b, int a, int sum) {
    EACH_PRODUCT(8) tmm[sum].at[m][n].number += (unsigned char)(tmm[a].at[m][k].number >> s) * (signed char)(tmm[b].at[k][n].number >> s);
}
static inline void tdpbf16ps(int b, int a, int sum) {
    EACH_PRODUCT(16) tmm[sum].at[m][n].real += upper_half((unsigned)tmm[a].at[m][k].number << s) * upper_half((unsigned)tmm[b].at[k][n].number << s);
}
#endif
`

var (
	matrixInstruction = regexp.MustCompile(`__asm__ volatile ?\("(ldtilecfg|tile\w+|tdp\w+) ?([^"]*)" ?: ?:([^:]*): ?"memory"\)`)
	matrixInput       = regexp.MustCompile(`"r" ?\(([^)]*)\)`)
)

// withMatrices is a device that runs those models in the place of the instructions, and counts the kernels that multiply.
type withMatrices struct {
	plan.Device
	count *int
}

func (d withMatrices) Load(ctx context.Context, p *plan.Plan) (plan.Executable, error) {
	for n, k := range p.Kernels {
		if strings.Contains(k.Source, "tdp") {
			*d.count++
		}
		p.Kernels[n].Source = matrixModels + matrixInstruction.ReplaceAllStringFunc(k.Source, func(statement string) string {
			parts := matrixInstruction.FindStringSubmatch(statement)
			operands := strings.NewReplacer("%%tmm", "", ",1)", "", "(", "", ")", "").Replace(parts[2])
			for n, input := range matrixInput.FindAllStringSubmatch(parts[3], -1) {
				operands = strings.ReplaceAll(operands, fmt.Sprint("%", n), input[1])
			}
			return parts[1] + "(" + operands + ")"
		})
	}
	return d.Device.Load(ctx, p)
}

func TestMatrixUnitAgainstModels(t *testing.T) {
	m, _ := modelledMachine(t, "amx")
	rounded := append(judge.RoundedProducts(16)[2:], judge.RoundedResidual()...)
	for tolerance, cases := range map[float64][]judge.Case{0: judge.DeepProducts(), judge.RoundingTolerance: rounded} {
		for n, c := range cases {
			device, counted := withMatrices{m.Device, new(0)}, m
			counted.Device = device
			if judge.RunWithin(t, counted, tolerance, cases[n:n+1]); *device.count == 0 {
				t.Errorf("%s was not on the matrix unit", c.Name)
			}
		}
	}
}

// A block of the left operand may have rows beyond the last, for which there must be memory.
func TestAnyScheduleOfTheMatrixUnitStaysInItsMemory(t *testing.T) {
	testenv.Long(t)
	m, _ := modelledMachine(t, "amx", "-fsanitize=address")
	m.Device = withMatrices{m.Device, new(0)}
	judge.RunWithin(t, m, 0, judge.DeepProducts()[:2])
	random := rand.New(rand.NewPCG(1, 1))
	m.Options.Choose = func(d kernel.Decision) string {
		if d.Kind == "tiling" {
			return ""
		}
		return d.Options[random.IntN(len(d.Options))]
	}
	judge.RunWithin(t, m, 0, append(judge.RandomProducts(4, 3), judge.Limited(1, judge.RandomProducts(7, 3))...))
}
