package text

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/frontend/netfile"
)

// The files of a model beside its config.json and its weights.
const (
	tokenizerFile       = "tokenizer.json"
	tokenizerConfigFile = "tokenizer_config.json"
	chatTemplateFile    = "chat_template.jinja"
	generationFile      = "generation_config.json"
	modulesFile         = "modules.json"
	sentenceFile        = "sentence_bert_config.json"
	promptsFile         = "config_sentence_transformers.json"
	onnxFile            = "onnx/model.onnx"

	// These are what Convert writes.
	netFile     = netfile.ConvertedNet
	weightsFile = netfile.ConvertedWeights
)

// maxSettingsBytes is the limit on each of those files but tokenizer.json.
const maxSettingsBytes = 64 << 20

// folder gives the files of a model, and fetches those of the hub when they are first asked for.
type folder struct {
	*settings
	name    string // as the user gave it
	dir     string // within the files of WithFS, if there are any
	files   fs.FS
	hub     *repository
	bundled bool
	// read holds the files that were read, which a copy of the model needs too.
	read map[string][]byte
}

// openFolder finds a model, which must have the file first.
func openFolder(ctx context.Context, model, first string, options []Option) (f *folder, err error) {
	f = &folder{settings: settingsOf(options), name: model, dir: model, read: map[string][]byte{}}
	if f.within != nil {
		if f.files, err = fs.Sub(f.within, model); err != nil {
			return nil, f.wrap(err)
		}
		return f, f.readBundle()
	}
	if name, onHub := strings.CutPrefix(model, hubPrefix); onHub {
		if f.hub, err = newRepository(name, f.progress); err == nil {
			err = f.hub.resolve(ctx, first, f.warn)
		}
		if err != nil {
			return nil, f.wrap(err)
		}
		f.dir, f.files = f.hub.snapshot(), os.DirFS(f.hub.snapshot())
		return f, nil
	}
	if info, err := os.Stat(model); errors.Is(err, fs.ErrNotExist) && repositoryName.MatchString(model) {
		return nil, f.errorf("no such folder; if it is on the hub, it is written %s%s", hubPrefix, model)
	} else if err != nil || !info.IsDir() || !exists(filepath.Join(model, first)) {
		return nil, f.errorf("is not the folder of a pretrained text model, with a %s", first)
	}
	f.files = os.DirFS(model)
	return f, f.readBundle()
}

func (f *folder) errorf(format string, args ...any) error { return f.wrap(fmt.Errorf(format, args...)) }

func (f *folder) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", f.name, err)
}

// need returns an error unless the folder has a file. One that wraps fs.ErrNotExist says that the model lacks it.
func (f *folder) need(ctx context.Context, file string) (err error) {
	if f.hub != nil {
		err = f.hub.fetch(ctx, file)
	} else if _, err = fs.Stat(f.files, file); errors.Is(err, fs.ErrNotExist) {
		err = fs.ErrNotExist
	}
	if errors.Is(err, fs.ErrNotExist) {
		return f.errorf("%s: %w", file, err)
	}
	return f.wrap(err)
}

// text returns a file of at most limit bytes, as UTF-8.
func (f *folder) text(ctx context.Context, name string, limit int) ([]byte, error) {
	if err := f.need(ctx, name); err != nil {
		return nil, err
	}
	file, err := f.files.Open(name)
	if err != nil {
		return nil, f.wrap(err)
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(content) > limit {
		err = fmt.Errorf("it is larger than the limit of %d bytes", limit)
	} else if err == nil {
		content, err = format.DecodeText(content)
	}
	if err != nil {
		return nil, f.errorf("%s: %w", name, err)
	}
	f.read[name] = content
	return content, nil
}

// optional decodes a JSON file, if the model has it.
func (f *folder) optional(ctx context.Context, name string, into any) error {
	err := f.decode(ctx, name, into)
	if errors.Is(err, errNotCached) {
		f.warn(fmt.Sprintf("%v; going on without it", err))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f *folder) decode(ctx context.Context, name string, into any) error {
	content, err := f.text(ctx, name, maxSettingsBytes)
	if err != nil {
		return err
	}
	if err := format.DecodeJSON(content, into); err != nil {
		return f.errorf("%s: %w", name, err)
	}
	return nil
}

// parse reads a file with a parser of its own.
func parse[T any](ctx context.Context, f *folder, name string, limit int, parser func([]byte) (T, error)) (result T, err error) {
	content, err := f.text(ctx, name, limit)
	if err != nil {
		return result, err
	}
	if result, err = parser(content); err != nil {
		return result, f.errorf("%s: %w", name, err)
	}
	return result, nil
}

func (f *folder) tokenizer(ctx context.Context) (*Tokenizer, error) {
	return parse(ctx, f, tokenizerFile, maxTokenizerBytes, parseTokenizer)
}

func (f *folder) architecture(ctx context.Context) (*netfile.Checkpoint, error) {
	return parse(ctx, f, netfile.ConfigFile, netfile.MaxConfig, netfile.DescribeCheckpoint)
}

// weights fetches the first of some files that the model has, with the shards that it lists, and returns its name.
func (f *folder) weights(ctx context.Context, names ...string) (string, error) {
	for _, name := range names {
		err := f.need(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil || f.hub == nil || filepath.Ext(name) != ".json" {
			return name, err
		}
		var index struct {
			Shards map[string]string `json:"weight_map"`
		}
		err = f.decode(ctx, name, &index)
		delete(f.read, name)
		for _, shard := range slices.Compact(slices.Sorted(maps.Values(index.Shards))) {
			if err == nil {
				err = f.need(ctx, shard)
			}
		}
		return name, err
	}
	if f.hub != nil && f.hub.offline {
		return "", f.errorf("its weights: %w", errNotCached)
	}
	return "", f.errorf("has no weights, which would be in one of %s", strings.Join(names, ", "))
}

// Fetch returns the folder of a model, which [latte.Load] reads as a plain net. For a name that starts with "hf:"
// it first downloads the config.json and the weights. Any other name is returned as it is.
func Fetch(ctx context.Context, model string, options ...Option) (dir string, err error) {
	if !strings.HasPrefix(model, hubPrefix) {
		return model, nil
	}
	f, err := openFolder(ctx, model, netfile.ConfigFile, options)
	if err != nil {
		return "", err
	}
	if _, err := f.architecture(ctx); err != nil {
		return "", err
	}
	_, err = f.weights(ctx, netfile.WeightFiles...)
	return f.dir, err
}

// OpenTokenizer reads the tokenizer.json of a model, or a file of that kind whose name ends in .json. It downloads nothing else.
func OpenTokenizer(ctx context.Context, model string, options ...Option) (*Tokenizer, error) {
	file := tokenizerFile
	if strings.EqualFold(filepath.Ext(model), ".json") && !strings.HasPrefix(model, hubPrefix) {
		if _, err := os.Stat(model); err != nil && settingsOf(options).within == nil {
			return nil, err
		}
		model, file = filepath.Dir(model), filepath.Base(model)
	}
	f, err := openFolder(ctx, model, file, options)
	if err != nil {
		return nil, err
	}
	return parse(ctx, f, file, maxTokenizerBytes, parseTokenizer)
}
