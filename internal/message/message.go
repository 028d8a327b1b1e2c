// Package message words the parts that errors and reports share: quantities, shapes,
// lists of names, and the word that a user probably meant.
package message

import (
	"fmt"
	"strconv"
	"strings"
)

// Scaled writes a count with a decimal prefix, as in "4.2 MB".
func Scaled(count float64, unit string) string {
	prefixes := []string{"", "k", "M", "G", "T", "P"}
	for len(prefixes) > 1 && count >= 999.5 {
		count, prefixes = count/1000, prefixes[1:]
	}
	return strings.TrimSpace(fmt.Sprintf("%.3g %s%s", count, prefixes[0], unit))
}

// Bytes writes a size.
func Bytes(n int64) string { return Scaled(float64(n), "B") }

// Shape writes a shape as in "1x3x224x224".
func Shape(shape []int) string {
	if len(shape) == 0 {
		return "scalar"
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", "x")
}

// List quotes the first few of some names, for a message.
func List(names []string) string {
	const shown = 4
	var quoted []string
	for _, name := range names[:min(shown, len(names))] {
		quoted = append(quoted, strconv.Quote(name))
	}
	text := strings.Join(quoted, ", ")
	if len(names) > shown {
		text += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return text
}
