package text

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend/netfile"
)

// Convert writes a model to dir as a net.yaml and a weights.safetensors, with its tokenizer and its settings beside
// them. Files of those names are replaced. The folder is a model too, so a layer can be changed and the model used as before.
func Convert(ctx context.Context, model, dir string, options ...Option) error {
	f, err := openFolder(ctx, model, netfile.ConfigFile, options)
	if err != nil {
		return err
	}
	if _, err = f.architecture(ctx); err == nil && !errors.Is(f.need(ctx, tokenizerFile), fs.ErrNotExist) {
		_, _, err = f.readAll(ctx)
	}
	if err != nil {
		return err
	}
	if _, err := f.weights(ctx, netfile.WeightFiles...); err != nil {
		return err
	}
	if err := engine.ConvertCheckpoint(f.within, f.dir, filepath.Join(dir, netFile), filepath.Join(dir, weightsFile)); err != nil {
		return err
	}
	for name, content := range f.read {
		path := filepath.Join(dir, name)
		if same, _ := os.ReadFile(path); string(same) == string(content) {
			continue // dir may be the model's own folder.
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), storage.WriteFile(path, content, 0o666)); err != nil {
			return err
		}
	}
	return nil
}
