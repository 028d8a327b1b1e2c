package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latte/latte"
	"github.com/latte/latte/text"
)

// conversion holds the flags of convert.
type conversion struct {
	*modelFlags
	solver, out string
	train, test []string
	force       bool
}

func convertCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert MODEL",
		Short: "Write a Caffe net or solver, or a text model, as a net.yaml, and its weights as safetensors",
		Example: "  lattec convert deploy.prototxt --weights trained.caffemodel -o model\n" +
			"  lattec convert solver.prototxt --shape data=1x1x28x28 --train data=images.npy --train label=labels.npy -o model\n" +
			"  lattec convert hf:openai-community/gpt2 -o gpt2",
	}
	v, flags := &conversion{modelFlags: c.addModel(cmd)}, cmd.Flags()
	for _, idle := range []string{"backend", "precision", "keep-float", "threads", "batch", "data-dir", "device"} {
		_ = flags.MarkHidden(idle) // Nothing is compiled or run.
	}
	flags.StringVar(&v.solver, "solver", "", "take the solver from `FILE`")
	flags.StringVarP(&v.out, "output", "o", ".", "write to `DIR`, or to a .yaml file with the weights beside it")
	flags.StringArrayVar(&v.train, "train", nil, "name an input's training data, as `NAME=FILE`")
	flags.StringArrayVar(&v.test, "test", nil, "name an input's test data, as `NAME=FILE`")
	flags.BoolVar(&v.force, "force", false, "replace files that exist")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if isTextModel(args[0]) {
			return v.runText(args[0])
		}
		return v.run(args[0])
	}
	return cmd
}

func (v *conversion) run(prototxt string) (err error) {
	if hasExtension(prototxt, ".onnx", ".yaml", ".yml", ".caffemodel") {
		return usagef("convert takes a Caffe prototxt, with its .caffemodel as --weights; other models need no converting")
	}
	files := latte.Conversion{Prototxt: prototxt, Solver: v.solver}
	files.Net, files.Weights = v.targets()
	if files.Train, err = dataFiles("train", v.train); err != nil {
		return err
	}
	if files.Test, err = dataFiles("test", v.test); err != nil {
		return err
	}
	options, err := v.shapedOptions()
	if err != nil {
		return err
	}
	written, result := []string{files.Net}, object{"model": files.Net}
	if len(v.weights) > 0 {
		written, result["weights"] = append(written, files.Weights), files.Weights
	}
	if err := v.mayWrite(written...); err != nil {
		return err
	}
	if err := latte.ConvertCaffe(files, options...); err != nil {
		return err
	}
	return v.cli.report(result, func(p *page) {
		p.linef("Wrote %s", strings.Join(written, " and "))
		if len(v.weights) > 0 {
			p.linef("To use the weights, give each command --weights %s", files.Weights)
		}
	})
}

func (v *conversion) runText(model string) error {
	if hasExtension(v.out, ".yaml", ".yml") || len(v.weights)+len(v.train)+len(v.test) > 0 || v.solver != "" {
		return usagef("a text model is converted to a folder, and takes no --weights, --solver, --train or --test")
	}
	net, weights := v.targets()
	written := []string{net, weights}
	if !sameFile(model, v.out) {
		written = append(written, filepath.Join(v.out, "config.json"), filepath.Join(v.out, "tokenizer.json"))
	}
	if err := v.mayWrite(written...); err != nil {
		return err
	}
	if err := text.Convert(v.cmd.Context(), model, v.out, v.cli.hubOptions()...); err != nil {
		return err
	}
	return v.cli.report(object{"model": net, "weights": weights}, func(p *page) { p.linef("Wrote %s and %s, with the tokenizer beside them", net, weights) })
}

func (v *conversion) mayWrite(paths ...string) error {
	for _, path := range paths {
		if _, err := os.Lstat(path); err == nil && !v.force {
			return fmt.Errorf("%s exists already, so nothing was written: name another place with -o, or pass --force", path)
		}
	}
	return nil
}

func (v *conversion) targets() (net, weights string) {
	if hasExtension(v.out, ".yaml", ".yml") {
		return v.out, strings.TrimSuffix(v.out, filepath.Ext(v.out)) + ".safetensors"
	}
	return filepath.Join(v.out, "net.yaml"), filepath.Join(v.out, "weights.safetensors")
}

// dataFiles makes the paths absolute, since those of a net.yaml start from its own folder.
func dataFiles(flag string, values []string) (files map[string]string, err error) {
	files = map[string]string{}
	for _, value := range values {
		name, path, _ := strings.Cut(value, "=")
		if name == "" || path == "" {
			return nil, usagef("--%s %q: write it as NAME=FILE", flag, value)
		}
		if files[name], err = filepath.Abs(path); err != nil {
			return nil, err
		}
	}
	return files, nil
}
