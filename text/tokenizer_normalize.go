package text

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// A rewrite is one step of a normalizer. It fails only where a pattern takes too long.
type rewrite func(string) (string, error)

type normalizer []rewrite

func (n normalizer) apply(text string) (_ string, err error) {
	for _, step := range n {
		if text, err = step(text); err != nil {
			return "", err
		}
	}
	return text, nil
}

func always(change func(string) string) rewrite {
	return func(text string) (string, error) { return change(text), nil }
}

var normalForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func parseNormalizer(p part) (rewrite, error) {
	var o struct {
		Left    bool   `json:"strip_left"`
		Right   bool   `json:"strip_right"`
		Prepend string `json:"prepend"`
		Map     []byte `json:"precompiled_charsmap"`
	}
	if err := p.decode(&o); err != nil {
		return nil, err
	}
	switch p.kind {
	case "NFC", "NFD", "NFKC", "NFKD":
		return always(func(s string) string { return normalForm(normalForms[p.kind], s) }), nil
	case "Lowercase":
		return always(lowercase), nil
	case "StripAccents":
		return always(func(s string) string { return without(s, isMark) }), nil
	case "Nmt":
		return always(func(s string) string { return strings.Map(nmt, s) }), nil
	case "ByteLevel":
		return always(spellBytes), nil
	case "Strip":
		return always(func(s string) string { return stripSpace(s, o.Left, o.Right) }), nil
	case "Prepend":
		return always(func(s string) string {
			if s == "" {
				return ""
			}
			return o.Prepend + s
		}), nil
	case "Replace":
		return parseReplace(p)
	case "Precompiled":
		m, err := parseCharacterMap(o.Map)
		return always(m.apply), err
	case "BertNormalizer":
		var bert bertNormalizer
		err := p.decode(&bert)
		return always(bert.apply), err
	}
	return nil, errUnsupported
}

// The library's tables of categories stop at Unicode 8, and those of normal forms at 9. Models were trained with them.
var unicode8, unicode9 = rangetable.Assigned("8.0.0"), rangetable.Assigned("9.0.0")

// moved has the categories in Unicode 8 of the characters that have another now.
var moved = map[rune]*unicode.RangeTable{0x166d: unicode.P, 0x111c9: unicode.P, 0x1734: unicode.Mn, 0xa9bd: unicode.Mn, 0x1885: unicode.L, 0x1886: unicode.L}

// inUnicode8 reports whether a character had a category then.
func inUnicode8(category *unicode.RangeTable, r rune) bool {
	if old := moved[r]; old != nil {
		return old == category
	}
	return unicode.Is(category, r) && unicode.Is(unicode8, r)
}

func isMark(r rune) bool { return unicode.IsMark(r) && unicode.Is(unicode9, r) }

func isAccent(r rune) bool { return inUnicode8(unicode.Mn, r) }

// without drops the characters of a kind, of which ASCII has none.
func without(text string, is func(rune) bool) string {
	return strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf && is(r) {
			return -1
		}
		return r
	}, text)
}

func stripSpace(text string, left, right bool) string {
	if left {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
	}
	if right {
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	}
	return text
}

// lowercase looks at no neighbour, so a final sigma is like any other. Only İ becomes two characters.
func lowercase(text string) string { return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307")) }

// normalForm leaves alone the characters that are newer than the library's tables.
func normalForm(form norm.Form, text string) string {
	if form.QuickSpanString(text) == len(text) {
		return text
	}
	var out strings.Builder
	start := 0
	for at, r := range text {
		if string(r) == norm.GraphemeJoiner || !unicode.Is(unicode9, r) {
			out.WriteString(normalRun(form, text[start:at]))
			out.WriteRune(r)
			start = at + utf8.RuneLen(r)
		}
	}
	return out.String() + normalRun(form, text[start:])
}

// normalRun normalises a text that has no grapheme joiner. Package norm puts one in after every 30 marks, and sorts
// only between them, so such a text is sorted here.
func normalRun(form norm.Form, text string) string {
	if text = form.String(text); !strings.Contains(text, norm.GraphemeJoiner) {
		return text
	}
	runes := []rune(strings.ReplaceAll(norm.NFD.String(text), norm.GraphemeJoiner, ""))
	class := func(r rune) uint8 { return norm.NFD.PropertiesString(string(r)).CCC() }
	for start, end := 0, 0; start < len(runes); start = end + 1 {
		for end = start; end < len(runes) && class(runes[end]) != 0; {
			end++
		}
		slices.SortStableFunc(runes[start:end], func(a, b rune) int { return cmp.Compare(class(a), class(b)) })
	}
	return strings.ReplaceAll(form.String(string(runes)), norm.GraphemeJoiner, "")
}

// nmt drops control characters, and makes a space of each kind of blank.
func nmt(r rune) rune {
	switch {
	case strings.ContainsRune("\t\n\f\r\u1680\u200b\u200c\u200d\u200e\u200f\u2028\u2029\u2581\ufeff\ufffd", r):
		return ' '
	case r >= 1 && r < ' ' || r == 0x7f || r == 0x8f || r == 0x9f:
		return -1
	}
	return r
}

type bertNormalizer struct {
	Clean     bool  `json:"clean_text"`
	Chinese   bool  `json:"handle_chinese_chars"`
	Accents   *bool `json:"strip_accents"`
	Lowercase bool  `json:"lowercase"`
}

// ideographs are the blocks whose characters BERT takes for words.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4dbf, Stride: 1}, {Lo: 0x4e00, Hi: 0x9fff, Stride: 1}, {Lo: 0xf900, Hi: 0xfaff, Stride: 1}},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2a6df, Stride: 1}, {Lo: 0x2a700, Hi: 0x2b81f, Stride: 1},
		{Lo: 0x2b920, Hi: 0x2ceaf, Stride: 1}, {Lo: 0x2f800, Hi: 0x2fa1f, Stride: 1},
	},
}

func (b *bertNormalizer) apply(text string) string {
	out := make([]byte, 0, len(text))
	for _, r := range text {
		switch {
		case r >= ' ' && r <= '~':
			out = append(out, byte(r))
		case b.Clean && r != '\t' && r != '\n' && r != '\r' && (r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co) && unicode.Is(unicode8, r)):
		case b.Clean && unicode.IsSpace(r):
			out = append(out, ' ')
		case b.Chinese && unicode.Is(ideographs, r):
			out = append(utf8.AppendRune(append(out, ' '), r), ' ')
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	if text = string(out); *cmp.Or(b.Accents, &b.Lowercase) {
		text = without(normalForm(norm.NFD, text), isAccent)
	}
	if b.Lowercase {
		text = lowercase(text)
	}
	return text
}
