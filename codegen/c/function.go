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
	// tasks may depend on the sizes.
	tasks() ir.Index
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
	shares := g.shares(s)
	e, holes := g.emitBody(k, shares, false)
	if e.Choices > maxBranches {
		e, holes = g.emitBody(k, shares, true)
	}
	holes["name"], holes["description"], holes["tables"] = cast.Name(emit.Unnamed), emit.Description(k), e.Tables()
	function, err := emit.Fill("cpu/kernel.c", holes)
	helpers, helpersErr := prelude(g.cpu, e.Lanes)
	if err := errors.Join(e.Err, err, helpersErr); err != nil {
		return plan.Kernel{}, err
	}
	symbol, source, err := emit.Source(cast.Join(helpers, function), dialect, s.form())
	return plan.Kernel{Symbol: symbol, Source: source, Tasks: shares, Scratch: int64(e.Scratch), Extended: k.HasWords()}, err
}

// shares returns how many tasks the pool sees. If the kernel's own depend on the sizes, each of those is an even share of them.
func (g *generation) shares(s schedule) int {
	if tasks := s.tasks(); !tasks.IsFixed() {
		return min(tasks.Extent(), 2*g.threads*tasksPerThread)
	}
	return s.tasks().Offset()
}

// emitBody returns the holes of a kernel's function that its schedule fills.
func (g *generation) emitBody(k *kernel.Kernel, shares int, avoidBranches bool) (*emit.Emitter, cast.Holes) {
	e, s := emit.New(g.unit, g.lanes(k), widest(k)), k.Schedule.(schedule)
	e.AvoidBranches = avoidBranches
	e.Multiplication = func(dot *ir.Expr) emit.Multiplication { return g.microKernelFor(dot).Multiplication }
	holes := cast.Holes{"first": emit.Number(0), "last": emit.Number(1)}
	holes["arguments"] = e.Sealed(func() {
		declareArguments(e, k)
		for _, end := range []string{"first", "last"} {
			if !s.tasks().IsFixed() {
				holes[end] = e.Index(e.Counter(end, shares+1).Mul(s.tasks().Max(ir.Index{})).Div(shares)).Expr
			} else if shares > 1 {
				holes[end] = cast.Name(end)
			}
		}
		holes["task"] = e.Sealed(func() { s.emit(e) })
	})
	return e, holes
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
	for _, size := range k.Sizes() {
		e.Index(size.Index()) // once for all tasks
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
