package c

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/kernel"
	"github.com/latte/latte/internal/plan"
)

// schedule is a way to run one kernel.
type schedule interface {
	// String tells the schedule apart from all others of its kernel.
	String() string
	// form starts the kernel's symbol.
	form() string
	tasks() int
	// emit emits the work of the task in the C variable of that name.
	emit(e *emit.Emitter)
}

// dialect needs no header but stdint.h, which keeps the C compiler quick.
// GCC's replacement of temporaries moves the sums of an unrolled loop down to their last use, and then spills them.
// Where a tile lies wholly in padding, folding leaves operands and sums unused.
var dialect = cast.Dialect{
	Prelude: "#ifndef __clang__\n#pragma GCC optimize(\"no-tree-ter\")\n#endif\n" +
		"#pragma GCC diagnostic ignored \"-Wunused-variable\"\n#pragma GCC diagnostic ignored \"-Wunused-but-set-variable\"\n",
	Words: map[string]string{"INFINITY": "__builtin_inff()", "NAN": `__builtin_nanf("")`},
}

// generateAll returns the code of each kernel. It writes equal kernels once, and different ones in parallel.
func (g *generation) generateAll() ([]plan.Kernel, error) {
	kernels := g.unit.Kernels
	writers := make([]func() (plan.Kernel, error), len(kernels))
	bySignature := map[string]func() (plan.Kernel, error){}
	for n, k := range kernels {
		description, s := k.String(), g.schedules[k]
		signature := description + s.String()
		tensors, _ := k.Arguments()
		for _, t := range tensors {
			signature += fmt.Sprint(g.unit.Layout(t))
			if t.Role() == ir.Constant {
				signature += fmt.Sprintf("%p", t) // its elements may be written into the code
			}
		}
		if k.Loop != nil {
			signature += fmt.Sprint(k.Loop.Step.Extent())
		}
		if bySignature[signature] == nil {
			bySignature[signature] = sync.OnceValues(func() (plan.Kernel, error) { return g.generate(g.unit, k, s, description) })
			go func(write func() (plan.Kernel, error)) {
				defer func() { _ = recover() }() // the loop below gets the result, or the panic
				_, _ = write()
			}(bySignature[signature])
		}
		writers[n] = bySignature[signature]
	}
	code := make([]plan.Kernel, len(kernels))
	for n, write := range writers {
		var err error
		if code[n], err = write(); err != nil {
			return nil, fmt.Errorf("layers %q: %w", kernels[n].Layers, err)
		}
	}
	return code, nil
}

// generate returns the C function that runs k by the schedule.
func (b *backend) generate(u *kernel.Unit, k *kernel.Kernel, s schedule, description string) (plan.Kernel, error) {
	e := emit.New(u, b.lanes(k), widest(k))
	var task cast.Stmt
	arguments := e.Sealed(func() {
		declareArguments(e, k)
		task = e.Sealed(func() { s.emit(e) })
	})
	function, err := emit.Fill("cpu/kernel.c", cast.Holes{
		"name": cast.Name(emit.Unnamed), "description": cast.Comment(abridge(description) + "\n" + s.String()),
		"tables": e.Tables(), "arguments": arguments, "task": task,
	})
	helpers, helpersErr := prelude(b.cpu.Name, b.cpu.VectorBytes, e.Lanes)
	if err := errors.Join(e.Err, err, helpersErr); err != nil {
		return plan.Kernel{}, err
	}
	symbol, source, err := emit.Source(cast.Join(helpers, function), dialect, s.form())
	return plan.Kernel{
		Symbol: symbol, Source: source,
		Tasks: s.tasks(), Scratch: int64(e.Scratch), Key: kernel.Digest(description), Schedule: s.String(),
	}, err
}

// abridge cuts off the lines of a description that nobody would read to their end.
func abridge(text string) string {
	const width = 200
	lines := strings.Split(text, "\n")
	for n, line := range lines {
		if len(line) > width {
			lines[n] = line[:width] + " ..."
		}
	}
	return strings.Join(lines, "\n")
}

func declareArguments(e *emit.Emitter, k *kernel.Kernel) {
	tensors, writes := k.Arguments()
	for n, t := range tensors {
		name := kernel.ArgumentName(n)
		e.Statement(cast.Declare(emit.PointerType(t.DType(), n < writes)+"restrict", name, cast.Index(cast.Name("args"), emit.Number(n))))
		e.Attach(t, name, n < writes)
	}
	if k.Loop != nil {
		e.Bind(k.Loop.Step, "step")
	}
}

