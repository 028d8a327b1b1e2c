package gpu

import (
	"errors"
	"maps"
	"strings"
	"sync"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Dialect is what sets a GPU language apart.
type Dialect struct {
	// Template has the kernel's function, which defines task, thread and scratch, and has synchronise().
	Template string
	Prelude  string
	Int64    string
	// Words and Constructors are as in cast.Dialect. GLOBAL and LOCAL are the address spaces.
	Words        map[string]string
	Constructors map[cast.Type]string
	// FloatSuffix ends the names of the mathematical functions of float32.
	FloatSuffix string
	// Shuffle, if not nil, returns x of the thread in the warp whose number differs by the bits of distance.
	Shuffle func(x cast.Expr, distance int) cast.Expr
	// Qualifiers spells KERNEL.
	Qualifiers func(Geometry) string
	// Buffer returns the parameters that pass a buffer, and any statement that makes the named pointer of them.
	Buffer func(name string, pointer cast.Type) ([]cast.Parameter, cast.Stmt)
}

// Geometry is the shape of a launch.
type Geometry struct {
	// Tasks may be a limit.
	Tasks   ir.Index
	Threads int
	// Resident is how many groups should fit in a multiprocessor's registers, or 0.
	Resident int
	// Cluster is how many neighbouring groups can read one another's shared memory, or 0.
	Cluster int
}

// schedule is a way to run one kernel.
type schedule interface {
	String() string
	// form starts the kernel's symbol.
	form() string
	geometry() Geometry
	// emit emits one task of a group, which must await the launches before it.
	emit(w *writer, task ir.Index)
}

// generate returns the function that runs k by the schedule.
func (g *generation) generate(k *kernel.Kernel) (plan.Kernel, error) {
	s := k.Schedule.(schedule)
	if !g.device.F64 && usesF64(k) {
		return plan.Kernel{}, errors.New("they compute in float64, which " + g.device.Name + " does not have")
	}
	geometry, early := s.geometry(), g.startsEarly()
	groups := g.groupsFor(geometry)
	w := newWriter(g)
	w.Approximations = g.approximationsFor(k)
	var parameters []cast.Parameter
	body := w.Sealed(func() {
		// A load that the compiler knows to be of constant memory may move above the wait for earlier launches.
		parameters = w.attach(k, !early)
		w.thread = w.Counter("thread", geometry.Threads)
		w.eachTask(k, s, groups)
	})
	helpers, helpersErr := helpers()
	words, wordsErr := emit.Fill("cpu/words.c", cast.Holes{"dp4a": cast.Bool(g.device.Capability >= pascal)})
	helpers, helpersErr = cast.Join(helpers, words), errors.Join(helpersErr, wordsErr)
	for _, path := range w.templates {
		file, err := emit.Fill(path, nil)
		helpers, helpersErr = cast.Join(helpers, file), errors.Join(helpersErr, err)
	}
	file, err := emit.Fill(g.dialect.Template, cast.Holes{
		"helpers": helpers, "name": cast.Name(emit.Unnamed), "parameters": cast.ParameterList(parameters...),
		"description": emit.Description(k), "shared_bytes": emit.Number(w.Scratch), "body": body,
	})
	if err := errors.Join(w.Err, helpersErr, err); err != nil {
		return plan.Kernel{}, err
	}
	symbol, source, err := emit.Source(file, g.spelling(k, geometry), s.form())
	return plan.Kernel{Symbol: symbol, Source: source, Tasks: groups, Threads: geometry.Threads, Scratch: int64(w.Scratch), Early: early}, err
}

func usesF64(k *kernel.Kernel) (found bool) {
	k.Walk(func(x *ir.Expr) { found = found || x.DType() == ir.F64 })
	return found
}

// attach makes k's tensors known to the emitter, and returns the function's parameters.
func (w *writer) attach(k *kernel.Kernel, restrict bool) (parameters []cast.Parameter) {
	tensors, writes := k.Arguments()
	for n, name := range k.ArgumentNames() {
		t := tensors[n]
		w.Attach(t, name, n < writes)
		w.SetFormat(t, formats[w.unit.Encoding(t)])
		pointer := w.PointerTo(t)
		if restrict && n >= writes {
			pointer += "restrict"
		}
		own, declaration := w.dialect.Buffer(name, pointer)
		parameters = append(parameters, own...)
		w.Statement(declaration)
	}
	if k.Loop != nil {
		w.BindTo(k.Loop.Step, cast.Cast("long", cast.Name("step")))
	}
	return append(parameters, cast.Parameter{Name: "step", Type: "int64_t"})
}

// maxNarrowIndex leaves room in 32 bits for the padding of tiles.
const maxNarrowIndex = 1 << 29

// spelling returns how k is printed. The type long is that of indices, and has 32 bits where they are enough.
func (g *generation) spelling(k *kernel.Kernel, geometry Geometry) cast.Dialect {
	d := g.dialect
	words := map[string]string{
		"long": "int", "long_long_t": d.Int64, "GCC": "", "KERNEL": d.Qualifiers(geometry),
		"INT64_MAX": "0x7fffffffffffffffL", "INT64_MIN": "(-0x7fffffffffffffffL - 1)",
	}
	if g.unit.LargestIndex(k) > maxNarrowIndex {
		words["long"] = d.Int64
	}
	maps.Copy(words, d.Words)
	functions := map[string]string{}
	for _, name := range mathFunctions {
		functions[emit.MathFunction(name, ir.F32)], functions[emit.MathFunction(name, ir.F64)] = name+d.FloatSuffix, name
	}
	return cast.Dialect{Prelude: d.Prelude, Words: words, Functions: functions, Constructors: d.Constructors, Headerless: true}
}

var mathFunctions = strings.Fields("fabs floor ceil rint sqrt exp expm1 log log1p tanh erf sin cos tan asin acos atan sinh cosh asinh acosh atanh fmod pow")

// helpers returns the functions that a kernel may call on any device. The scalar ones are the CPU's.
var helpers = sync.OnceValues(func() (*cast.File, error) {
	scalar, scalarErr := emit.Fill("cpu/scalar.c", nil)
	random, randomErr := emit.Fill("cpu/random.c", cast.Holes{
		"unsigned": cast.Type("uint32_t"), "signed": cast.Type("int32_t"), "mix": cast.Name("mix_bits"), "random_bits": cast.Name("random_bits"),
	})
	cores, coresErr := emit.Fill("gpu/cores.c", nil)
	return cast.Join(scalar, random, cores), errors.Join(scalarErr, randomErr, coresErr)
})
