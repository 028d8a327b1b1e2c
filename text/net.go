package text

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/serve"
)

// The names that transformers gives a model's inputs and outputs. Its ONNX exports have them too.
const (
	idsInput     = "input_ids"
	maskInput    = "attention_mask"
	typesInput   = "token_type_ids"
	hiddenOutput = "last_hidden_state"
	logitsOutput = "logits"
)

// load reads the model's net: its bundle, its net.yaml, its checkpoint, or else its ONNX export.
func (f *folder) load(ctx context.Context) (*latte.Net, error) {
	names := append(slices.Clone(netfile.WeightFiles), onnxFile)
	if f.hub == nil { // A bundle is native code, and a net.yaml names other files: neither is taken from the hub.
		names = append([]string{serve.ManifestFile, netFile}, names...)
	}
	name, err := f.weights(ctx, names...)
	if err != nil {
		return nil, err
	}
	path, options := f.dir, f.net
	if name == netFile || name == onnxFile {
		path = filepath.Join(f.dir, name)
	}
	if name == netFile {
		options = append([]latte.Option{latte.WithWeightsFS(f.within, filepath.Join(f.dir, weightsFile))}, options...)
	}
	return latte.LoadFS(f.within, path, options...)
}

// limits says which calls a net is compiled for.
type limits struct{ batch, context int }

// ranges has a net's inputs take every size within some limits. A bundle has its ranges already.
func (f *folder) ranges(net *latte.Net, l limits) (options []latte.Option) {
	if f.bundled {
		return nil
	}
	for _, name := range inputNames(net) {
		options = append(options, latte.WithRanges(name, latte.Range{Least: 1, Most: l.batch}, latte.Range{Least: 1, Most: l.context}))
	}
	return options
}

func inputNames(net *latte.Net) (names []string) {
	for _, in := range net.Inputs() {
		names = append(names, in.Name)
	}
	return names
}

// readAll reads all the files that running the model takes, apart from its net and its weights.
func (f *folder) readAll(ctx context.Context) (_ limits, causal bool, _ error) {
	architecture, err := f.architecture(ctx)
	if err != nil {
		return limits{}, false, err
	}
	if architecture.Causal {
		g, err := readGenerator(ctx, f)
		if err != nil {
			return limits{}, true, err
		}
		return g.limits, true, nil
	}
	e, err := readEncoder(ctx, f)
	if err != nil {
		return limits{}, false, err
	}
	if architecture.Classes == 0 {
		_, err = readEmbedder(ctx, f, e)
	}
	return e.limits, false, err
}
