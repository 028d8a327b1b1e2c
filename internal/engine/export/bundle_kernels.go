package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// cTarget is how C code asks for a CPU's instruction set.
type cTarget struct {
	Name, Extension string
	// Guard is the preprocessor's condition for its architecture.
	Guard                      string
	Features                   []string
	GCCFeatures, ClangFeatures string
	VectorBits                 int
}

var guards = map[string]string{"amd64": "defined(__x86_64__)", "arm64": "defined(__aarch64__)", "": "1"}

func describeProgram(cpu host.CPU) cTarget {
	var options []string
	for _, flag := range cpu.Flags {
		options = append(options, strings.TrimPrefix(flag, "-m"))
	}
	features := slices.DeleteFunc(slices.Clone(options), func(option string) bool { return strings.Contains(option, "=") })
	return cTarget{cpu.Target(), cpu.Extension, guards[cpu.Arch()], features, strings.Join(options, ","), strings.Join(features, ","), 8 * cpu.VectorBytes}
}

// kernelFile is the data of kernel.c.tmpl.
type kernelFile struct {
	Role, Model string
	Target      cTarget
	Layers      []string
	Arguments   []plan.Buffer
	Source      string

	symbol string
	// folder keeps the kernels that only Go programs run out of a C program's glob.
	folder string
}

// writeKernels gives each distinct kernel of a build a file and a symbol, both named for its layers.
func (w *writer) writeKernels(b *code) (units []cpu.Unit) {
	var files []*kernelFile
	bySource := map[string]*kernelFile{}
	for variant, program := range b.Programs {
		p, onlyGo := program.Plan, !slices.Contains(w.inC(), variant)
		for i, launch := range p.Launches {
			source := p.Kernels[launch.Kernel].Source
			if bySource[source] == nil {
				bySource[source] = w.newKernelFile(b.CPU, p, i, len(files))
				if onlyGo {
					bySource[source].folder = "extra/"
				}
				files = append(files, bySource[source])
			}
			bySource[source].addLayers(launch.Layers)
		}
		for i := range p.Kernels {
			p.Kernels[i].Symbol = bySource[p.Kernels[i].Source].symbol
		}
	}
	for _, file := range files {
		source := w.folder.render(cmp.Or(w.sourceFolder, file.folder)+file.symbol+".c", "kernel.c", file)
		units = append(units, cpu.Unit{Name: "kernel " + file.symbol, Source: source, Flags: b.CPU.Flags})
	}
	return units
}

func (w *writer) newKernelFile(cpu host.CPU, p *plan.Plan, launch, number int) *kernelFile {
	l, file := p.Launches[launch], &kernelFile{Role: "A kernel", Model: w.Manifest.Name, Target: describeProgram(cpu)}
	k, layer := p.Kernels[l.Kernel], ""
	form, _, _ := strings.Cut(k.Symbol, "_")
	if launch < p.Setup {
		file.Role, form = "A kernel that prepares the weights", "pack"
	}
	if len(l.Layers) > 0 {
		layer = word(l.Layers[0])
	}
	for _, arg := range l.Args {
		file.Arguments = append(file.Arguments, p.Buffers[arg])
	}
	file.symbol = fmt.Sprintf("%s_%s_%03d_%s_%s", w.Prefix, cpu.Target(), number, cmp.Or(layer, "layer"), form)
	file.Source = strings.ReplaceAll(k.Source, k.Symbol, file.symbol)
	return file
}

// addLayers lists the first few that a kernel serves.
func (f *kernelFile) addLayers(layers []string) {
	const listed = 16
	for _, layer := range layers {
		if len(f.Layers) < listed && !slices.Contains(f.Layers, layer) {
			f.Layers = append(f.Layers, layer)
		}
	}
}
