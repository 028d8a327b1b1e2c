package neuron

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-python/gpython/py"
)

// newerSyntax lists what Python has gained since the parser's grammar, with what to write instead.
var newerSyntax = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`\b\d+_\d`), "write numbers without underscores"},
	{regexp.MustCompile(`^\s*[\w.]+\s*:\s*\w[\w.\[\], ]*=[^=]`), "leave out the variable's annotation"},
	{regexp.MustCompile(`:=`), "assign in a statement of its own, without :="},
	{regexp.MustCompile(`\S\s*@`), "there is no @: sum the products in a for loop"},
	{regexp.MustCompile(`^\s*match\s.*:`), "write if and elif in place of match"},
}

func (s *source) syntaxError(err error) error {
	var exception *py.Exception
	if !errors.As(err, &exception) {
		return s.errorAt(1, 0, "invalid syntax")
	}
	line, _ := exception.Dict["lineno"].(py.Int)
	offset, _ := exception.Dict["offset"].(py.Int)
	failure := s.errorAt(int(line), int(offset)-1, "invalid syntax")
	if args, _ := exception.Args.(py.Tuple); len(args) > 0 && exception.Base == py.SyntaxError {
		if detail := fmt.Sprint(args[0]); detail != failure.message {
			failure.message += ": " + detail
		}
	}
	if strings.Contains(failure.message, "EOF") {
		return cmp.Or(s.unclosedBracket(), failure)
	}
	if s.indentsWithoutCause(failure.line) {
		failure.message = "invalid syntax: unexpected indent"
	}
	for _, newer := range newerSyntax {
		if at := newer.pattern.FindStringIndex(s.lines[failure.line-1]); at != nil {
			failure.message = "invalid syntax: " + newer.advice
			break
		}
	}
	return failure
}

// code returns a line, numbered from 1, without its comment.
func (s *source) code(line int) string {
	code, _, _ := strings.Cut(s.lines[line-1], "#")
	return strings.TrimRight(code, " \t")
}

// unclosedBracket blames the first bracket that nothing closes, since the parser notices only at the end of the text.
func (s *source) unclosedBracket() (first *sourceError) {
	depth := 0
	for line := 1; line <= len(s.lines); line++ {
		for offset, r := range s.code(line) {
			if strings.ContainsRune("([{", r) {
				if depth++; depth == 1 {
					first = s.errorAt(line, offset, fmt.Sprintf("invalid syntax: a %c is never closed", r))
				}
			} else if strings.ContainsRune(")]}", r) {
				depth = max(depth-1, 0)
			}
		}
	}
	if depth == 0 {
		return nil
	}
	return first
}

// indentsWithoutCause reports whether a line is indented further than a whole statement before it.
func (s *source) indentsWithoutCause(line int) bool {
	indent := func(code string) int { return len(code) - len(strings.TrimLeft(code, " \t")) }
	for before := line - 1; before > 0; before-- {
		if code := s.code(before); code != "" {
			open := strings.ContainsAny(code[len(code)-1:], ":\\") || (&source{lines: s.lines[:before]}).unclosedBracket() != nil
			return !open && indent(s.code(line)) > indent(code)
		}
	}
	return false
}
