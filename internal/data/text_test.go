package data

import (
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func TestATextIsCutIntoWindows(t *testing.T) {
	file, calls := testenv.Write(t, t.TempDir(), "text.txt", "\ufeffa bb\r\nccc d eeeee"), 0
	lengths := func(_, text string) (ids []int, _ error) {
		for calls++; text != ""; {
			var word string
			word, text, _ = strings.Cut(strings.ReplaceAll(text, "\n", " "), " ")
			ids = append(ids, len(word))
		}
		return ids, nil
	}
	open := func(tokenizer string, tokenize Tokenize, window int) (*Set, error) {
		return Open([]Input{
			{"tokens", []int{window}, ir.I64, Source{File: file, Tokenizer: tokenizer, Tokenize: tokenize}},
			{"next", []int{window}, ir.I64, Source{File: file, Tokenizer: tokenizer, Tokenize: tokenize, Shift: 1}},
		}, nil)
	}
	for _, c := range []struct {
		tokenizer    string
		window       int
		tokens, next string
	}{{"bytes", 4, "a bb\nccc d e", " bb\nccc d ee"}, {"lengths", 2, "\x01\x02\x03\x01", "\x02\x03\x01\x05"}} {
		set, err := open(c.tokenizer, lengths, c.window)
		if err != nil {
			t.Fatal(err)
		}
		arrays, err := set.All()
		for i, want := range []string{c.tokens, c.next} {
			if err != nil || !slices.EqualFunc(arrays[i].Floats(), []byte(want), func(x float64, b byte) bool { return x == float64(b) }) {
				t.Errorf("%s gives %v, want %q: %v", c.tokenizer, arrays[i].Floats(), want, err)
			}
		}
	}
	if calls != 1 {
		t.Errorf("the text was tokenised %d times", calls)
	}
	_, err := open("bytes", nil, 16)
	testenv.WantError(t, err, "text.txt has 16 tokens", "a window of 16")
	_, err = open("bytes", nil, -1)
	testenv.WantError(t, err, "shape: [128]")
	_, err = open("lengths", nil, 2)
	testenv.WantError(t, err, "text.Tokenizers")
}
