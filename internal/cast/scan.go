package cast

import (
	"fmt"
	"regexp"
	"strings"
)

// token is a token of a template. The parser drops comments and directives,
// and some spellings, so the tree takes its words from these instead.
type token struct {
	text  string
	gap   string // "", " " or "\n"
	line  int
	notes []Stmt // the comments, directives and blank lines above it
}

func isLetter(c byte) bool {
	return c == '_' || c == '$' || c|0x20 >= 'a' && c|0x20 <= 'z' || c >= 0x80
}
func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isIdentifier(text string) bool { return text != "" && isLetter(text[0]) }
func isHole(text string) bool       { return len(text) > 1 && text[0] == '$' }

var (
	numberPattern    = regexp.MustCompile(`^\.?\d(?:[eEpP][+-]|[\w.])*`)
	quotedPattern    = regexp.MustCompile(`^(?:"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')`)
	directivePattern = regexp.MustCompile(`^#(?:\\\n|/\*(?s:.*?)\*/|[^\n])*`)
	operators        = strings.Fields("<<= >>= ... -> ++ -- << >> <= >= == != && || += -= *= /= %= &= ^= |=")
)

// tokenLength returns the length of the token or the one space that starts text.
func tokenLength(text string) int {
	switch c := text[0]; {
	case isLetter(c):
		n := 1
		for n < len(text) && (isLetter(text[n]) || isDigit(text[n])) {
			n++
		}
		return n
	case isDigit(c) || c == '.' && len(text) > 1 && isDigit(text[1]):
		return len(numberPattern.FindString(text))
	case c == ' ':
		return 1
	case c == '"' || c == '\'':
		return max(1, len(quotedPattern.FindString(text)))
	}
	for _, op := range operators {
		if strings.HasPrefix(text, op) {
			return len(op)
		}
	}
	return 1
}

// scanner splits a template into tokens.
type scanner struct {
	file     string
	tokens   []token
	next     token
	newlines int // since the last token or note
}

// scan returns a template's tokens, and an empty one to hold the last notes.
func scan(file, source string) ([]token, error) {
	source = strings.ReplaceAll(strings.TrimPrefix(source, "\ufeff"), "\r\n", "\n")
	s := scanner{file: file, next: token{line: 1}, newlines: 1}
	for source != "" {
		n := s.step(source)
		if n == 0 {
			return nil, fmt.Errorf("%s:%d: this comment never ends", file, s.next.line)
		}
		s.next.line += strings.Count(source[:n], "\n")
		source = source[n:]
	}
	return append(s.tokens, s.next), nil
}

// step takes what starts rest, and returns its length.
func (s *scanner) step(rest string) int {
	switch {
	case rest[0] == '\n':
		s.next.gap = "\n"
		if s.newlines++; s.newlines == 2 {
			s.next.notes = append(s.next.notes, blank{})
		}
		return 1
	case strings.IndexByte(" \t\r\f\v", rest[0]) >= 0:
		s.space()
		return 1
	case strings.HasPrefix(rest, "//"):
		text, _, _ := strings.Cut(rest, "\n")
		s.comment(strings.TrimRight(text, "\\ \t"))
		return len(text)
	case strings.HasPrefix(rest, "/*"):
		end := strings.Index(rest[2:], "*/")
		if end < 0 {
			return 0
		}
		s.comment(rest[:end+4])
		return end + 4
	case rest[0] == '#':
		text := directivePattern.FindString(rest)
		s.directive(text)
		return len(text)
	}
	s.next.text = rest[:tokenLength(rest)]
	s.tokens = append(s.tokens, s.next)
	n := len(s.next.text)
	s.next, s.newlines = token{line: s.next.line}, 0
	return n
}

func (s *scanner) space() {
	if s.next.gap == "" {
		s.next.gap = " "
	}
}

func (s *scanner) comment(text string) {
	lines := strings.Split(text, "\n")
	for i, line := range lines[1:] {
		lines[i+1] = strings.TrimRight(" "+strings.TrimSpace(line), " ")
	}
	owner := &s.next
	if n := len(s.tokens); n > 0 && s.tokens[n-1].line == s.next.line && s.tokens[n-1].text == ";" {
		owner = &s.tokens[n-1]
	}
	owner.notes = append(owner.notes, comment(lines))
	s.newlines = 0
	s.space()
}

// directive keeps a preprocessor line for the C compiler, with its holes.
func (s *scanner) directive(text string) {
	at := origin{s.file, s.next.line}
	var line phrase
	for gap := ""; text != ""; {
		n := tokenLength(text)
		switch {
		case text[0] == ' ' || text[0] == '\t':
			gap = " "
		case isHole(text[:n]):
			line, gap = append(line, word{gap: gap, expr: hole{text[1:n], at}}), ""
		default:
			line, gap = append(line, word{gap: gap, text: text[:n]}), ""
		}
		text = text[n:]
	}
	s.next.notes = append(s.next.notes, at, directive{line})
	s.newlines = 0
}
