package data

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/ir"
)

// ByteTokenizer is the Tokenizer whose tokens are the bytes of a text's UTF-8.
const ByteTokenizer = "bytes"

// The limits on a text. A tokenizer works on the whole of one in memory.
const (
	maxTextBytes      = 1 << 30
	maxTokenizedBytes = 64 << 20
)

// A Tokenize function returns the ids that a named tokenizer gives a text.
type Tokenize func(tokenizer, text string) ([]int, error)

// loadText cuts a text into windows that do not overlap. Inputs that read the same text get the same
// number of them. With 3 tokens in an item, and the text "abcdefgh":
//
//	shift 0   abc def
//	shift 1   bcd efg
func (f *feed) loadText(all []Input, earlier []*feed) (err error) {
	if len(f.Shape) != 1 || f.Shape[0] < 1 || f.DType.IsFloat() {
		return fmt.Errorf("a text gives items of so many integers, as in {shape: [128], dtype: int64}, but these are %s %v", f.DType, f.Shape)
	}
	same := func(s Source) bool { return s.File == f.Source.File && s.Tokenizer == f.Source.Tokenizer }
	if i := slices.IndexFunc(earlier, func(other *feed) bool { return other != f && same(other.Source) }); i >= 0 {
		f.tokens = earlier[i].tokens
	} else if f.tokens, err = f.Source.readTokens(); err != nil {
		return err
	}
	furthest := 0
	for _, other := range all {
		if same(other.Source) {
			furthest = max(furthest, other.Source.Shift)
		}
	}
	window, size := f.Shape[0], f.tokens.DType.Size()
	rows := (f.tokens.Len() - furthest) / window
	if rows < 1 {
		return fmt.Errorf("%s has %d tokens, which is less than a window of %d and a shift of %d", f.origin(), f.tokens.Len(), window, furthest)
	}
	f.kind = format.Plain
	f.stored = array.Array{DType: f.tokens.DType, Shape: []int{rows, window}, Data: f.tokens.Data[f.Source.Shift*size:][:rows*window*size]}
	return nil
}

func (s *Source) readTokens() (array.Array, error) {
	if s.Tokenizer == ByteTokenizer {
		text, err := format.ReadText(s.File, maxTextBytes)
		return array.Array{DType: ir.U8, Shape: []int{len(text)}, Data: text}, err
	}
	if s.Tokenize == nil {
		return array.Array{}, errors.New("a tokenizer other than bytes needs package text: pass the option text.Tokenizers")
	}
	text, err := format.ReadText(s.File, maxTokenizedBytes)
	if err != nil {
		return array.Array{}, err
	}
	ids, err := s.Tokenize(s.Tokenizer, string(text))
	tokens := make([]int32, len(ids))
	for i, id := range ids {
		tokens[i] = int32(id)
	}
	return array.Of(tokens, len(tokens)), err
}

// TokenizerIn returns the tokenizer's name, with a relative path made to start from dir.
func (s *Source) TokenizerIn(dir string) string {
	if s.Tokenizer == "" || s.Tokenizer == ByteTokenizer || strings.HasPrefix(s.Tokenizer, "hf:") || filepath.IsAbs(s.Tokenizer) {
		return s.Tokenizer
	}
	return dir + string(filepath.Separator) + s.Tokenizer
}
