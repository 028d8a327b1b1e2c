package c_test

import (
	"regexp"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

// The last row of a table of this shape starts after element 2^31.
const hugeRows, hugeColumns = 19, 1<<27 + 3

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sparse returns zeros that take no memory until they are touched.
func sparse(t *testing.T, count int) []float32 {
	t.Helper()
	memory, err := syscall.Mmap(-1, 0, 4*count, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE|syscall.MAP_NORESERVE)
	testenv.Require(t, err)
	t.Cleanup(func() { succeed(t, syscall.Munmap(memory)) })
	return unsafe.Slice((*float32)(unsafe.Pointer(&memory[0])), count)
}

// cornerReads reads the last few columns of a huge table in each way that addresses are formed.
func cornerReads(width int) *ir.Program {
	p := &ir.Program{}
	b, x := ir.NewBuilder(p, ir.F32), ir.NewTensor(ir.Input, "x", ir.F32, hugeRows, hugeColumns)
	picks := ir.NewTensor(ir.Input, "picks", ir.I32, hugeRows)
	corner := func(row, column ir.Index) *ir.Expr { return x.At(row, column.Plus(hugeColumns-width)) }
	for _, result := range []*ir.Tensor{
		b.Map("rows", ir.Dims(hugeRows, width), func(i []ir.Index) *ir.Expr { return corner(i[0], i[1]) }),
		b.Map("columns", ir.Dims(width, hugeRows), func(i []ir.Index) *ir.Expr { return corner(i[1], i[0]) }),
		b.Map("picked", ir.Dims(width, hugeRows), func(i []ir.Index) *ir.Expr { return corner(picks.At(i[1]).Index(), i[0]) }),
		b.Reduce("sums", ir.Sum, ir.Dims(width), ir.Dims(hugeRows), func(i, k []ir.Index) *ir.Expr { return corner(k[0], i[0]) }),
		b.Reduce("products", ir.Sum, ir.Dims(hugeRows, hugeRows), ir.Dims(width), func(i, k []ir.Index) *ir.Expr {
			return corner(i[0], k[0]).Mul(corner(i[1], k[0]))
		}),
	} {
		p.Outputs = append(p.Outputs, ir.Output{Name: result.Name(), Tensor: result})
	}
	return p
}

func TestElementsPast2To31AreRead(t *testing.T) {
	const width = 17
	x, picks := sparse(t, hugeRows*hugeColumns), make([]int32, hugeRows)
	value := func(row, column int) float32 { return float32(1 + row*width + column) }
	want := map[string][]float32{"sums": make([]float32, width), "products": make([]float32, hugeRows*hugeRows)}
	for column := range width {
		for row := range hugeRows {
			x[(row+1)*hugeColumns-width+column], picks[row] = value(row, column), int32(hugeRows-1-row)
			want["columns"] = append(want["columns"], value(row, column))
			want["picked"] = append(want["picked"], value(hugeRows-1-row, column))
			want["rows"] = append(want["rows"], float32(1+len(want["rows"])))
			want["sums"][column] += value(row, column)
			for other := range hugeRows {
				want["products"][row*hugeRows+other] += value(row, column) * value(other, column)
			}
		}
	}
	memory := map[string][]byte{"x": array.Bytes(x), "picks": array.Bytes(picks)}
	got := map[string][]float32{}
	for name, values := range want {
		got[name] = make([]float32, len(values))
		memory[name] = array.Bytes(got[name])
	}
	runInPlace(t, cornerReads(width), memory)
	for name := range want {
		if !slices.Equal(got[name], want[name]) {
			t.Errorf("%s is %v, want %v", name, got[name], want[name])
		}
	}
}

// runInPlace runs p on the caller's memory, which it does not copy.
func runInPlace(t *testing.T, p *ir.Program, memory map[string][]byte) {
	m := ownMachine(t)
	planned, err := compiler.Compile(p, m.Backend, m.Options)
	succeed(t, err)
	executable, err := m.Device.Load(t.Context(), planned)
	succeed(t, err)
	defer func() { succeed(t, executable.Close()) }()
	succeed(t, executable.Setup(nil))
	instance, err := executable.NewInstance()
	succeed(t, err)
	for n, buffer := range planned.Buffers {
		if buffer.Space == plan.Input || buffer.Space == plan.Output {
			succeed(t, instance.Bind(n, memory[buffer.Name]))
		}
	}
	succeed(t, instance.Run(planned.Step()))
}

func TestPlansPast2To31ElementsCountIn64Bits(t *testing.T) {
	const rows, units = 1<<17 + 1, 1<<15 + 1
	p := &ir.Program{}
	b := ir.NewBuilder(p, ir.F32)
	logits, err := ops.MatMul(b, ir.NewTensor(ir.Input, "x", ir.F32, rows, 64), ir.NewTensor(ir.Input, "w", ir.F32, 64, units))
	succeed(t, err)
	y, err := ops.Softmax(b, logits, 0)
	succeed(t, err)
	p.Outputs = []ir.Output{{Name: "y", Tensor: y}}
	m := ownMachine(t)
	planned, err := compiler.Compile(p, m.Backend, m.Options)
	succeed(t, err)
	if planned.ArenaBytes < 4*rows*units {
		t.Errorf("an arena of %d bytes cannot hold the logits", planned.ArenaBytes)
	}
	// Only the lanes of one vector are counted in an int.
	narrow := regexp.MustCompile(`\bint(32_t)? (\w+) =`)
	for _, k := range planned.Kernels {
		for _, found := range narrow.FindAllStringSubmatch(k.Source, -1) {
			if found[2] != "l" {
				t.Errorf("%s has a narrow variable %s:\n%s", k.Schedule, found[2], k.Source)
			}
		}
	}
}
