package text

import (
	"context"
	"errors"
	"iter"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/judge/testenv"
)

func collect(tokens iter.Seq2[Token, error]) (ids []int, text string, err error) {
	for token, err := range tokens {
		if err != nil {
			return ids, text, err
		}
		ids, text = append(ids, token.ID), text+token.Text
	}
	return ids, text, nil
}

func idsOf(t *testing.T, tokens iter.Seq2[Token, error]) []int {
	t.Helper()
	ids, _, err := collect(tokens)
	if err != nil {
		t.Error(err)
	}
	return ids
}

func TestGenerator(t *testing.T) {
	g := must(OpenGenerator(t.Context(), "testdata/llama"))
	for name, test := range map[string]func(*testing.T, *Generator){
		"transformers": likeTransformers, "ends": textsEnd, "goroutines": streamsAreApart, "conversation": conversationsGoOn,
		"rewinding": onlyWhatIsNewIsRead,
	} {
		t.Run(name, func(t *testing.T) { test(t, g) })
	}
	succeed(t, g.Close())
	if _, _, err := collect(g.Generate(t.Context(), "the", Sampling{})); !errors.Is(err, latte.ErrClosed) {
		t.Errorf("after Close the error is %v", err)
	}
}

func likeTransformers(t *testing.T, g *Generator) {
	c := recordedModel(t, "llama")
	if ids := idsOf(t, g.Generate(t.Context(), sentence, Sampling{MaxTokens: len(c.Greedy), IgnoreEnd: true})); !slices.Equal(ids, c.Greedy) {
		t.Errorf("the tokens are %v, want %v", ids, c.Greedy)
	}
	perplexity, tokens, err := g.Perplexity(t.Context(), sentence)
	if succeed(t, err); math.Abs(math.Log(perplexity)-c.Loss) > 1e-4 || tokens != len(c.IDs)-1 {
		t.Errorf("the loss is %v on %d tokens, want %v", math.Log(perplexity), tokens, c.Loss)
	}
	long := strings.Repeat(sentence, 9)
	if _, tokens, err = g.Perplexity(t.Context(), long); err != nil || tokens <= g.context || tokens != len(must(g.tokenizer.Encode(long)))-1 {
		t.Errorf("%d tokens of a long text were scored: %v", tokens, err)
	}
}

func textsEnd(t *testing.T, g *Generator) {
	c, ending := recordedModel(t, "llama"), *g
	ending.ends = c.Greedy[:1]
	if ids := idsOf(t, ending.Generate(t.Context(), sentence, Sampling{})); len(ids) != 1 {
		t.Errorf("the end token is followed by %v", ids[1:])
	}
	if ids := idsOf(t, ending.Generate(t.Context(), sentence, Sampling{IgnoreEnd: true})); len(c.IDs)+len(ids) != g.context+1 {
		t.Errorf("%d tokens fill the context", len(ids))
	}
	if _, _, err := collect(g.Generate(t.Context(), strings.Repeat(sentence, 9), Sampling{})); !errors.Is(err, ErrTooLong) {
		t.Errorf("a long prompt gives %v", err)
	}
	_, _, err := collect(g.Generate(t.Context(), "the", Sampling{Temperature: -1}))
	testenv.WantError(t, err, "temperature")
	ctx, cancel := context.WithCancel(t.Context())
	var errs []error
	for _, err := range g.Generate(ctx, sentence, Sampling{}) {
		errs = append(errs, err)
		cancel()
	}
	if cancel(); len(errs) != 2 || !errors.Is(errs[1], context.Canceled) {
		t.Errorf("after cancelling came %v", errs[1:])
	}
}

func streamsAreApart(t *testing.T, g *Generator) {
	draw := func(seed int) []int {
		return idsOf(t, g.Generate(t.Context(), sentence[:9+seed/2], Sampling{Temperature: 1, Seed: uint64(seed), MaxTokens: 20, IgnoreEnd: true}))
	}
	var group sync.WaitGroup
	together := make([][]int, 6)
	for seed := range together {
		group.Go(func() { together[seed] = draw(seed) })
	}
	group.Wait()
	for seed, ids := range together {
		if alone := draw(seed); !slices.Equal(ids, alone) || slices.Equal(ids, together[seed^1]) {
			t.Errorf("seed %d gives %v beside others, and %v alone", seed, ids, alone)
		}
	}
}

