package export

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/serve"
	"github.com/latte/latte/templates"
)

// This file writes a package for PyTorch. Its Python, from templates/module, is the same for
// every net: it reads what is particular from net.json, which the types below spell out.

type (
	torchNet struct {
		Name     string        `json:"name"`
		Inputs   []torchTensor `json:"inputs"`
		Outputs  []torchTensor `json:"outputs"`
		Params   []torchTensor `json:"params"`
		Modes    []torchMode   `json:"modes"`
		Targets  []torchTarget `json:"targets"`
		SeedBits int           `json:"seed_bits"`
	}
	torchTensor struct {
		Name    string   `json:"name"`
		DType   ir.DType `json:"dtype"`
		Shape   []int    `json:"shape"`
		Batched bool     `json:"batched"`
		Trained bool     `json:"trained"`
	}
	torchMode struct {
		AnyBatch bool  `json:"any_batch"`
		Batches  []int `json:"batches"`
	}
	torchTarget struct {
		Name    string `json:"name"`
		Device  string `json:"device"`
		Arch    string `json:"arch,omitempty"`
		Library string `json:"library,omitempty"`
		// Plans holds, for each mode and each of its batches, a plan without gradients and one with them.
		Plans []*torchPlan `json:"plans"`
	}
)

var notInPythonName = regexp.MustCompile(`[^\pL\pN_]|^\pN`)

// WriteTorch compiles the job's net for the targets, and makes dir a Python package with a torch.nn.Module.
// One for a card can run on a CPU too, since that is where a module starts.
func WriteTorch(ctx context.Context, job *engine.Job, dir string, targets Targets) (*Written, error) {
	if err := cmp.Or(targets.check(), checkDestination(dir)); err != nil {
		return nil, err
	}
	if full, err := filepath.Abs(dir); err == nil && notInPythonName.MatchString(filepath.Base(full)) {
		job.Warnf("Python cannot import a package named %q: rename it to %s, say", filepath.Base(full), identifier(filepath.Base(full)))
	}
	module, err := job.Module(ctx)
	if err != nil {
		return nil, err
	}
	builds, err := targets.withCPU(job).builds(job)
	if err != nil {
		return nil, err
	}
	c := contents{Manifest: serve.Manifest{Name: nameOf(job.Net, dir)}, Prefix: "net", Params: module.Params, sourceFolder: "source/"}
	written := &Written{Step: module.Step, Best: builds[0].target}
	for _, b := range builds {
		if b.Programs, err = planModule(ctx, module, b.target); err != nil {
			return nil, err
		}
		c.add(b)
	}
	written.Targets = c.targets()
	written.Plan = c.Builds[0].Programs[0].Plan
	net := describeModule(module, c.Manifest.Name)
	if !net.Modes[len(net.Modes)-1].AnyBatch && slices.ContainsFunc(module.Inputs, frontend.Input.Batched) {
		job.Warnf("the items of a batch may depend on each other, so the module trains only on batches of %d: --batch chooses another size", module.Step.Graph.Items())
	}
	return written, writeFolder(dir, c, func(w *writer) error { return w.writePackage(ctx, net) })
}

func planModule(ctx context.Context, module *engine.Module, target *engine.Target) (programs []*serve.Program, _ error) {
	for _, mode := range module.Modes {
		for _, pair := range mode.Graphs {
			for _, g := range []*frontend.Graph{pair.Forward, pair.Differentiated} {
				program, err := module.Plan(g, target)
				if err = cmp.Or(err, ctx.Err()); err != nil {
					return nil, err
				}
				programs = append(programs, program)
			}
		}
	}
	return programs, nil
}

func describeModule(module *engine.Module, name string) *torchNet {
	net, g := &torchNet{Name: name, SeedBits: ir.SeedBits}, module.Step.Graph
	describe := func(name string, t *ir.Tensor) torchTensor {
		return torchTensor{Name: name, DType: t.DType(), Shape: append([]int{}, t.Shape()...)}
	}
	net.Inputs, net.Params = []torchTensor{}, []torchTensor{}
	for _, t := range g.Inputs {
		if i := slices.IndexFunc(module.Inputs, func(in frontend.Input) bool { return in.Name == t.Name() }); i >= 0 {
			input := describe(t.Name(), t)
			input.Batched = module.Inputs[i].Batched()
			net.Inputs = append(net.Inputs, input)
		}
	}
	for _, output := range g.Outputs {
		net.Outputs = append(net.Outputs, describe(output.Name, output.Tensor))
	}
	listed := map[string]bool{}
	for _, mode := range module.Modes {
		own := torchMode{AnyBatch: mode.AnyBatch}
		for _, pair := range mode.Graphs {
			own.Batches = append(own.Batches, pair.Forward.Items())
		}
		net.Modes = append(net.Modes, own)
		for _, p := range mode.Graphs[0].Forward.Params {
			if param := describe(p.Tensor.Name(), p.Tensor); !listed[param.Name] {
				param.Trained, listed[param.Name] = p.Trained, true
				net.Params = append(net.Params, param)
			}
		}
	}
	return net
}

func (w *writer) writePackage(ctx context.Context, net *torchNet) error {
	if _, err := w.writeWeights(); err != nil {
		return err
	}
	for i := range w.Builds {
		b := &w.Builds[i]
		target, err := w.writeTorchTarget(ctx, b)
		if err != nil {
			return err
		}
		for _, program := range b.Programs {
			target.Plans = append(target.Plans, newTorchPlan(program))
		}
		net.Targets = append(net.Targets, target)
	}
	w.Manifest.Targets = nil // Nothing but its Python can run the package.
	text, err := json.Marshal(net)
	if err != nil {
		return err
	}
	w.folder.add("net.json", text)
	python, err := fs.Glob(templates.FS, "module/*.py")
	for _, name := range python {
		content, failure := templates.FS.ReadFile(name)
		w.folder.add(path.Base(name), content)
		err = cmp.Or(err, failure)
	}
	return err
}

func (w *writer) writeTorchTarget(ctx context.Context, b *code) (torchTarget, error) {
	if b.Card != nil {
		return torchTarget{Name: b.Name(), Device: "cuda"}, w.writeCard(ctx, b)
	}
	arch := architectures([]*code{b})[0]
	compiler, err := cpu.FindCompilerFor(ctx, arch)
	if err != nil {
		return torchTarget{}, err
	}
	const pool = "pool.h"
	w.folder.add(w.sourceFolder+pool, []byte(cpu.PoolSource()))
	entry := w.folder.render(w.sourceFolder+b.Name()+".c", "torch.c", describeProgram(b.CPU))
	entry = strings.Replace(entry, "\n#include \""+pool+"\"\n", "\n"+cpu.PoolSource(), 1)
	content, err := compiler.Link(ctx, append(w.writeKernels(b), cpu.Unit{Name: "the entry from Python", Source: entry})...)
	if err != nil {
		return torchTarget{}, err
	}
	// A process that has loaded a library is given the same again for its path, whatever the file now holds.
	library := fmt.Sprintf("lib/%s-%.16s.so", b.Name(), serve.DescribeFile(content).SHA256)
	w.folder.add(library, content)
	return torchTarget{Name: b.Name(), Device: "cpu", Arch: arch, Library: library}, nil
}
