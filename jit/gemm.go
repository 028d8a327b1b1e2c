package jit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	cgen "github.com/latte/latte/codegen/c"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Product describes the product of an M×K matrix and a K×N one.
type Product struct {
	M, N, K    int
	TransposeA bool // a is stored as K×M
	TransposeB bool // b is stored as N×K
}

// GEMM sets the M×N matrix c to alpha*a*b + beta*c. If beta is 0, c is not read.
//
// It is the blocked product that models use, on the threads that they use,
// compiled once for each Product and element type.
func GEMM[T Float](p Product, alpha T, a, b []T, beta T, c []T) error {
	err := p.check(len(a), len(b), len(c))
	switch {
	case err != nil:
	case overlaps(c, a) || overlaps(c, b):
		err = errors.New("c overlaps a or b")
	case p.K == 0 && beta == 0:
		clear(c)
	case p.K == 0 || len(c) == 0:
		for i := range c {
			c[i] *= beta
		}
	default:
		form := gemmForm{p, array.TypeOf[T](), beta != 0}
		err = form.run([3][]byte{array.Bytes(a), array.Bytes(b), array.Bytes(c)}, float64(alpha), float64(beta))
	}
	if err != nil {
		return fmt.Errorf("calling gemm: %w", err)
	}
	return nil
}

func (p Product) check(a, b, c int) error {
	if min(p.M, p.N, p.K) < 0 {
		return fmt.Errorf("a size is negative in %+v", p)
	}
	for i, matrix := range [...]struct{ length, rows, columns int }{{a, p.M, p.K}, {b, p.K, p.N}, {c, p.M, p.N}} {
		if matrix.length != volume(matrix.rows, matrix.columns) {
			return fmt.Errorf("%c is %d×%d, but has %d elements", 'a'+i, matrix.rows, matrix.columns, matrix.length)
		}
	}
	return nil
}

func overlaps[T Float](x, y []T) bool {
	size := int(unsafe.Sizeof(x[0]))
	return overlap(unsafe.Pointer(unsafe.SliceData(x)), size*len(x), unsafe.Pointer(unsafe.SliceData(y)), size*len(y))
}

// gemmForm is all that a compiled product depends on.
type gemmForm struct {
	Product
	dtype  ir.DType
	readsC bool
}

// program makes c an output or, if it is read too, a parameter that is updated in place.
func (f gemmForm) program() *ir.Program {
	matrix := func(name string, rows, columns int, transposed bool) func(i, j ir.Index) *ir.Expr {
		if transposed {
			t := ir.NewTensor(ir.Input, name, f.dtype, columns, rows)
			return func(i, j ir.Index) *ir.Expr { return t.At(j, i) }
		}
		t := ir.NewTensor(ir.Input, name, f.dtype, rows, columns)
		return func(i, j ir.Index) *ir.Expr { return t.At(i, j) }
	}
	a, b := matrix("a", f.M, f.K, f.TransposeA), matrix("b", f.K, f.N, f.TransposeB)
	c, factors := ir.NewTensor(ir.Param, "c", f.dtype, f.M, f.N), ir.NewTensor(ir.Input, "factors", f.dtype, 2)

	p := &ir.Program{}
	builder := ir.NewBuilder(p, f.dtype)
	builder.SetLayer("gemm")
	product := builder.Reduce("product", ir.Sum, c.Lengths(), ir.Dims(f.K), func(i, k []ir.Index) *ir.Expr {
		return a(i[0], k[0]).Mul(b(k[0], i[1]))
	})
	result := builder.Map("result", c.Lengths(), func(i []ir.Index) *ir.Expr {
		scaled := factors.At(ir.Fixed(0)).Mul(product.At(i...))
		if f.readsC {
			return scaled.Add(factors.At(ir.Fixed(1)).Mul(c.At(i...)))
		}
		return scaled
	})
	if f.readsC {
		p.Updates = []ir.Update{{Target: c, Value: result}}
	} else {
		p.Outputs = []ir.Output{{Name: "c", Tensor: result}}
	}
	return p
}

// gemm is a compiled product.
type gemm struct {
	device  *cpu.Device
	plan    *plan.Plan
	buffers [4]int    // a, b, c (-1 if it is a parameter) and the factors
	idle    sync.Pool // of *gemmRunner
}

var gemms memo[gemmForm, *gemm]

func newGEMM(f gemmForm) (*gemm, error) {
	device, err := cpu.New(cpu.Options{})
	if err != nil {
		return nil, err
	}
	options := device.Options()
	p, err := compiler.Compile(f.program(), cgen.Backend(options.Target, options.Threads), compiler.Options{})
	if err != nil {
		return nil, err
	}
	buffers := [4]int{p.Find(plan.Input, "a"), p.Find(plan.Input, "b"), p.Find(plan.Output, "c"), p.Find(plan.Input, "factors")}
	return &gemm{device: device, plan: p, buffers: buffers}, nil
}

// gemmRunner serves one call at a time. Its memory is freed once it has lain idle through garbage collection.
type gemmRunner struct {
	executable plan.Executable
	instance   plan.Instance
	params     map[string][]byte
	factors    array.Array
}

func (g *gemm) runner(dtype ir.DType) (*gemmRunner, error) {
	if r, ok := g.idle.Get().(*gemmRunner); ok {
		return r, nil
	}
	executable, err := g.device.Load(context.Background(), g.plan)
	if err != nil {
		return nil, err
	}
	r := &gemmRunner{executable: executable, params: map[string][]byte{}, factors: array.New(dtype, 2)}
	runtime.AddCleanup(r, func(e plan.Executable) { _ = e.Close() }, executable)
	r.instance, err = executable.NewInstance()
	return r, err
}

func (f gemmForm) run(matrices [3][]byte, alpha, beta float64) error {
	g, err := gemms.get(f, newGEMM)
	if err != nil {
		return err
	}
	r, err := g.runner(f.dtype)
	if err != nil {
		return err
	}
	r.factors.Set(0, alpha)
	r.factors.Set(1, beta)
	r.params["c"] = matrices[2]
	err = r.executable.Setup(r.params)
	for i, memory := range [...][]byte{matrices[0], matrices[1], matrices[2], r.factors.Data} {
		if g.buffers[i] >= 0 {
			err = cmp.Or(err, r.instance.Bind(g.buffers[i], memory))
		}
	}
	if err == nil {
		err = r.instance.Run(g.plan.Step())
	}
	r.params["c"] = nil
	executor.Unbind(r.executable)
	g.idle.Put(r)
	return err
}
