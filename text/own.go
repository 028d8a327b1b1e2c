package text

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/frontend/netfile"
)

// Tokenizers returns an option for [latte.Load] that lets a net's data name any tokenizer that [OpenTokenizer] reads:
//
//	tokens: {file: corpus.txt, tokenizer: "hf:openai-community/gpt2"}
//	next: {file: corpus.txt, tokenizer: "hf:openai-community/gpt2", shift: 1}
//
// The tokenizer named bytes needs no option.
func Tokenizers(ctx context.Context, options ...Option) latte.Option {
	return latte.WithTokenizers(func(name, text string) ([]int, error) {
		t, err := OpenTokenizer(ctx, name, options...)
		if err != nil {
			return nil, err
		}
		return t.bare(text)
	})
}

// byteTokenizer has a token for each byte, with that byte's value for its id.
func byteTokenizer() *Tokenizer {
	t := &Tokenizer{vocabulary: vocabulary{ids: map[string]int{}}, normalizer: normalizer{always(spellBytes)}, decoders: []decoder{unspellBytes}}
	for id, letter := range byteLetters {
		t.ids[string(letter)], t.tokens = id, append(t.tokens, string(letter))
	}
	t.model = &bpe{vocabulary: &t.vocabulary}
	return t
}

// readOwnGenerator reads a net.yaml. Its tokens are the input that its training data fills from a text with no shift.
func readOwnGenerator(ctx context.Context, path string, options []Option) (*Generator, *latte.Net, error) {
	s := settingsOf(options)
	file, err := netfile.ReadIn(s.within, path)
	if err != nil {
		return nil, nil, err
	}
	net, err := latte.LoadFS(s.within, path, s.net...)
	if err != nil {
		return nil, nil, err
	}
	inputs := slices.DeleteFunc(net.Inputs(), func(in latte.Input) bool {
		return file.Train[in.Name].Tokenizer == "" || file.Train[in.Name].Shift != 0 || len(in.Shape) != 2
	})
	g := &Generator{name: path, sampling: Sampling{Temperature: 1}, slides: true, limits: limits{batch: 1}}
	if len(inputs) != 1 {
		err = fmt.Errorf("%s: data.train must fill one input from a text with no shift, as in tokens: {file: corpus.txt, tokenizer: bytes}", path)
	} else {
		err = g.readOwnInput(ctx, inputs[0], file.Train[inputs[0].Name], options)
	}
	if err != nil {
		return nil, nil, cmp.Or(err, net.Close())
	}
	return g, net, nil
}

func (g *Generator) readOwnInput(ctx context.Context, in latte.Input, source data.Source, options []Option) (err error) {
	if g.input, g.context = in.Name, cmp.Or(settingsOf(options).context, in.Shape[1]); g.context < 2 {
		return fmt.Errorf("%s: input %q needs a context of at least 2 tokens, which its shape does not give", g.name, in.Name)
	}
	if g.tokenizer = byteTokenizer(); source.Tokenizer != data.ByteTokenizer {
		if g.tokenizer, err = OpenTokenizer(ctx, source.TokenizerIn(filepath.Dir(g.name)), options...); err != nil {
			return err
		}
	}
	g.tokenizer.single, g.tokenizer.pair, err = parseTemplates(nil) // No special tokens went round the windows of training.
	return err
}
