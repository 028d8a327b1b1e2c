package text

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// addedToken is a token that is found in a text as a whole, before the text is cut into words.
type addedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	// LStrip and RStrip have it take the white space on that side with it.
	LStrip     bool `json:"lstrip"`
	RStrip     bool `json:"rstrip"`
	Normalized bool `json:"normalized"`
	Special    bool `json:"special"`
}

// addedTokens is a set of them, by the text that they are looked for as.
type addedTokens struct {
	byText map[string]*addedToken
	// lengths has those of the texts that start with each byte, the shortest first.
	lengths [256][]int
}

func (t *Tokenizer) addTokens(tokens []addedToken) (err error) {
	for i := range tokens {
		token, set := &tokens[i], &t.raw
		if id, known := t.ids[token.Content]; known {
			token.ID = id
		}
		text := token.Content
		if token.Normalized {
			if text, err = t.normalizer.apply(text); err != nil {
				return err
			}
			set = &t.normalized
		}
		if err := t.name(token.ID, token.Content); err != nil {
			return err
		}
		if set.add(text, token); token.Special {
			t.special.add(token.Content, token)
		}
	}
	return nil
}

func (a *addedTokens) add(text string, token *addedToken) {
	if text == "" {
		return
	}
	if a.byText == nil {
		a.byText = map[string]*addedToken{}
	}
	a.byText[text] = token
	if at, found := slices.BinarySearch(a.lengths[text[0]], len(text)); !found {
		a.lengths[text[0]] = slices.Insert(a.lengths[text[0]], at, len(text))
	}
}

// prefix returns the longest token that a text starts with, and its length, or nil. The text must not be empty.
func (a *addedTokens) prefix(text string) (*addedToken, int) {
	for _, n := range slices.Backward(a.lengths[text[0]]) {
		if n <= len(text) && a.byText[text[:n]] != nil {
			return a.byText[text[:n]], n
		}
	}
	return nil, 0
}

// segment is an added token, or else the text between two.
type segment struct {
	piece
	token *addedToken
}

// split cuts a text at the leftmost, longest tokens. It passes over those that are in except, which may be nil.
func (a *addedTokens) split(text string, except *addedTokens) iter.Seq[segment] {
	return func(yield func(segment) bool) {
		done := 0
		for at := 0; at < len(text) && a.byText != nil; {
			token, n := a.prefix(text[at:])
			start, end := at, at+n
			if at += max(n, 1); token == nil || except != nil && except.byText[token.Content] != nil || token.SingleWord && inWord(text, start, end) {
				continue
			}
			if token.LStrip && start > done {
				start = done + len(strings.TrimRightFunc(text[done:start], unicode.IsSpace))
			}
			if token.RStrip {
				end = len(text) - len(strings.TrimLeftFunc(text[max(end, done):], unicode.IsSpace))
			}
			if done < start && !yield(segment{piece: piece{text[done:start], done == 0}}) || !yield(segment{token: token}) {
				return
			}
			done = end
		}
		if done < len(text) {
			yield(segment{piece: piece{text[done:], done == 0}})
		}
	}
}

// inWord reports whether a character of a word touches text[start:end].
func inWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return isWordCharacter(before) || isWordCharacter(after)
}

// isWordCharacter is \w as Unicode's standard for regular expressions has it.
func isWordCharacter(r rune) bool {
	return unicode.In(r, unicode.L, unicode.Nd, unicode.M, unicode.Pc, unicode.Nl, unicode.Other_Alphabetic, unicode.Join_Control)
}