// widest returns the type that decides how many lanes k's vectors have.
func widest(k *kernel.Kernel) ir.DType {
	dtype := ir.F32
	if !slices.ContainsFunc(k.Stores, func(s kernel.Store) bool { return s.Tensor.DType() != ir.I64 }) && len(k.Reductions) == 0 {
		dtype = ir.I64
	}
	k.Walk(func(x *ir.Expr) {
		if x.DType() == ir.F64 {
			dtype = ir.F64
		}
	})
	return dtype
}

func (b *backend) lanes(k *kernel.Kernel) int { return b.cpu.VectorBytes / widest(k).Size() }

type preludeKey struct {
	isa   string
	lanes int
}

var preludes sync.Map // from preludeKey to *cast.File

// prelude returns every helper that a kernel may call.
func prelude(isa string, vectorBytes, lanes int) (*cast.File, error) {
	if file, ok := preludes.Load(preludeKey{isa, lanes}); ok {
		return file.(*cast.File), nil
	}
	var files []*cast.File
	var failed error
	add := func(path string, holes cast.Holes) {
		file, err := emit.Fill(path, holes)
		files, failed = append(files, file), errors.Join(failed, err)
	}
	add("cpu/scalar.c", nil)
	add("cpu/types.c", cast.Holes{"lanes": emit.Number(lanes)})
	for _, dtype := range []ir.DType{ir.F32, ir.F64, ir.I32, ir.I64, ir.U8} {
		add("cpu/vector.c", vectorHoles(isa, dtype, lanes, lanes*dtype.Size() == vectorBytes))
	}
	add("cpu/math.c", nil)
	add("cpu/random.c", randomHoles("uint32_t", "int32_t", ""))
	add("cpu/random.c", randomHoles("vu32_t", "vi32_t", "_vector"))
	if failed != nil {
		return nil, failed
	}
	file := cast.Join(files...)
	preludes.Store(preludeKey{isa, lanes}, file)
	return file, nil
}

func randomHoles(unsigned, signed cast.Type, suffix string) cast.Holes {
	return cast.Holes{
		"unsigned": unsigned, "signed": signed, "mix": cast.Name("mix" + suffix), "random_bits": cast.Name("random_bits" + suffix),
	}
}

var vectorHelpers = []string{
	"splat", "select", "load", "store", "load_part", "store_part", "load_clipped", "at_least", "at_most", "abs", "sqrt",
}

// vectorHoles fills the vector template for one type. native says that such a vector is exactly one register.
func vectorHoles(isa string, dtype ir.DType, lanes int, native bool) cast.Holes {
	bits, precision := emit.BitsType(dtype), map[ir.DType]string{ir.F32: "ps", ir.F64: "pd"}[dtype]
	numbers := make([]cast.Expr, lanes)
	for l := range numbers {
		numbers[l] = emit.Number(l)
	}
	avx2, avx512 := native && dtype.IsFloat() && isa == "avx2", native && dtype.IsFloat() && isa == "avx512"
	holes := cast.Holes{
		"element": emit.ScalarType(dtype), "vector": emit.VectorType(dtype), "bit": emit.ScalarType(bits), "bits": emit.VectorType(bits),
		"lanes": emit.Number(lanes), "lane_numbers": cast.Literal(emit.VectorType(bits), numbers...),
		"avx2": cast.Bool(avx2), "avx512": cast.Bool(avx512),
		"scalar_sqrt":  cast.Name(emit.MathFunction("sqrt", dtype)),
		"native_sqrt":  cast.Name("__builtin_ia32_sqrt" + precision + "256"),
		"native_max":   cast.Name("__builtin_ia32_max" + precision + "256"),
		"native_min":   cast.Name("__builtin_ia32_min" + precision + "256"),
		"masked_load":  cast.Name("__builtin_ia32_maskload" + precision + "256"),
		"masked_store": cast.Name("__builtin_ia32_storeu" + precision + "512_mask"),
	}
	if avx512 {
		holes["masked_load"] = cast.Name("__builtin_ia32_loadu" + precision + "512_mask")
	}
	for _, name := range vectorHelpers {
		holes[name] = cast.Name(emit.HelperName(name, dtype))
	}
	return holes
}
