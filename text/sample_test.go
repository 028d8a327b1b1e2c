package text

import (
	"math"
	"slices"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestDrawsFollowTheSampling(t *testing.T) {
	logits := []float32{float32(math.Inf(-1))}
	for _, p := range []float64{0.1, 0.4, 0.05, 0.3, 0.15} {
		logits = append(logits, float32(math.Log(p)+100))
	}
	for name, c := range map[string]struct {
		Sampling
		want []float64
	}{
		"greedy":      {Sampling{TopK: 3}, []float64{0, 0, 1, 0, 0, 0}},
		"plain":       {Sampling{Temperature: 1}, []float64{0, 0.1, 0.4, 0.05, 0.3, 0.15}},
		"cold":        {Sampling{Temperature: 0.5}, []float64{0, 0.035, 0.561, 0.009, 0.316, 0.079}},
		"top-k":       {Sampling{Temperature: 1, TopK: 2}, []float64{0, 0, 4. / 7, 0, 3. / 7, 0}},
		"top-p":       {Sampling{Temperature: 1, TopP: 0.8}, []float64{0, 0, 0.471, 0, 0.353, 0.176}},
		"top-p of k":  {Sampling{Temperature: 1, TopK: 3, TopP: 0.8}, []float64{0, 0, 4. / 7, 0, 3. / 7, 0}},
		"a small top": {Sampling{Temperature: 1, TopP: 1e-9}, []float64{0, 0, 1, 0, 0, 0}},
	} {
		const draws = 10000
		s, shares := newSampler(c.Sampling), make([]float64, len(logits))
		for range draws {
			shares[must(s.draw(logits))] += 1. / draws
		}
		wantClose(t, name, shares, c.want, 0.015)
		if !slices.EqualFunc(shares, c.want, func(a, b float64) bool { return (a == 0) == (b == 0) }) {
			t.Errorf("%s draws %v", name, shares)
		}
	}
	_, err := newSampler(Sampling{}).draw([]float32{1, float32(math.NaN()), 2})
	testenv.WantError(t, err, "token 1", "NaN")
}

func TestTextComesInWholeCharactersAndStops(t *testing.T) {
	for _, c := range []struct {
		text string
		stop []string
		want []string
	}{
		{"a€b\xe2\x82", nil, []string{"a", "", "", "€", "b", "", ""}},
		{"xacéab!", []string{"ab"}, []string{"x", "", "ac", "", "é", "", ""}},
		{"aaab", []string{"zz", "aab"}, []string{"", "", "a", ""}},
		{"xa", []string{"ab"}, []string{"x", "a"}},
		{"\xffa", nil, []string{"", "\ufffda"}},
	} {
		d := must(newDetokenizer(byteTokenizer(), []int{'>'}, c.stop))
		var got []string
		for i, stopped := 0, false; i < len(c.text) && !stopped; i++ {
			var piece string
			var err error
			piece, stopped, err = d.add(int(c.text[i]), i == len(c.text)-1)
			succeed(t, err)
			got = append(got, piece)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q with the stops %q comes as %q, want %q", c.text, c.stop, got, c.want)
		}
	}
}

func TestTextInPiecesIsTheWhole(t *testing.T) {
	for _, c := range recorded[[]tokenizerCase](t, "tokenizers.json") {
		tokenizer := must(parseTokenizer(c.Tokenizer))
		ids := must(tokenizer.Encode("the cat sat on 東京, naïve things"))
		d, text := must(newDetokenizer(tokenizer, ids[:2], nil)), must(tokenizer.Decode(ids[:2]))
		for i, id := range ids[2:] {
			piece, _, err := d.add(id, i == len(ids)-3)
			succeed(t, err)
			text += piece
		}
		if want := must(tokenizer.Decode(ids)); text != want && c.Name != "suffix" { // Its last token has no space until another comes.
			t.Errorf("%s gives %q, want %q", c.Name, text, want)
		}
	}
}
