//go:build models

package text

import (
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte"
)

// These tests download real models: go test -tags models -run RealModels ./text
// What they expect came from the libraries tokenizers and transformers.

const (
	miniLM = "hf:sentence-transformers/all-MiniLM-L6-v2"
	smolLM = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
)

var realTexts = []string{"Bees find flowers by their colour and scent.", "The tower was finished in 1889."}

func TestRealModelsTokenize(t *testing.T) {
	t.Parallel()
	for model, want := range map[string][]int{
		miniLM: {101, 24665, 2080, 17499, 5609, 1024, 1879, 1755, 3475, 1005, 1056, 13138, 19961, 2463, 2185, 100, 102},
		smolLM: {27302, 7466, 34878, 85, 5939, 42, 17097, 247, 126, 16736, 122, 3247, 982, 216, 33, 34, 35, 36, 37, 6381, 2025, 15107,
			235, 119, 321, 231, 10813, 235, 119, 321, 231, 10813, 235, 117},
		"hf:openai-community/gpt2": {8642, 9101, 39683, 68, 6067, 25, 10545, 251, 109, 12859, 105, 2125, 470, 17031, 2231, 10571, 1497, 50169,
			102, 447, 235, 41840, 102, 447, 235, 41840, 100},
		"hf:FacebookAI/xlm-roberta-base": {0, 66461, 26866, 7, 12, 6, 22888, 56112, 25, 18, 427, 96060, 1785, 16065, 6, 244785, 6, 244785, 6, 245719, 2},
	} {
		if got := must(must(OpenTokenizer(t.Context(), model)).Encode("Größe matters: 東京 isn't 12345 km away 👩\u200d👩\u200d👧")); !slices.Equal(got, want) {
			t.Errorf("%s gives %v, want %v", model, got, want)
		}
	}
}

func TestRealModelsEmbed(t *testing.T) {
	t.Parallel()
	for precision, tolerance := range map[string]float64{"fp32": 1e-5, "int8": 1e-2} {
		model := must(OpenEmbedder(t.Context(), miniLM, With(latte.WithPrecision(precision))))
		vectors := must(model.Embed(t.Context(), realTexts))
		wantClose(t, precision, slices.Concat(vectors[0][:4], vectors[1][:4]),
			[]float64{0.020201, -0.004238, 0.064661, 0.029686, -0.041134, 0.094577, 0.011135, 0.036183}, tolerance)
		succeed(t, model.Close())
	}
}

func TestRealModelsRerank(t *testing.T) {
	t.Parallel()
	model := must(OpenReranker(t.Context(), "hf:cross-encoder/ms-marco-MiniLM-L6-v2"))
	defer func() { succeed(t, model.Close()) }()
	tooLong := strings.Join(slices.Repeat(realTexts, 60), " ")
	scores := must(model.Score(t.Context(), "How do bees find flowers?", append(realTexts, tooLong)))
	wantClose(t, "the scores", scores, []float64{9.551538, -11.318408, 7.179632}, 1e-4)
}

func TestRealModelsChat(t *testing.T) {
	t.Parallel()
	model := must(OpenGenerator(t.Context(), smolLM))
	defer func() { succeed(t, model.Close()) }()
	chat := must(model.Chat())
	defer func() { succeed(t, chat.Close()) }()
	for _, turn := range []struct {
		question, answer string
		tokens           int
	}{{"What is the capital of France?", "The capital of France is Paris.", 37}, {"And of Italy?", "The capital of Italy is Rome.", 59}} {
		_, answer, err := collect(chat.Say(t.Context(), turn.question, Sampling{MaxTokens: 12}))
		if succeed(t, err); answer != turn.answer || len(chat.Prompt()) != turn.tokens {
			t.Errorf("after %d tokens the answer is %q, want %+v", len(chat.Prompt()), answer, turn)
		}
	}
}
