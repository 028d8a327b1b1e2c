package c

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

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
// Where a tile lies wholly in padding, folding leaves operands and sums unused.
var dialect = cast.Dialect{
	Prelude: "#ifndef __clang__\n#pragma GCC optimize(\"no-tree-ter\")\n#endif\n" +
		"#pragma GCC diagnostic ignored \"-Wunused-variable\"\n#pragma GCC diagnostic ignored \"-Wunused-but-set-variable\"\n",
	Words: map[string]string{"INFINITY": "__builtin_inff()", "NAN": `__builtin_nanf("")`},
}

// maxBranches is the most choices between scalars that a kernel makes by branching. A neuron's unrolled
// loops can have hundreds on related conditions, and gcc then takes minutes to thread jumps through them.
const maxBranches = 64

// generateAll returns the code of each kernel. It writes equal kernels once, and different ones in parallel.
func (g *generation) generateAll() ([]plan.Kernel, error) {
	kernels := g.unit.Kernels
	writers := make([]func() (plan.Kernel, error), len(kernels))
	bySignature, cores := map[string]func() (plan.Kernel, error){}, make(chan struct{}, runtime.GOMAXPROCS(0))
	for n, k := range kernels {
		description := k.String()
		signature := description + g.circumstances(k)
		if bySignature[signature] == nil {
			write := sync.OnceValues(func() (plan.Kernel, error) { return g.generate(k, description) })
			bySignature[signature] = write
			cores <- struct{}{}
			go func() {
				defer func() { _, _ = recover(), <-cores }() // the loop below gets the result, or the panic
				_, _ = write()
			}()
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

// circumstances describes all that the code of k depends on, beside k's own description.
func (g *generation) circumstances(k *kernel.Kernel) string {
	text := []byte(g.schedules[k].String())
	tensors, _ := k.Arguments()
	for _, t := range tensors {
		text = fmt.Append(text, g.unit.Layout(t))
		if t.Role() == ir.Constant {
			text = fmt.Appendf(text, "%p", t) // its elements may be written into the code
		}
	}
	if k.Loop != nil {
		text = fmt.Append(text, k.Loop.Step.Extent())
	}
	return string(text)
}

// generate returns the C function that runs k by its schedule.
func (g *generation) generate(k *kernel.Kernel, description string) (plan.Kernel, error) {
	s := g.schedules[k]
	e, arguments, task := g.emitBody(k, false)
	if e.Choices > maxBranches {
		e, arguments, task = g.emitBody(k, true)
	}
	function, err := emit.Fill("cpu/kernel.c", cast.Holes{
		"name": cast.Name(emit.Unnamed), "description": cast.Comment(abridge(description) + "\n" + s.String()),
		"tables": e.Tables(), "arguments": arguments, "task": task,
	})
	helpers, helpersErr := prelude(g.cpu.Name, g.cpu.VectorBytes, e.Lanes)
	if err := errors.Join(e.Err, err, helpersErr); err != nil {
		return plan.Kernel{}, err
	}
	symbol, source, err := emit.Source(cast.Join(helpers, function), dialect, s.form())
	return plan.Kernel{
		Symbol: symbol, Source: source,
		Tasks: s.tasks(), Scratch: int64(e.Scratch), Key: kernel.Digest(description), Schedule: s.String(),
	}, err
}

func (g *generation) emitBody(k *kernel.Kernel, avoidBranches bool) (e *emit.Emitter, arguments, task cast.Stmt) {
	e = emit.New(g.unit, g.lanes(k), widest(k))
	e.AvoidBranches = avoidBranches
	arguments = e.Sealed(func() {
		declareArguments(e, k)
		task = e.Sealed(func() { g.schedules[k].emit(e) })
	})
	return e, arguments, task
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
