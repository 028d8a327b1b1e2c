package text

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// piece is a part of a text, which is never empty.
type piece struct {
	text  string
	first bool // it starts the whole text
}

// A preTokenizer cuts a piece into smaller ones, which no token will span.
type preTokenizer func(piece) ([]piece, error)

// behavior says what becomes of the matches that a text is cut at. With the pattern "-", "a--b" gives what the comments show.
type behavior string

const (
	removed      behavior = "Removed"            // a b
	isolated     behavior = "Isolated"           // a - - b
	withPrevious behavior = "MergedWithPrevious" // a- - b
	withNext     behavior = "MergedWithNext"     // a - -b
	contiguous   behavior = "Contiguous"         // a -- b
)

// joins reports whether two neighbours are one piece, given whether each is a match.
func (b behavior) joins(left, right bool) bool {
	return b == withPrevious && !left && right || b == withNext && left && !right || b == contiguous && left == right
}

// cutAt cuts at the matches of a pattern, or if inverted at what lies between them.
func cutAt(find pattern, b behavior, inverted bool) preTokenizer {
	return func(p piece) (pieces []piece, _ error) {
		matches, err := find(p.text)
		start, done, last := 0, 0, false // The piece in hand is p.text[start:done], and last says whether it ends in a match.
		finish := func() {
			if start < done && (b != removed || !last) {
				pieces = append(pieces, piece{p.text[start:done], p.first && start == 0})
			}
			start = done
		}
		take := func(end int, match bool) {
			if !b.joins(last, match) {
				finish()
			}
			done, last = end, match
		}
		for _, m := range matches {
			if m[0] > done {
				take(m[0], inverted)
			}
			take(m[1], !inverted)
		}
		if done < len(p.text) {
			take(len(p.text), inverted)
		}
		finish()
		return pieces, err
	}
}

func parsePreTokenizer(p part) (preTokenizer, error) {
	o := struct {
		Pattern     patternFile `json:"pattern"`
		Behavior    behavior    `json:"behavior"`
		Invert      bool        `json:"invert"`
		Delimiter   string      `json:"delimiter"`
		Individual  bool        `json:"individual_digits"`
		PrefixSpace bool        `json:"add_prefix_space"`
		UseRegex    bool        `json:"use_regex"`
	}{Behavior: isolated, UseRegex: true}
	if err := p.decode(&o); err != nil {
		return nil, err
	}
	if !slices.Contains([]behavior{removed, isolated, withPrevious, withNext, contiguous}, o.Behavior) {
		return nil, fmt.Errorf("its behavior %.60q is not supported", o.Behavior)
	}
	switch p.kind {
	case "BertPreTokenizer":
		return words(isPunctuation, func(rune) bool { return true }), nil
	case "Whitespace":
		return words(func(rune) bool { return false }, isWordCharacter), nil
	case "WhitespaceSplit":
		return words(func(rune) bool { return false }, func(rune) bool { return true }), nil
	case "Punctuation":
		return cutAt(characters(isPunctuation), o.Behavior, false), nil
	case "CharDelimiterSplit":
		return cutAt(literal(o.Delimiter), removed, false), nil
	case "Digits":
		if !o.Individual {
			o.Behavior = contiguous
		}
		return cutAt(characters(unicode.IsNumber), o.Behavior, false), nil
	case "Split":
		find, err := o.Pattern.parse()
		return cutAt(find, o.Behavior, o.Invert), err
	case "ByteLevel":
		return byteLevel(o.PrefixSpace, o.UseRegex)
	case "Metaspace":
		m, err := parseMetaspace(p)
		return m.cut, err
	}
	return nil, errUnsupported
}

func isPunctuation(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsPunct(r) || unicode.IsSymbol(r)
	}
	return inUnicode8(unicode.P, r)
}

// words drops white space, and cuts round each character that stands alone, and wherever kind changes.
func words(alone, kind func(rune) bool) preTokenizer {
	return func(p piece) (pieces []piece, _ error) {
		start, last := 0, ' '
		for at, r := range p.text + " " {
			if unicode.IsSpace(last) {
				start = at
			} else if unicode.IsSpace(r) || alone(last) || alone(r) || kind(last) != kind(r) {
				pieces, start = append(pieces, piece{p.text[start:at], p.first && start == 0}), at
			}
			last = r
		}
		return pieces, nil
	}
}

// gpt2Words finds contractions, runs of one kind with the space before them, and the rest of the white space.
const gpt2Words = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

func byteLevel(prefixSpace, useRegex bool) (preTokenizer, error) {
	find, err := regex(gpt2Words)
	if !useRegex {
		find = literal("")
	}
	cut := cutAt(find, isolated, false)
	return func(p piece) ([]piece, error) {
		if prefixSpace && p.text[0] != ' ' {
			p.text = " " + p.text
		}
		pieces, err := cut(p)
		for i := range pieces {
			pieces[i].text = spellBytes(pieces[i].text)
		}
		return pieces, err
	}, err
}

// A byte-level vocabulary has a printable character for each byte: its own in Latin-1, or else the next from U+0100.
var byteLetters, letterBytes = func() (letters [256]rune, bytes map[rune]byte) {
	bytes = map[rune]byte{}
	next := rune(256)
	for b := range rune(256) {
		if letters[b] = b; b == ' ' || !unicode.IsPrint(b) {
			letters[b] = next
			next++
		}
		bytes[letters[b]] = byte(b)
	}
	return letters, bytes
}()

func spellBytes(text string) string {
	out := make([]byte, 0, 2*len(text))
	for i := range len(text) {
		out = utf8.AppendRune(out, byteLetters[text[i]])
	}
	return string(out)
}

// metaspace writes a space as a mark, which then starts a word, as SentencePiece does.
type metaspace struct {
	Mark string `json:"replacement"`
	// Scheme says which pieces get a mark before them: always, first or never. Older files have PrefixSpace.
	Scheme      string `json:"prepend_scheme"`
	PrefixSpace bool   `json:"add_prefix_space"`
	Split       bool   `json:"split"`
}

func parseMetaspace(p part) (*metaspace, error) {
	m := &metaspace{PrefixSpace: true, Split: true}
	if err := p.decode(m); err != nil {
		return nil, err
	}
	if m.Scheme = cmp.Or(m.Scheme, "always"); !m.PrefixSpace {
		m.Scheme = "never"
	}
	if utf8.RuneCountInString(m.Mark) != 1 {
		return nil, errors.New("its replacement is not one character")
	} else if !slices.Contains([]string{"always", "first", "never"}, m.Scheme) {
		return nil, fmt.Errorf("its prepend_scheme %.60q is not supported", m.Scheme)
	}
	return m, nil
}

func (m *metaspace) cut(p piece) ([]piece, error) {
	p.text = strings.ReplaceAll(p.text, " ", m.Mark)
	if (m.Scheme == "always" || m.Scheme == "first" && p.first) && !strings.HasPrefix(p.text, m.Mark) {
		p.text = m.Mark + p.text
	}
	if !m.Split {
		return []piece{p}, nil
	}
	return cutAt(literal(m.Mark), withNext, false)(p)
}
