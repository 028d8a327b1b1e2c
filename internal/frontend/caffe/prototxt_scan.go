package caffe

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	end    tokenKind = iota
	word             // a name or a number
	quoted           // a string, with its escapes resolved
	symbol
)

type token struct {
	kind         tokenKind
	text         string
	line, column int
}

// longestQuote bounds how much of the file an error repeats.
const longestQuote = 60

func (t token) is(text string) bool { return t.kind == symbol && t.text == text }

func (t token) String() string {
	switch t.kind {
	case end:
		return "the end of the file"
	case quoted:
		return fmt.Sprintf("the string %.*q", longestQuote, t.text)
	}
	return fmt.Sprintf("%.*q", longestQuote, t.text)
}

// scanner splits text into tokens. After an error there is only the end.
type scanner struct {
	file         *file
	rest         string
	line, column int
	token        token
}

func (s *scanner) failAt(t token, format string, args ...any) {
	if s.file.err == nil {
		s.file.err = fmt.Errorf("%s:%d:%d: %w", s.file.path, t.line, t.column, fmt.Errorf(format, args...))
	}
	s.rest, s.token = "", token{}
}

// take consumes n bytes.
func (s *scanner) take(n int) (text string) {
	text, s.rest = s.rest[:n], s.rest[n:]
	for _, r := range text {
		if s.column++; r == '\n' {
			s.line, s.column = s.line+1, 1
		}
	}
	return text
}

func (s *scanner) takeWhile(fits func(rune) bool) string {
	return s.take(len(s.rest) - len(strings.TrimLeftFunc(s.rest, fits)))
}

func isLetter(c byte) bool { return c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' }

func inWord(r rune) bool {
	return r < utf8.RuneSelf && (isLetter(byte(r)) || unicode.IsDigit(r) || r == '.' || r == '-' || r == '+')
}

func (s *scanner) advance() {
	for s.takeWhile(unicode.IsSpace); strings.HasPrefix(s.rest, "#"); s.takeWhile(unicode.IsSpace) {
		s.takeWhile(func(r rune) bool { return r != '\n' })
	}
	s.token = token{line: s.line, column: s.column}
	switch r, _ := utf8.DecodeRuneInString(s.rest); {
	case s.rest == "":
	case inWord(r):
		s.token.kind, s.token.text = word, s.takeWhile(inWord)
	case strings.ContainsRune("{}<>[]:,;", r):
		s.token.kind, s.token.text = symbol, s.take(1)
	case r == '"' || r == '\'':
		s.quoted(s.take(1)[0])
	case unicode.Is(unicode.Quotation_Mark, r):
		s.failAt(s.token, `unexpected %q: strings take straight quotes, as in "data"`, r)
	case r == '/':
		s.failAt(s.token, "unexpected '/': comments start with #, and paths take quotes")
	default:
		s.failAt(s.token, "unexpected %q", r)
	}
}

// quoted reads a string whose opening quote has been taken.
func (s *scanner) quoted(quote byte) {
	var text []byte
	for s.rest != "" && s.rest[0] != quote && s.rest[0] != '\n' {
		value, size := unescape(s.rest)
		if size == 0 {
			s.failAt(token{line: s.line, column: s.column}, `unknown escape in a string: write a backslash as \\`)
			return
		}
		text = append(text, value...)
		s.take(size)
	}
	switch {
	case s.rest == "" || s.rest[0] != quote:
		s.failAt(s.token, "the string is not closed on its line")
	case !utf8.Valid(text):
		s.failAt(s.token, "the string is not valid UTF-8")
	default:
		s.take(1)
		s.token.kind, s.token.text = quoted, string(text)
	}
}

// unescape returns the first character of a string's text, and the bytes that spell it: none if it is a bad escape.
func unescape(text string) (value string, size int) {
	if text[0] != '\\' {
		_, size = utf8.DecodeRuneInString(text)
		return text[:size], size
	}
	if len(text) > 1 && strings.Contains(`"'?`, text[1:2]) {
		return text[1:2], 2
	}
	// Unlike Go's, an octal escape may have fewer than three digits.
	head := text[1:min(4, len(text))]
	if digits := len(head) - len(strings.TrimLeft(head, "01234567")); digits > 0 {
		code, _ := strconv.ParseUint(head[:digits], 8, 16)
		return string([]byte{byte(code)}), 1 + digits
	}
	r, multibyte, tail, err := strconv.UnquoteChar(text, 0)
	switch {
	case err != nil:
		return "", 0
	case multibyte:
		return string(r), len(text) - len(tail)
	}
	return string([]byte{byte(r)}), len(text) - len(tail)
}