func conversationsGoOn(t *testing.T, g *Generator) {
	chat, sampling := must(g.Chat(Message{"system", "a cat"})), Sampling{MaxTokens: 4, IgnoreEnd: true}
	defer func() { succeed(t, chat.Close()) }()
	_, answer, err := collect(chat.Say(t.Context(), "the mat", sampling))
	succeed(t, err)
	before := chat.Messages()
	if _, _, err := collect(chat.Say(t.Context(), strings.Repeat(sentence, 9), sampling)); !errors.Is(err, ErrTooLong) ||
		!slices.Equal(chat.Messages(), []Message{{"system", "a cat"}, {"user", "the mat"}, {"assistant", answer}}) {
		t.Errorf("after %v the messages are %q", err, chat.Messages())
	}
	fresh := must(g.Chat(before...))
	defer func() { succeed(t, fresh.Close()) }()
	if got, want := idsOf(t, chat.Say(t.Context(), "sat", sampling)), idsOf(t, fresh.Say(t.Context(), "sat", sampling)); !slices.Equal(got, want) {
		t.Errorf("the second answer is %v, but %v in a new conversation", got, want)
	}
}

// onlyWhatIsNewIsRead changes the record of a stream's first token, which shows in the logits only if the stream starts again.
func onlyWhatIsNewIsRead(t *testing.T, g *Generator) {
	s := g.newSequence()
	defer func() { succeed(t, s.close()) }()
	logits := func(ids ...int) []float32 { return slices.Clone(must(s.predict(t.Context(), ids))) }
	want := logits(5, 6, 7, 8)
	logits(5, 6, 9, 9, 9)
	s.read[0] = 4
	wantClose(t, "after going back", logits(4, 6, 7, 8), latte.NewTensor(want, len(want)).Floats(), 1e-5)
	if slices.Equal(logits(3, 6, 7, 8), want) {
		t.Error("another first token changes nothing")
	}
}

func TestYourOwnLanguageModel(t *testing.T) {
	testenv.Long(t)
	dir := t.TempDir()
	testenv.Write(t, dir, "corpus.txt", strings.Repeat("the cat sat on the mat. ", 40))
	path := testenv.Write(t, dir, "net.yaml", `
inputs: {next: {shape: [12], dtype: int64}, tokens: {shape: [12], dtype: int64}}
layers:
  - {type: embedding, from: tokens, count: 296, units: 16}
  - {type: gru, units: 24}
  - {name: logits, type: dense, units: 296, last_axis: true}
  - {type: softmax_loss, from: [logits, next], axis: -1}
solver: {type: adam, lr: 0.03, batch: 8, steps: 120}
data:
  train:
    tokens: {file: corpus.txt, tokenizer: words/tokenizer.json}
    next: {file: corpus.txt, tokenizer: words/tokenizer.json, shift: 1}`)
	succeed(t, os.CopyFS(dir+"/words", os.DirFS("testdata/bert")))
	net := must(latte.Load(path, Tokenizers(t.Context())))
	trainer := must(net.NewTrainer(t.Context()))
	must(trainer.Fit(t.Context()))
	succeed(t, errors.Join(trainer.Save(dir+"/w.safetensors"), trainer.Close(), net.Close()))
	g := must(OpenGenerator(t.Context(), path, With(latte.WithWeights(dir+"/w.safetensors"))))
	defer func() { succeed(t, g.Close()) }()
	// The text is longer than the windows that the net was trained on.
	if _, text, err := collect(g.Generate(t.Context(), "the cat", Sampling{MaxTokens: 50})); err != nil || strings.Count(text, " sat on the mat") < 3 {
		t.Errorf("it goes on with %q: %v", text, err)
	}
}
