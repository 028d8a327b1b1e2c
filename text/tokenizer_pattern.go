package text

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// maxMatchTime ends one match of a pattern that backtracks without end.
const maxMatchTime = 5 * time.Second

// A pattern returns the start and the end of each of its matches, in bytes.
type pattern func(text string) ([][]int, error)

// patternFile is a pattern as a tokenizer.json has it.
type patternFile struct{ String, Regex *string }

func (f patternFile) parse() (pattern, error) {
	switch {
	case f.Regex != nil:
		return regex(*f.Regex)
	case f.String != nil:
		return literal(*f.String), nil
	}
	return nil, errors.New("its pattern is neither a String nor a Regex")
}

func literal(word string) pattern {
	return func(text string) (matches [][]int, _ error) {
		for at := 0; word != ""; {
			skip := strings.Index(text[at:], word)
			if skip < 0 {
				break
			}
			at += skip + len(word)
			matches = append(matches, []int{at - len(word), at})
		}
		return matches, nil
	}
}

// characters matches each character of a kind by itself.
func characters(is func(rune) bool) pattern {
	return func(text string) (matches [][]int, _ error) {
		for at, r := range text {
			if is(r) {
				matches = append(matches, []int{at, at + utf8.RuneLen(r)})
			}
		}
		return matches, nil
	}
}

// regex compiles an expression that was written for Oniguruma, in which ^ and $ match at each line.
func regex(source string) (pattern, error) {
	if construct := foreignSyntax(source); construct != "" {
		return nil, fmt.Errorf("its pattern has %s, which is not supported", construct)
	}
	re, err := regexp2.Compile(source, regexp2.Multiline)
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = maxMatchTime
	return func(text string) ([][]int, error) {
		matches, err := re.FindAllStringIndex(text, -1)
		if err != nil {
			return nil, fmt.Errorf("the tokenizer's pattern %.60q: %w", source, err)
		}
		return matches, nil
	}, nil
}

// foreignSyntax names the first construct that regexp2 would accept, but read in another way than Oniguruma does.
func foreignSyntax(source string) string {
	inClass, inCount := false, false
	for i := 0; i < len(source); i++ {
		switch rest := source[i:]; {
		case strings.HasPrefix(rest, `\h`), strings.HasPrefix(rest, `\H`):
			return rest[:2]
		case rest[0] == '\\':
			i++
		case inClass && rest[0] == '[', inClass && strings.HasPrefix(rest, "&&"):
			return "a class of characters within another"
		case rest[0] == '[', rest[0] == ']':
			inClass = rest[0] == '['
		case inClass:
		case strings.HasPrefix(rest, "{,"), inCount && strings.HasPrefix(rest, "}+"):
			return "a count of the form {,n} or {m,n}+"
		case strings.HasPrefix(rest, "(?m"):
			return "the flag m"
		case rest[0] == '{':
			inCount = len(rest) > 1 && rest[1] >= '0' && rest[1] <= '9'
		}
	}
	return ""
}

// parseReplace reads the normalizer, or the decoder, that puts a text in place of each match.
func parseReplace(p part) (rewrite, error) {
	var o struct {
		Pattern patternFile `json:"pattern"`
		Content string      `json:"content"`
	}
	if err := p.decode(&o); err != nil {
		return nil, err
	}
	find, err := o.Pattern.parse()
	return func(text string) (string, error) {
		matches, err := find(text)
		var out strings.Builder
		done := 0
		for _, m := range matches {
			out.WriteString(text[done:m[0]])
			out.WriteString(o.Content)
			done = m[1]
		}
		return out.String() + text[done:], err
	}, err
}
