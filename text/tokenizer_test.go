package text

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/latte/latte/internal/judge/testenv"
)

type tokenizerCase struct {
	Name           string
	Tokenizer      json.RawMessage
	Texts, Decoded []string
	IDs            [][]int
	Pairs          []struct {
		Texts      []string
		Limit      int
		IDs, Types []int
	}
}

func TestTokenizersGiveWhatTheLibraryDoes(t *testing.T) {
	for _, c := range recorded[[]tokenizerCase](t, "tokenizers.json") {
		t.Run(c.Name, func(t *testing.T) {
			tokenizer := must(parseTokenizer(c.Tokenizer))
			for i, text := range c.Texts {
				if got := must(tokenizer.Encode(text)); !slices.Equal(got, c.IDs[i]) {
					t.Errorf("%q is %v, want %v", text, got, c.IDs[i])
				}
				if got := must(tokenizer.Decode(c.IDs[i])); got != c.Decoded[i] {
					t.Errorf("%v is %q, want %q", c.IDs[i], got, c.Decoded[i])
				}
			}
			for _, pair := range c.Pairs {
				if got := must(tokenizer.encode(pair.Limit, pair.Texts...)); !slices.Equal(got.ids, pair.IDs) || !slices.Equal(got.types, pair.Types) {
					t.Errorf("%q within %d is %v, want %v and %v", pair.Texts, pair.Limit, got, pair.IDs, pair.Types)
				}
			}
		})
	}
}

func TestUnsupportedPartsAreNamed(t *testing.T) {
	const model = `"model": {"type": "WordLevel", "vocab": {"a": 0}}`
	split := func(pattern string) string {
		return model + `, "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "` + pattern + `"}}`
	}
	for file, want := range map[string]string{
		model + `, "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Fancy"}]}`: `the normalizer "Fancy": it is not supported`,
		model + `, "normalizer": {"type": "Precompiled", "precompiled_charsmap": "/////wAAAAA="}`:           "cut short",
		model + `, "pre_tokenizer": {"type": "UnicodeScripts"}`:                                             `the pre-tokenizer "UnicodeScripts"`,
		model + `, "decoder": {"type": "CTC"}`:                                                              `the decoder "CTC"`,
		model + `, "post_processor": {"type": "TemplateProcessing", "single": [{"Sequence": {"id": "B"}}]}`: "entry 0",
		model + `, "version": "2.0"`: `version "2.0"`,
		split(`[^(\\s|[.,])]+`):      "a class of characters within another",
		split(`\\d{1,3}+`):           "{m,n}+",
		`"model": {"type": "BPE", "dropout": 0.1, "vocab": {}, "merges": []}`: "dropout",
		`"model": {"type": "BPE", "vocab": {"a": 0}, "merges": ["a b"]}`:      `the merge of "a" and "b"`,
		`"model": {"type": "WordLevel", "vocab": {"a": 4000000000}}`:          "the limit",
		`"vocab_size": 3`: "no tokenizer.json",
		model + ",\n":     "line 2: invalid character",
	} {
		_, err := OpenTokenizer(t.Context(), testenv.Write(t, t.TempDir(), "mine.json", "{"+file+"}"))
		testenv.WantError(t, err, "mine.json", want)
	}
}

// BenchmarkOneHugeWord shows that the bytes a second hardly depend on the length.
func BenchmarkOneHugeWord(b *testing.B) {
	for _, c := range recorded[[]tokenizerCase](b, "tokenizers.json")[:8] {
		for _, size := range []struct {
			name   string
			copies int
		}{{"10k", 1 << 10}, {"1M", 100 << 10}} {
			tokenizer, word := must(parseTokenizer(c.Tokenizer)), strings.Repeat("thecatsaté", size.copies)
			b.Run(c.Name+"/"+size.name, func(b *testing.B) {
				for b.SetBytes(int64(len(word))); b.Loop(); {
					must(tokenizer.Encode(word))
				}
			})
		}
	}
}

func FuzzTokenizer(f *testing.F) {
	for _, c := range recorded[[]tokenizerCase](f, "tokenizers.json") {
		f.Add([]byte(c.Tokenizer), c.Texts[3]+"\xff"+c.Texts[8])
	}
	f.Fuzz(func(t *testing.T, file []byte, text string) {
		tokenizer, err := parseTokenizer(file)
		if err != nil {
			return
		}
		ids, _, _ := tokenizer.EncodePair(text, text)
		if decoded, _ := tokenizer.Decode(ids); !utf8.ValidString(decoded) {
			t.Errorf("%v is %q, which is not UTF-8", ids, decoded)
		}
	})
}
