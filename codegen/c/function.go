package c

import (
	"errors"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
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
// All kernels have one signature. Where a tile lies wholly in padding, folding leaves operands and sums unused.
var dialect = cast.Dialect{
	Prelude: "#ifdef __clang__\n#define SHUFFLE(bits, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)\n#else\n" +
		"#define SHUFFLE(bits, a, b, ...) __builtin_shuffle(a, b, (bits){__VA_ARGS__})\n#pragma GCC optimize(\"no-tree-ter\")\n#endif\n" +
		"#pragma GCC diagnostic ignored \"-Wunused-parameter\"\n#pragma GCC diagnostic ignored \"-Wunused-variable\"\n" +
		"#pragma GCC diagnostic ignored \"-Wunused-but-set-variable\"\n",
	Words: map[string]string{"INFINITY": "__builtin_inff()", "NAN": `__builtin_nanf("")`},
}

// maxBranches is the most choices between scalars that a kernel makes by branching. A neuron's unrolled
// loops can have hundreds on related conditions, and gcc then takes minutes to thread jumps through them.
const maxBranches = 64

// generate returns the C function that runs k by its schedule.
func (g *generation) generate(k *kernel.Kernel) (plan.Kernel, error) {
	s := k.Schedule.(schedule)
	e, arguments, task := g.emitBody(k, false)
	if e.Choices > maxBranches {
		e, arguments, task = g.emitBody(k, true)
	}
	function, err := emit.Fill("cpu/kernel.c", cast.Holes{
		"name": cast.Name(emit.Unnamed), "description": emit.Description(k),
		"tables": e.Tables(), "arguments": arguments, "task": task, "tasks": emit.Number(s.tasks()),
	})
	helpers, helpersErr := prelude(g.cpu.Name, g.cpu.VectorBytes, e.Lanes)
	if err := errors.Join(e.Err, err, helpersErr); err != nil {
		return plan.Kernel{}, err
	}
	symbol, source, err := emit.Source(cast.Join(helpers, function), dialect, s.form())
	return plan.Kernel{Symbol: symbol, Source: source, Tasks: s.tasks(), Scratch: int64(e.Scratch)}, err
}

func (g *generation) emitBody(k *kernel.Kernel, avoidBranches bool) (e *emit.Emitter, arguments, task cast.Stmt) {
	e = emit.New(g.unit, g.lanes(k), widest(k))
	e.AvoidBranches = avoidBranches
	e.Multiplication = func(dot *ir.Expr) emit.Multiplication { return g.microKernelFor(dot).Multiplication }
	arguments = e.Sealed(func() {
		declareArguments(e, k)
		task = e.Sealed(func() { k.Schedule.(schedule).emit(e) })
	})
	return e, arguments, task
}

func declareArguments(e *emit.Emitter, k *kernel.Kernel) {
	tensors, writes := k.Arguments()
	for n, name := range k.ArgumentNames() {
		t := tensors[n]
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
