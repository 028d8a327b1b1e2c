package export

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"runtime"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/serve"
)

// This file writes bundles: C sources, libraries, weights and a manifest. Package serve reads them.

// contents is what goes into a bundle.
type contents struct {
	// Manifest lacks only Targets and Files. C programs get its first variant.
	Manifest serve.Manifest
	// Prefix starts every C symbol and file name. It is a C identifier.
	Prefix string
	// Builds lists the best first.
	Builds []code
	// Params holds the value of every Param buffer, and Metadata what is stored with them.
	Params   map[string]array.Array
	Metadata map[string]string

	// sourceFolder, if set, holds the sources of all kernels.
	sourceFolder string
}

// code is a net's programs for one CPU or one card.
type code struct {
	CPU       host.CPU
	Card      *host.GPU
	Precision string
	// Programs has one for each of the manifest's variants. Writing changes them.
	Programs []*serve.Program
}

// Name returns the name of the build's target.
func (b *code) Name() string {
	if b.Card != nil {
		return serve.CardName(*b.Card)
	}
	return b.CPU.Target()
}

type writer struct {
	*contents
	folder *folder
}

// writeFolder fills dir and gives it a manifest, whole or not at all. dir may be missing, empty or written so already.
func writeFolder(dir string, c contents, fill func(*writer) error) error {
	folder, err := stage(dir)
	if err != nil {
		return err
	}
	defer folder.discard()
	if err := fill(&writer{&c, folder}); err != nil {
		return err
	}
	c.Manifest.Files = folder.files
	manifest, err := c.Manifest.Encode()
	if err != nil {
		return err
	}
	return folder.commit(manifest)
}

func (w *writer) writeBundle(ctx context.Context) error {
	weights, err := w.writeWeights()
	if err != nil {
		return err
	}
	var cpus []*code
	for i := range w.Builds {
		if b := &w.Builds[i]; b.Card == nil {
			cpus = append(cpus, b)
		} else if err := w.writeCard(ctx, b); err != nil {
			return err
		}
	}
	if err := w.writeCPUs(ctx, cpus, weights); err != nil {
		return err
	}
	return w.writePlans()
}

// addAll adds the caller's files.
func (w *writer) addAll(files map[string][]byte) error {
	for name, content := range files {
		if _, taken := w.folder.files[name]; taken || name == serve.ManifestFile || !fs.ValidPath(name) {
			return fmt.Errorf("a bundle cannot hold a file named %q", name)
		}
		w.folder.add(name, content)
	}
	return w.folder.err
}

func (w *writer) writeCard(ctx context.Context, b *code) error {
	t := serve.Target{Name: b.Name(), Backend: "cuda", Precision: b.Precision}
	w.Manifest.Targets = append(w.Manifest.Targets, t)
	for _, program := range b.Programs {
		for _, k := range program.Plan.Kernels {
			if _, written := w.folder.files[t.KernelFile(k.Symbol)]; written {
				continue
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			binary, err := cuda.Compile(k.Source, *b.Card)
			if err != nil {
				return fmt.Errorf("compiling for %s: %w", t.Name, err)
			}
			w.folder.add(t.KernelFile(k.Symbol), binary.Image)
		}
	}
	return w.folder.err
}

// writeCPUs writes the C sources, and a library of them for each architecture.
func (w *writer) writeCPUs(ctx context.Context, builds []*code, weights *weightsFile) error {
	if len(builds) == 0 {
		return nil
	}
	kernels := map[*code][]cpu.Unit{}
	for _, b := range builds {
		kernels[b] = w.writeKernels(b)
	}
	driver := w.writeInterface(builds, weights)
	for _, arch := range architectures(builds) {
		platform, units := serve.Platform(arch), []cpu.Unit{driver}
		library := "lib/" + platform + "/lib" + w.Prefix + ".so"
		for _, b := range builds {
			if b.CPU.Arch() == arch || b.CPU.Arch() == "" {
				units = append(units, kernels[b]...)
				w.Manifest.Targets = append(w.Manifest.Targets, serve.Target{
					Name: b.Name(), Backend: "c", Precision: b.Precision, Platform: platform, Library: library, Pool: w.poolSymbol(),
				})
			}
		}
		compiler, err := cpu.FindCompilerFor(ctx, arch)
		if err != nil {
			return err
		}
		content, err := compiler.Link(ctx, units...)
		if err != nil {
			return err
		}
		w.folder.add(library, content)
	}
	return w.folder.err
}

// architectures returns those that the builds are for. Portable code alone is for the host's.
func architectures(builds []*code) (all []string) {
	for _, b := range builds {
		if arch := b.CPU.Arch(); arch != "" && !slices.Contains(all, arch) {
			all = append(all, arch)
		}
	}
	if all == nil {
		return []string{runtime.GOARCH}
	}
	return all
}

func (w *writer) writePlans() error {
	for _, b := range w.Builds {
		t := serve.Target{Name: b.Name()}
		for i, program := range b.Programs {
			for k := range program.Plan.Kernels {
				program.Plan.Kernels[k].Source = ""
			}
			text, err := json.Marshal(program)
			if err != nil {
				return err
			}
			w.folder.add(t.PlanFile(w.Manifest.Variants[i].Name()), text)
		}
	}
	return w.folder.err
}
