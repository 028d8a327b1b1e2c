package text

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/judge/testenv"
)

const modules = `[{"path": "", "type": "sentence_transformers.models.Transformer"}, {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}`

func TestEmbed(t *testing.T) {
	dir := copyOf(t, "bert", map[string]string{
		modulesFile: modules + "]", "1_Pooling/config.json": `{"pooling_mode_lasttoken": true, "pooling_mode_mean_tokens": true}`,
		sentenceFile: "\ufeff{\"max_seq_length\": 24}\r\n",
	})
	converted := t.TempDir()
	succeed(t, Convert(t.Context(), dir, converted))
	model := must(OpenEmbedder(t.Context(), ".", WithFS(os.DirFS(converted))))
	texts := []string{sentence, sentence + " the cat", strings.Repeat(sentence, 9)}
	vectors := must(model.Embed(t.Context(), texts))
	wantClose(t, "the last token of a padded text", vectors[0][16:], recordedModel(t, "bert").Last, 1e-4)
	wantClose(t, "a text alone", must(model.Embed(t.Context(), texts[:1]))[0], vectors[0], 1e-5)
	if ids := must(model.Tokens(texts[2])); len(ids) != 24 || ids[23] != 1 {
		t.Errorf("the long text is read as %v", ids)
	}
	succeed(t, model.Close())
	if _, err := model.Embed(t.Context(), texts); !errors.Is(err, latte.ErrClosed) {
		t.Errorf("after Close the error is %v", err)
	}
}

func TestPoolings(t *testing.T) {
	want := map[string][]float32{
		"cls": {1, 8}, "max": {4, 8}, "mean": {2.5, 5}, "mean_sqrt_len_tokens": {5, 10}, "weightedmean": {3, 4}, "lasttoken": {4, 2},
	}
	for _, mode := range poolingModes {
		wantClose(t, mode.name, mode.pool([]float32{1, 8, 2, 6, 3, 4, 4, 2}, 2), want[mode.name], 1e-6)
	}
	vector := []float32{3, 4}
	normalize(vector)
	wantClose(t, "normalised", vector, []float32{0.6, 0.8}, 1e-6)
}

func TestGroupsHaveLittlePadding(t *testing.T) {
	random, lengths := rand.New(rand.NewPCG(1, 2)), make([]int, 500)
	for i := range lengths {
		lengths[i] = 1 + random.IntN(1<<random.IntN(9))
	}
	steps := groupByLength(lengths, 16)
	for _, step := range steps {
		tokens, room := 0, len(step)*lengths[step[0]]
		for _, text := range step {
			tokens += lengths[text]
		}
		if len(step) > 16 || tokens > room || paddingShare*(room-tokens) > room {
			t.Errorf("a step of %d texts has %d tokens in room for %d", len(step), tokens, room)
		}
	}
	all := slices.Concat(steps...)
	if slices.Sort(all); len(all) != len(lengths) || len(slices.Compact(all)) != len(lengths) || len(steps) > 50 {
		t.Errorf("%d steps have %d texts", len(steps), len(all))
	}
}

func TestRerank(t *testing.T) {
	testenv.Long(t)
	model := must(OpenReranker(t.Context(), "testdata/roberta"))
	defer func() { succeed(t, model.Close()) }()
	// A query and a text are read as one text with two separators in it.
	together := must(model.encoder.tokenizer.encode(0, "the cat</s></s>sat on it"))
	var want []float32
	succeed(t, model.encoder.run(t.Context(), []encoding{must(model.encoder.tokenizer.encode(0, sentence)), together}, logitsOutput,
		func(_ int, logits []float32, _ int) { want = append(want, logits...) }))
	wantClose(t, "the sentence", want[:1], recordedModel(t, "roberta").Last, 1e-4)
	wantClose(t, "the pair", must(model.Score(t.Context(), "the cat", []string{"sat on it"})), want[1:], 1e-5)
}

func TestModelsOfTheWrongKindAreRefused(t *testing.T) {
	for dir, want := range map[string]string{
		"testdata/gpt2": "generates text", "testdata/roberta": "scores texts", "testdata": "config.json",
		copyOf(t, "bert", map[string]string{modulesFile: modules + `, {"path": "2_Dense", "type": "models.Dense"}]`, "1_Pooling/config.json": `{"pooling_mode": "cls"}`}): `"models.Dense"`,
		copyOf(t, "bert", map[string]string{modulesFile: modules + "]", "1_Pooling/config.json": `{"pooling_mode_median": true}`}):                                        "pooling_mode_median",
	} {
		_, err := OpenEmbedder(t.Context(), dir)
		testenv.WantError(t, err, dir, want)
	}
	_, err := OpenReranker(t.Context(), "testdata/bert")
	testenv.WantError(t, err, "embeds texts")
	_, err = OpenEmbedder(t.Context(), "testdata/bert", WithContext(2))
	testenv.WantError(t, err, "special tokens")
	_, err = OpenGenerator(t.Context(), copyOf(t, "llama", map[string]string{generationFile: `{"top_k": "5"}`}))
	testenv.WantError(t, err, generationFile, "top_k is a JSON string, but must be a whole number")
}
