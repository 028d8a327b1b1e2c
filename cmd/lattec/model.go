package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latte/latte"
	"github.com/latte/latte/examples/digits"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/text"
)

// modelFlags are the flags of every command that takes a model.
type modelFlags struct {
	cli                *cli
	cmd                *cobra.Command
	weights            []string
	dataDir            string
	partial            bool
	backend, precision *choice
	threads, batch     count
	seed               uint64
	device             uint16
	shapes, outputs    []string
	floatLayers        []string
}

// addModel makes cmd take a model, with the shared flags.
func (c *cli) addModel(cmd *cobra.Command) *modelFlags {
	m, flags := &modelFlags{cli: c, cmd: cmd}, cmd.Flags()
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one model, but got %d arguments", cmd.Name(), len(args))
		}
		return nil
	}
	flags.StringArrayVar(&m.weights, "weights", nil, "take the parameters from `FILE`, or from an index of shards; may be repeated")
	flags.BoolVar(&m.partial, "partial", false, "let parameters that --weights lacks keep their initial values")
	m.backend = addChoice(cmd, "backend", "c", "where to compute", "c", "cuda", "opencl", "auto")
	m.precision = addChoice(cmd, "precision", "", "the arithmetic (default: the back end's own)", "fp64", "fp32", "tf32", "bf16", "int8", "int4")
	flags.StringArrayVar(&m.floatLayers, "keep-float", nil, "keep `LAYER` in float under int8, int4 or a CPU's bf16, where * stands for any text; may be repeated")
	flags.Uint16Var(&m.device, "device", 0, "use GPU number `N` of those that lattec devices lists")
	flags.Var(&m.threads, "threads", "CPU threads (default: LATTE_NUM_THREADS, or all cores)")
	flags.Var(&m.batch, "batch", "items in a step (default: the model's own)")
	flags.Uint64Var(&m.seed, "seed", 0, "seed `N` of the initial weights, the order of the data, and dropout")
	flags.StringVar(&m.dataDir, "data-dir", "", "start the data section's paths from `DIR` (default: the model's folder)")
	flags.StringArrayVar(&m.shapes, "shape", nil, "settle an input's open sizes, as `NAME=1x3x224x224`, or give them ranges, as NAME=1..8x1..300")
	flags.StringArrayVar(&m.outputs, "cut", nil, "make the layer or value `NAME` an output, in place of the model's own; may be repeated")
	_ = cmd.MarkFlagDirname("data-dir")
	return m
}

// options returns what the flags ask for, apart from the shapes.
func (m *modelFlags) options() []latte.Option {
	return slices.Concat(m.placement(), m.weightOptions(), []latte.Option{
		latte.WithBatch(int(m.batch)), latte.WithSeed(m.seed), latte.WithDataDir(m.dataDir), text.Tokenizers(m.cmd.Context(), m.cli.hubOptions()...),
		latte.WithOutputs(m.outputs...), latte.WithWarnings(func(message string) { m.cli.notef("warning: %s", message) }),
	})
}

// placement says where a model runs, and in what arithmetic.
func (m *modelFlags) placement() []latte.Option {
	return []latte.Option{
		latte.WithBackend(m.backend.value), latte.WithPrecision(m.precision.value), latte.WithThreads(int(m.threads)), latte.WithDevice(int(m.device)),
		latte.WithFloatLayers(m.floatLayers...),
	}
}

func (m *modelFlags) weightOptions() []latte.Option {
	switch {
	case m.partial:
		return []latte.Option{latte.WithPartialWeights(""), latte.WithMoreWeights(m.weights...)}
	case len(m.weights) > 0:
		return []latte.Option{latte.WithWeights(""), latte.WithMoreWeights(m.weights...)}
	}
	return nil
}

// shapedOptions is options with the shapes.
func (m *modelFlags) shapedOptions() ([]latte.Option, error) {
	options, earlier := m.options(), map[string]string{}
	for _, flag := range m.shapes {
		at := strings.LastIndex(flag, "=")
		shape, ok := parseRanges(flag[at+1:])
		if at < 1 || !ok {
			return nil, usagef("--shape %q: write it as NAME=1x3x224x224, or with ranges as NAME=1..8x1..300", flag)
		}
		if dropped, again := earlier[flag[:at]]; again && dropped != flag {
			m.cli.notef("warning: --shape %s replaces --shape %s: an input takes one shape", flag, dropped)
		}
		earlier[flag[:at]] = flag
		options = append(options, latte.WithRanges(flag[:at], shape...))
		if slices.ContainsFunc(shape, func(r latte.Range) bool { return r.Least < r.Most }) {
			options = append(options, latte.WithStrictShapes())
		}
	}
	return options, nil
}

// load reads a model, which stays open until the command ends.
func (m *modelFlags) load(path string) (*latte.Net, error) {
	options, err := m.shapedOptions()
	if err != nil {
		return nil, err
	}
	if path, err = text.Fetch(m.cmd.Context(), path, m.cli.hubOptions()...); err != nil {
		return nil, err
	}
	if netfile.IsConverted(nil, path) { // It has its weights, as its checkpoint had.
		options = slices.Insert(options, 0, latte.WithWeights(filepath.Join(path, netfile.ConvertedWeights)))
	}
	if path, err = m.cli.locate(path); err != nil {
		return nil, err
	}
	net, err := latte.Load(path, options...)
	if err == nil {
		m.cli.atExit(func() { _ = net.Close() })
	}
	return net, err
}

// parseRanges reads a shape in which a size may be a range, such as 0..500.
func parseRanges(text string) (shape []latte.Range, ok bool) {
	for word := range strings.SplitSeq(strings.ToLower(text), "x") {
		first, last, isRange := strings.Cut(word, "..")
		if !isRange {
			last = first
		}
		least, leastErr := strconv.ParseInt(first, 10, 32)
		most, mostErr := strconv.ParseInt(last, 10, 32)
		if leastErr != nil || mostErr != nil || least < 0 || most < least {
			return nil, false
		}
		shape = append(shape, latte.Range{Least: int(least), Most: int(most)})
	}
	return shape, true
}

func parseShape(text string) (shape []int, ok bool) {
	for word := range strings.SplitSeq(strings.ToLower(text), "x") {
		var size count
		if size.Set(word) != nil {
			return nil, false
		}
		shape = append(shape, int(size))
	}
	return shape, true
}

// locate returns the file that a MODEL argument stands for: itself, the
// net.yaml of a folder, or a temporary copy of the built-in example.
func (c *cli) locate(path string) (string, error) {
	if inFolder := filepath.Join(path, "net.yaml"); exists(inFolder) {
		return inFolder, nil
	}
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, nil
	}
	if path != "digits" {
		return "", fmt.Errorf("%s: no such file or folder", path)
	}
	dir, err := os.MkdirTemp("", "lattec-digits-")
	if err != nil {
		return "", err
	}
	c.atExit(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "net.yaml"), os.CopyFS(dir, digits.FS)
}
