package export

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// element is how C and NumPy spell a type, and how many digits print it exactly.
type element struct {
	Type, NumPy string
	Digits      int
}

var elements = map[ir.DType]element{
	ir.F32: {"float", "<f4", 9}, ir.F64: {"double", "<f8", 17}, ir.I32: {"int32_t", "<i4", 17},
	ir.I64: {"int64_t", "<i8", 17}, ir.U8: {"uint8_t", "|u1", 3}, ir.Bool: {"uint8_t", "|b1", 1},
}

// The types below are the data of the templates model.h, model.c and main.c.
type (
	cModel struct {
		Name, Prefix, Pool     string
		Batch                  int
		Weights                *weightsFile
		Inputs, Outputs, Ports []cPort
		SeedType               string
		Seed                   int64
		Builds                 []cBuild
		Stream                 *cStream
		Scaling                map[string]serve.Scaling
		// Sized says that the shapes of the ports vary, within Ranges.
		Sized        bool
		Ranges       string
		Sizes        []cSize
		Requirements []cRequirement
	}
	cPort struct {
		serve.Spec
		element
		Identifier, Declaration string
		Count                   int
		Lengths                 []string
		Range                   string
	}
	cBuild struct {
		Target        cTarget
		Plans         []*cPlan
		Packed, State int64
	}
	cPlan struct {
		Name                   string
		Symbols                []string
		Places                 []cPlace
		Launches               []cLaunch
		Checks                 []cCheck
		Setup                  int
		SizeBuffers            []int
		Arena, Locals, Scratch int64
	}
	cPlace struct {
		plan.Buffer
		Space string
		At    int64
	}
	cLaunch struct {
		executor.Pacing
		Symbol string
		Args   []int
	}
	cCheck struct {
		serve.Check
		element
		Count string
		After bool
	}
)

func (w *writer) poolSymbol() string { return w.Prefix + "_run_job" }

// writeInterface writes the header, the code behind it and the example. It returns that code with its headers in place.
func (w *writer) writeInterface(builds []*code, weights *weightsFile) cpu.Unit {
	variant := w.Manifest.Variants[0]
	m := &cModel{
		Name: w.Manifest.Name, Prefix: w.Prefix, Pool: w.poolSymbol(), Batch: variant.Batch, Weights: weights, Scaling: w.Manifest.Scaling,
		Inputs: ports("in_", "const ", variant.Inputs), Outputs: ports("out_", "", variant.Outputs),
		SeedType: elements[ir.I64].Type, Seed: int64(serve.StepSeed(w.Manifest.Seed, 0)),
	}
	m.addSizes(&variant, builds, w.inC())
	m.addStream(&w.Manifest)
	m.Ports = slices.Concat(m.Inputs, m.Outputs)
	for _, b := range builds {
		build, memory := cBuild{Target: describeProgram(b.CPU)}, shared{map[any]int64{}, map[plan.Space]int64{}}
		for _, i := range w.inC() {
			ports := m.Ports
			if i > 0 {
				ports = m.Stream.Ports
			}
			name := build.Target.Name + "_" + string(w.Manifest.Variants[i].Purpose)
			build.Plans = append(build.Plans, m.translate(name, b.Programs[i], memory.arrange(b.Programs[i].Plan), ports))
		}
		build.Packed, build.State = memory.bytes[plan.Derived], memory.bytes[plan.State]
		m.Builds = append(m.Builds, build)
	}
	pool, header := w.Prefix+"_pool.h", w.Prefix+".h"
	w.folder.add(pool, []byte(cpu.PoolSource()))
	w.folder.render("example/main.c", "main.c", m)
	included := strings.NewReplacer("\n#include \""+pool+"\"\n", "\n"+cpu.PoolSource(), "\n#include \""+header+"\"\n", "\n"+w.folder.render(header, "model.h", m))
	return cpu.Unit{Name: w.Prefix + ".c", Source: included.Replace(w.folder.render(w.Prefix+".c", "model.c", m))}
}

// ports names the inputs or outputs in C. The names differ in capitals too, since macros are made of them.
func ports(prefix, qualifier string, specs []serve.Spec) (list []cPort) {
	taken := map[string]bool{}
	for i, spec := range specs {
		name := prefix + cmp.Or(word(spec.Name), strconv.Itoa(i))
		for taken[strings.ToUpper(name)] {
			name += "_" + strconv.Itoa(i)
		}
		taken[strings.ToUpper(name)] = true
		e := elements[spec.DType]
		list = append(list, cPort{Spec: spec, element: e, Identifier: name, Declaration: qualifier + e.Type + " *" + name, Count: array.Array{Shape: spec.Shape}.Len()})
	}
	return list
}

func (m *cModel) translate(name string, program *serve.Program, buffers []plan.Buffer, ports []cPort) *cPlan {
	p := program.Plan
	c := &cPlan{Name: name, Setup: p.Setup, Arena: p.ArenaBytes, Locals: p.LocalBytes, Scratch: p.ScratchBytes()}
	c.SizeBuffers = m.sizeBuffers(p)
	for _, k := range p.Kernels {
		c.Symbols = append(c.Symbols, k.Symbol)
	}
	for _, b := range buffers {
		space, at := m.place(c, b, ports)
		c.Places = append(c.Places, cPlace{b, space, at})
	}
	for i, pace := range executor.Pace(p) {
		c.Launches = append(c.Launches, cLaunch{pace, c.Symbols[p.Launches[i].Kernel], p.Launches[i].Args})
	}
	for _, check := range program.Checks {
		b := p.Buffers[check.Buffer]
		count := strconv.FormatInt(b.Bytes/int64(b.DType.Size()), 10)
		if check.Of != nil {
			count = strings.Join(m.lengths(check.Of), " * ")
		}
		c.Checks = append(c.Checks, cCheck{check, elements[b.DType], count, b.Space == plan.Output})
	}
	return c
}

// place says where C finds a buffer. One that holds a size, or is only there to be checked, is added to the arena.
func (m *cModel) place(c *cPlan, b plan.Buffer, ports []cPort) (space string, at int64) {
	named := func(port cPort) bool {
		return port.Name == b.Name && strings.HasPrefix(port.Identifier, "in_") == (b.Space == plan.Input)
	}
	switch b.Space {
	case plan.Input, plan.Output:
		if b.Name == ir.SeedInput {
			m.SeedType = elements[b.DType].Type
			return "AT_SEED", 0
		}
		if i := slices.IndexFunc(ports, named); i >= 0 {
			return "AT_PORT", int64(i)
		}
	case plan.Param:
		return "AT_WEIGHTS", m.Weights.offsets[b.Name]
	default:
		return map[plan.Space]string{plan.Derived: "AT_PACKED", plan.Arena: "AT_ARENA", plan.Local: "AT_LOCALS", plan.State: "AT_STATE"}[b.Space], b.Offset
	}
	at, c.Arena = c.Arena, c.Arena+aligned(b.Bytes)
	return "AT_ARENA", at
}
