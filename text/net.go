package text

import (
	"context"
	"errors"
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

// compile returns the model's net, for up to so many texts of up to so many tokens.
func (f *folder) compile(ctx context.Context, texts, tokens int) (_ *latte.Model, inputs []string, err error) {
	net, err := f.load(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, net.Close()) }()
	for _, in := range net.Inputs() {
		inputs = append(inputs, in.Name)
	}
	model, err := net.Compile(ctx)
	return model, inputs, err
}
