package text

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/frontend/netfile"
)

// defaultContext bounds the context of a model that allows more, since memory for its keys is set aside for all of it.
const defaultContext = 8192

// Generator is a language model. Any number of goroutines may call it, and may close it, at any time.
// Each text and each conversation has a stream of its own, which holds what later tokens need of earlier ones.
type Generator struct {
	name      string
	tokenizer *Tokenizer
	template  chatTemplate
	sampling  Sampling
	ends      []int // the tokens that end a text
	limits
	// slides says that a text which fills the context goes on from its later half, as the model was trained on windows of one long text.
	slides bool

	model *latte.Model
	input string
}

// OpenGenerator reads a language model, and compiles it once for prompts of every length and for one token at a time.
//
// The model may also be the net.yaml of any causal net whose training data is a text: see [Tokenizers].
// Its weights are then given as With(latte.WithWeights(path)).
func OpenGenerator(ctx context.Context, model string, options ...Option) (g *Generator, err error) {
	var net *latte.Net
	if extension := strings.ToLower(filepath.Ext(model)); (extension == ".yaml" || extension == ".yml") && !strings.HasPrefix(model, hubPrefix) {
		g, net, err = readOwnGenerator(ctx, model, options)
	} else {
		g, net, err = readPretrainedGenerator(ctx, model, options)
	}
	if err != nil {
		return nil, err
	}
	if err := errors.Join(g.compile(ctx, net), net.Close()); err != nil {
		return nil, err
	}
	return g, nil
}

func readPretrainedGenerator(ctx context.Context, model string, options []Option) (*Generator, *latte.Net, error) {
	f, err := openFolder(ctx, model, netfile.ConfigFile, options)
	if err != nil {
		return nil, nil, err
	}
	g, err := readGenerator(ctx, f)
	if err != nil {
		return nil, nil, err
	}
	net, err := f.load(ctx)
	return g, net, err
}

// generationConfig has the keys of generation_config.json, which older models have in config.json.
type generationConfig struct {
	Ends        idList  `json:"eos_token_id"`
	Sample      bool    `json:"do_sample"`
	Temperature float64 `json:"temperature"`
	TopK        int     `json:"top_k"`
	TopP        float64 `json:"top_p"`
}

// idList is one id or several.
type idList []int

func (l *idList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && data[0] != 'n' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]int)(l))
}

func readGenerator(ctx context.Context, f *folder) (g *Generator, err error) {
	architecture, err := f.architecture(ctx)
	if err != nil {
		return nil, err
	} else if !architecture.Causal {
		return nil, f.errorf("is a model that embeds or scores text, and not one that generates it")
	}
	g = &Generator{name: f.name, input: idsInput, limits: limits{1, cmp.Or(f.context, min(architecture.Context, defaultContext))}}
	if g.context < 2 || g.context > architecture.Context {
		return nil, f.errorf("cannot have a context of %d tokens: it reads from 2 to %d", g.context, architecture.Context)
	}
	config := generationConfig{Temperature: 1, TopK: 50} // as in transformers
	if err := cmp.Or(f.decode(ctx, netfile.ConfigFile, &config), f.optional(ctx, generationFile, &config)); err != nil {
		return nil, err
	}
	if g.ends = config.Ends; config.Sample {
		g.sampling = Sampling{Temperature: config.Temperature, TopK: config.TopK, TopP: config.TopP}
	}
	if g.template, err = readChatTemplate(ctx, f); err != nil {
		return nil, err
	}
	if g.tokenizer, err = f.tokenizer(ctx); err != nil {
		return nil, err
	}
	if end := g.tokenizer.special.byText[g.template.tokens["eos_token"]]; end != nil {
		g.ends = append(g.ends, end.ID)
	}
	return g, nil
}

// Sampling returns what the model's files recommend. A net of the user's own has a temperature of 1.
func (g *Generator) Sampling() Sampling { return g.sampling }

// Tokenizer returns the model's tokenizer.
func (g *Generator) Tokenizer() *Tokenizer { return g.tokenizer }

// Close waits for the steps in progress, and frees the model. Later calls, and its conversations, return [latte.ErrClosed].
func (g *Generator) Close() error { return g.model.Close() }
