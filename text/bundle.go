package text

import (
	"cmp"
	"context"
	"errors"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/serve"
)

// WriteBundle compiles a model to the folder dir, with its tokenizer and its settings. The bundle is a model like
// any other, which needs no C compiler and no network, and [WithFS] opens one that is embedded in a program.
// It keeps the batch, the context and the precision that it was built with. See [latte.Net.WriteBundle].
func WriteBundle(ctx context.Context, model, dir string, options ...Option) (_ *latte.Bundle, err error) {
	f, err := openFolder(ctx, model, netfile.ConfigFile, options)
	if err != nil {
		return nil, err
	}
	bounds, causal, err := f.readAll(ctx)
	if err != nil {
		return nil, err
	}
	net, err := f.load(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, net.Close()) }()
	sizes := f.ranges(net, bounds)
	if causal { // Every bundle has a whole run too, which a generator never calls.
		sizes = append(f.ranges(net, limits{1, 1}), bounds.streams())
	}
	return net.WriteBundle(ctx, dir, append(sizes, latte.WithBundledFiles(f.read))...)
}

// readBundle lowers the limits to those of the folder's bundle, if it is one.
func (f *folder) readBundle() error {
	if f.bundled = serve.IsBundle(f.files, "."); !f.bundled {
		return nil
	}
	text, err := serve.ReadManifest(f.files)
	if err != nil {
		return f.wrap(err)
	}
	manifest, err := serve.DecodeManifest(text)
	if err != nil {
		return f.wrap(err)
	}
	for _, in := range manifest.For(serve.Infer)[0].Inputs {
		if in.Name != idsInput || len(in.Shape) != 2 {
			continue
		}
		built := limits{in.Shape[0], in.Shape[1]}
		if manifest.Streaming != nil {
			built.context = manifest.Streaming.Positions
		}
		if f.context > built.context {
			return f.errorf("was built for a context of %d tokens, and not of %d", built.context, f.context)
		}
		f.limits = limits{min(cmp.Or(f.batch, built.batch), built.batch), cmp.Or(f.context, built.context)}
	}
	return nil
}
