package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/internal/serve"
)

// inference is one run of the run command.
type inference struct {
	*cli
	inputs              []string
	outDir, labelsFile  string
	top, resize, stream count
	preparation         latte.Preparation
	// files gives the path that each input was read from.
	files map[string]string
}

func runCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run MODEL --input NAME=FILE ...",
		Short: "Compute a model's outputs",
		Example: "  lattec run net.yaml --weights w.safetensors --input x=x.npy -o out\n" +
			"  lattec run resnet.onnx --input cat.jpg --resize 256 --scale 0.00392 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225",
	}
	model, r, flags := c.addModel(cmd), &inference{cli: c, files: map[string]string{}}, cmd.Flags()
	flags.StringArrayVarP(&r.inputs, "input", "i", nil, "an input as `NAME=FILE`: npy, npz, pb, IDX, CSV or a picture; a bare FILE feeds the first")
	flags.StringVarP(&r.outDir, "output", "o", "", "write each output to `DIR`/NAME.npy, and not to the screen")
	flags.Float64SliceVar(&r.preparation.Scale, "scale", nil, "multiply float inputs by `X,...`: one number, or one for each channel")
	flags.Float64SliceVar(&r.preparation.Mean, "mean", nil, "then subtract `X,...`")
	flags.Float64SliceVar(&r.preparation.Std, "std", nil, "then divide by `X,...`")
	for _, name := range []string{"scale", "mean", "std"} {
		flags.Lookup(name).DefValue = "" // The help would show [].
	}
	flags.Var(&r.resize, "resize", "scale a picture's shorter side to this, and cut the input from its centre (default: stretch it)")
	flags.BoolVar(&r.preparation.BGR, "bgr", false, "put a picture's blue channel first")
	flags.Var(&r.top, "top", "print each item's best classes (default: 5 for a picture, 1 where classes have names)")
	flags.StringVar(&r.labelsFile, "labels", "", "name the classes by the lines of `FILE`")
	flags.Var(&r.stream, "stream", "feed a causal net this many positions at a time, keeping its state in between")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		net, err := model.load(args[0])
		if err != nil {
			return err
		}
		outputs, err := r.compute(cmd.Context(), net)
		if err != nil {
			return err
		}
		if r.outDir != "" {
			return r.write(outputs)
		}
		return r.print(net, outputs)
	}
	return cmd
}

func (r *inference) compute(ctx context.Context, net *latte.Net) (latte.Tensors, error) {
	inputs := latte.Tensors{}
	r.preparation.Resize = int(r.resize)
	for _, flag := range r.inputs {
		name, path := splitInput(flag, net.Inputs())
		if _, twice := inputs[name]; twice || path == "" {
			return nil, usagef("--input %q: give each input once, as NAME=FILE", flag)
		}
		var err error
		if inputs[name], err = net.ReadInput(name, path, r.preparation); err != nil {
			return nil, err
		}
		r.files[name] = path
		if r.top == 0 && hasExtension(path, ".png", ".jpg", ".jpeg", ".bmp", ".webp", ".gif") {
			r.top = 5
		}
	}
	options := []latte.Option{latte.WithExample(inputs)}
	if r.stream > 0 {
		options = append(options, latte.WithStreams(latte.Streams{Chunk: int(r.stream)}))
	}
	model, err := net.Compile(ctx, options...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = model.Close() }()
	if r.stream == 0 {
		return model.Run(ctx, inputs)
	}
	outputs := latte.Tensors{}
	return outputs, model.NewStream().Feed(ctx, inputs, outputs)
}

// splitInput goes by the inputs' names first, since both a name and a path may hold an equals sign.
func splitInput(flag string, inputs []latte.Input) (name, path string) {
	for _, input := range inputs {
		if path, named := strings.CutPrefix(flag, input.Name+"="); named {
			return input.Name, path
		}
	}
	name, path, named := strings.Cut(flag, "=")
	if _, err := os.Stat(flag); (!named || err == nil) && len(inputs) > 0 {
		return inputs[0].Name, flag
	}
	return name, path
}

var unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9_.-]`)

func (r *inference) write(outputs latte.Tensors) error {
	names, owners, files := slices.Sorted(maps.Keys(outputs)), map[string]string{}, map[string]string{}
	for _, name := range names {
		path := filepath.Join(r.outDir, unsafeInFileName.ReplaceAllString(name, "_")+".npy")
		if other, taken := owners[path]; taken {
			return fmt.Errorf("the outputs %q and %q would both be written to %s", other, name, path)
		}
		for _, input := range slices.Sorted(maps.Keys(r.files)) {
			if sameFile(path, r.files[input]) {
				return usagef("the output %q would replace %s, which holds the input %q: give -o another folder", name, path, input)
			}
		}
		owners[path], files[name] = name, path
	}
	if err := os.MkdirAll(r.outDir, 0o777); err != nil {
		return err
	}
	for _, name := range names {
		if err := format.WriteNPYFile(files[name], serve.Array(outputs[name])); err != nil {
			return err
		}
	}
	return r.report(object{"files": files}, func(p *page) {
		for _, name := range names {
			p.row(files[name], outputs[name].DType(), message.Shape(outputs[name].Shape()))
		}
	})
}
