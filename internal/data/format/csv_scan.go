package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// blanks as a delimiter stands for any run of spaces and tabs.
const blanks = ' '

// record is a row's fields, trimmed and unquoted, and the line on which it starts.
type record struct {
	fields []string
	line   int
}

// csvScanner splits text into records. Unlike encoding/csv it allows blanks around quotes
// and allocates nothing per record. A copy of a csvScanner goes on from the same place.
type csvScanner struct {
	rest      string
	delimiter byte
	linesRead int
	record    record
	err       error
}

// next moves to the next record that is neither empty nor a comment, reusing the last one's fields.
func (s *csvScanner) next() bool {
	for s.rest != "" && s.err == nil {
		if strings.HasPrefix(s.rest, "# ") || strings.HasPrefix(s.rest, "#\n") {
			_, s.rest, _ = strings.Cut(s.rest, "\n")
			s.linesRead++
			continue
		}
		onlyQuotes := strings.HasPrefix(s.rest, "\"\"\n") // How a lone column's missing value is written.
		s.record = record{s.record.fields[:0], s.linesRead + 1}
		for s.err == nil {
			s.record.fields = append(s.record.fields, s.field())
			if len(s.record.fields) > maxColumns {
				s.err = fmt.Errorf("more than the limit of %d columns", maxColumns)
			}
			if !s.skipDelimiter() {
				break
			}
		}
		if s.err == nil && (onlyQuotes || slices.ContainsFunc(s.record.fields, isFilled)) {
			return true
		}
	}
	return false
}

func isFilled(field string) bool { return field != "" }

// skipDelimiter passes what ends a field, and reports whether the record goes on.
func (s *csvScanner) skipDelimiter() bool {
	if s.delimiter == blanks {
		s.rest = s.skipPadding(s.rest)
	}
	if s.rest == "" || s.rest[0] == '\n' {
		s.rest = strings.TrimPrefix(s.rest, "\n")
		s.linesRead++
		return false
	}
	if s.delimiter != blanks {
		s.rest = s.rest[1:]
	}
	return true
}

func (s *csvScanner) skipPadding(text string) string {
	for text != "" && (text[0] == ' ' || text[0] == '\t' && s.delimiter != '\t') {
		text = text[1:]
	}
	return text
}

func (s *csvScanner) endsField(c byte) bool {
	return c == s.delimiter || c == '\n' || c == '\t' && s.delimiter == blanks
}

func (s *csvScanner) field() string {
	s.rest = s.skipPadding(s.rest)
	if strings.HasPrefix(s.rest, `"`) {
		if field, ok := s.quotedField(); ok {
			return field
		}
	}
	end := 0
	for end < len(s.rest) && !s.endsField(s.rest[end]) {
		end++
	}
	field := s.rest[:end]
	s.rest = s.rest[end:]
	return strings.TrimSpace(field)
}

// quotedField reads a field in quotes. If text follows the closing one, the quotes are only text.
func (s *csvScanner) quotedField() (string, bool) {
	end := 1
	for {
		n := strings.IndexByte(s.rest[end:], '"')
		if n < 0 {
			s.err = errors.New("a quote is never closed")
			return "", false
		}
		if end += n + 1; !strings.HasPrefix(s.rest[end:], `"`) {
			break
		}
		end++
	}
	field, rest := s.rest[1:end-1], s.rest[end:]
	if s.delimiter != blanks {
		rest = s.skipPadding(rest)
	}
	if rest != "" && !s.endsField(rest[0]) {
		return "", false
	}
	s.rest = rest
	s.linesRead += strings.Count(field, "\n")
	return strings.TrimSpace(strings.ReplaceAll(field, `""`, `"`)), true
}
