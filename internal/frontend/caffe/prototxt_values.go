package caffe

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// fieldType reads the fields of one type.
type fieldType[T any] struct {
	description string
	read        func(*field) (T, bool)
}

var (
	messages = fieldType[*textMessage]{"a message in braces", func(f *field) (*textMessage, bool) { return f.message, f.message != nil }}
	texts    = fieldType[string]{"a string in quotes", func(f *field) (string, bool) { return f.value.text, f.value.kind == quoted }}
	words    = bare("a word without quotes", func(text string) (string, bool) { return text, true })
	integers = bare("a whole number that fits 32 bits", func(text string) (int, bool) {
		n, err := strconv.ParseInt(text, 0, 32)
		return int(n), err == nil && !strings.Contains(text, "_")
	})
	floats = bare("a finite number", func(text string) (float64, bool) {
		x, err := strconv.ParseFloat(strings.TrimSuffix(strings.ToLower(text), "f"), 64)
		return x, err == nil && math.Abs(x) <= math.MaxFloat64 && !strings.Contains(text, "_")
	})
	truths = bare("true or false", func(text string) (bool, bool) {
		truth, err := strconv.ParseBool(text)
		return truth, err == nil
	})
)

// bare is a type whose values have no quotes.
func bare[T any](description string, parse func(string) (T, bool)) fieldType[T] {
	return fieldType[T]{description, func(f *field) (T, bool) {
		value, ok := parse(f.value.text)
		return value, ok && f.value.kind == word
	}}
}

func convert[T any](m *textMessage, fields []*field, t fieldType[T]) (values []T) {
	for _, f := range fields {
		value, ok := t.read(f)
		switch {
		case ok:
			values = append(values, value)
		case f.message != nil:
			m.failOn(f.line, "%s is a message, but must be %s", f.name, t.description)
		default:
			m.failOn(f.line, "%s is %s, but must be %s", f.name, f.value, t.description)
		}
	}
	return values
}

func single[T any](m *textMessage, name string, t fieldType[T], otherwise T) T {
	return append(convert(m, m.one(name), t), otherwise)[0]
}

// String returns a string, or "".
func (m *textMessage) String(name string) string { return single(m, name, texts, "") }

// Strings returns the values of a repeated field of strings.
func (m *textMessage) Strings(name string) []string { return convert(m, m.all(name), texts) }

// Int returns an integer, or otherwise.
func (m *textMessage) Int(name string, otherwise int) int {
	return single(m, name, integers, otherwise)
}

// Ints returns the values of a repeated field of integers.
func (m *textMessage) Ints(name string) []int { return convert(m, m.all(name), integers) }

// Float returns a number, or otherwise.
func (m *textMessage) Float(name string, otherwise float64) float64 {
	return single(m, name, floats, otherwise)
}

// Floats returns the values of a repeated field of numbers.
func (m *textMessage) Floats(name string) []float64 { return convert(m, m.all(name), floats) }

// Bool returns a truth value, or otherwise.
func (m *textMessage) Bool(name string, otherwise bool) bool {
	return single(m, name, truths, otherwise)
}

// Bools returns the values of a repeated field of truth values.
func (m *textMessage) Bools(name string) []bool { return convert(m, m.all(name), truths) }

// Word returns a value of an enum whose values are not known, or "".
func (m *textMessage) Word(name string) string { return single(m, name, words, "") }

// Enum returns one of values, which the file gives by name or by position, or otherwise.
func (m *textMessage) Enum(name, otherwise string, values ...string) string {
	return single(m, name, bare("one of "+strings.Join(values, ", "), func(text string) (string, bool) {
		if n, err := strconv.Atoi(text); err == nil && 0 <= n && n < len(values) {
			return values[n], true
		}
		return text, slices.Contains(values, text)
	}), otherwise)
}
