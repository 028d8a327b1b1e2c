package text

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/latte/latte/internal/frontend/netfile"
)

// Embedder turns texts into vectors. Any number of goroutines may call it, and may close it, at any time.
type Embedder struct {
	encoder *encoder
	// These are what the files of sentence-transformers say.
	prompt               string
	lowercase, normalize bool
	poolings             []pooling
}

// OpenEmbedder reads a model, and compiles it once for texts of every length.
func OpenEmbedder(ctx context.Context, model string, options ...Option) (*Embedder, error) {
	f, err := openFolder(ctx, model, netfile.ConfigFile, options)
	if err != nil {
		return nil, err
	}
	encoder, err := readEncoder(ctx, f)
	if err != nil {
		return nil, err
	} else if encoder.architecture.Classes > 0 {
		return nil, f.errorf("is a model that scores texts, and not one that embeds them")
	}
	e, err := readEmbedder(ctx, f, encoder)
	if err == nil {
		err = encoder.compile(ctx, f)
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

func readEmbedder(ctx context.Context, f *folder, encoder *encoder) (e *Embedder, err error) {
	e = &Embedder{encoder: encoder, poolings: []pooling{poolMean}}
	var modules []struct{ Path, Type string }
	var sentence struct {
		Lowercase bool `json:"do_lower_case"`
	}
	var prompts struct {
		ByName  map[string]string `json:"prompts"`
		Default string            `json:"default_prompt_name"`
	}
	if err := f.optional(ctx, modulesFile, &modules); err != nil || modules == nil {
		return e, err
	}
	if err := cmp.Or(f.optional(ctx, sentenceFile, &sentence), f.optional(ctx, promptsFile, &prompts)); err != nil {
		return nil, err
	}
	e.lowercase, e.prompt = sentence.Lowercase, prompts.ByName[prompts.Default]
	for i, module := range modules {
		switch kind := module.Type[strings.LastIndex(module.Type, ".")+1:]; {
		case i == 0 && kind == "Transformer" && module.Path == "":
		case i == 1 && kind == "Pooling":
			err = e.readPooling(ctx, f, path.Join(module.Path, "config.json"))
		case i == 2 && kind == "Normalize":
			e.normalize = true
		default:
			err = f.errorf("%s: the module %.80q at %.80q is not supported", modulesFile, module.Type, module.Path)
		}
		if err != nil {
			return nil, err
		}
	}
	return e, nil
}

// A pooling makes one vector of the rows of a text's tokens.
type pooling func(rows []float32, width int) []float32

// poolingMode is a pooling, with its key in older files and its name in newer ones.
type poolingMode struct {
	key, name string
	pool      pooling
}

// poolingModes is in the order in which their vectors are joined.
var poolingModes = []poolingMode{
	{"pooling_mode_cls_token", "cls", func(rows []float32, width int) []float32 { return rows[:width] }},
	{"pooling_mode_max_tokens", "max", poolMax},
	{"pooling_mode_mean_tokens", "mean", poolMean},
	{"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens", weighted(func(_, n float64) float64 { return 1 / math.Sqrt(n) })},
	{"pooling_mode_weightedmean_tokens", "weightedmean", weighted(func(t, n float64) float64 { return 2 * (t + 1) / (n * (n + 1)) })},
	{"pooling_mode_lasttoken", "lasttoken", func(rows []float32, width int) []float32 { return rows[len(rows)-width:] }},
}

var poolMean = weighted(func(_, n float64) float64 { return 1 / n })

// weighted sums the rows, each times the weight of token t of n.
func weighted(weight func(t, n float64) float64) pooling {
	return func(rows []float32, width int) []float32 {
		sum := make([]float32, width)
		for t := range len(rows) / width {
			w := float32(weight(float64(t), float64(len(rows)/width)))
			for i, x := range rows[t*width:][:len(sum)] {
				sum[i] += w * x
			}
		}
		return sum
	}
}

func poolMax(rows []float32, width int) []float32 {
	highest := slices.Clone(rows[:width])
	for i, x := range rows {
		highest[i%width] = max(highest[i%width], x)
	}
	return highest
}

func (e *Embedder) readPooling(ctx context.Context, f *folder, file string) error {
	var config map[string]any
	if err := f.decode(ctx, file, &config); err != nil {
		return err
	}
	e.poolings = nil
	for _, mode := range poolingModes {
		if config[mode.key] == true || config["pooling_mode"] == mode.name {
			e.poolings = append(e.poolings, mode.pool)
		}
		delete(config, mode.key)
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if strings.HasPrefix(key, "pooling_mode_") && config[key] == true || key == "include_prompt" && config[key] == false && e.prompt != "" {
			return f.errorf("%s: %.80s is %v, which is not supported", file, key, config[key])
		}
	}
	if e.poolings == nil {
		return f.errorf("%s: it names no pooling that is supported", file)
	}
	return nil
}

// Embed returns a vector for each text, pooled and normalised as the model's files say, or else the mean of its tokens'.
// A text that is too long for the model is cut at its end.
func (e *Embedder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	encodings, vectors := make([]encoding, len(texts)), make([][]float32, len(texts))
	for i, text := range texts {
		var err error
		if encodings[i], err = e.encode(text); err != nil || ctx.Err() != nil {
			return nil, cmp.Or(ctx.Err(), fmt.Errorf("text %d: %w", i+1, err))
		}
	}
	err := e.encoder.run(ctx, encodings, hiddenOutput, func(text int, rows []float32, width int) {
		for _, pool := range e.poolings {
			vectors[text] = append(vectors[text], pool(rows, width)...)
		}
		if e.normalize {
			normalize(vectors[text])
		}
	})
	if err != nil {
		return nil, err
	}
	return vectors, nil
}

func (e *Embedder) encode(text string) (encoding, error) {
	if text = strings.TrimSpace(e.prompt + text); e.lowercase {
		text = lowercase(text)
	}
	return e.encoder.tokenizer.encode(e.encoder.context, text)
}

// Tokens returns the ids that the model reads of a text.
func (e *Embedder) Tokens(text string) ([]int, error) {
	encoded, err := e.encode(text)
	return encoded.ids, err
}

func normalize(vector []float32) {
	const least = 1e-12 // as in PyTorch, so that zeros stay zeros
	var squares float64
	for _, x := range vector {
		squares += float64(x) * float64(x)
	}
	scale := float32(1 / max(math.Sqrt(squares), least))
	for i := range vector {
		vector[i] *= scale
	}
}

// Close waits for the calls in progress, and frees the model. Later calls return [latte.ErrClosed].
func (e *Embedder) Close() error { return e.encoder.model.Close() }
