package message

import (
	"fmt"
	"strconv"
	"strings"
)

// This file finds the word that a user probably meant, and words it for a message.

// longestWord bounds the quadratic work spent on a word that is no name at all.
const longestWord = 256

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// nearest returns the known word closest to word, or "" if none is close.
// Case and separators are ignored, and a tie goes to the first in sorted order.
func nearest(word string, known []string) string {
	typed := fold(word)
	if len(typed) == 0 || len(typed) > longestWord {
		return ""
	}
	limit := max(1, (len(typed)+1)/3)
	best, least := "", limit+2
	for _, candidate := range known {
		meant := fold(candidate)
		d := distance(typed, meant)
		if d > limit || d == max(len(typed), len(meant)) {
			if !abbreviates(typed, meant) && !abbreviates(meant, typed) {
				continue
			}
			d = limit + 1
		}
		if d < least || d == least && candidate < best {
			best, least = candidate, d
		}
	}
	return best
}

// DidYouMean returns a suffix for an error message, such as ` (did you mean "relu"?)`,
// or "" if no known word is close.
func DidYouMean(word string, known []string) string {
	if meant := nearest(word, known); meant != "" {
		return fmt.Sprintf(" (did you mean %q?)", meant)
	}
	return ""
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

func fold(word string) []rune { return []rune(separators.Replace(strings.ToLower(word))) }

func abbreviates(short, long []rune) bool {
	return len(short) >= 3 && strings.HasPrefix(string(long), string(short))
}

// distance counts the insertions, deletions, substitutions and swaps of neighbours that turn a into b.
func distance(a, b []rune) int {
	older, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, above, row = above, row, older
		row[0] = i + 1
		for j := range b {
			substitution := above[j]
			if a[i] != b[j] {
				substitution++
			}
			row[j+1] = min(substitution, above[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
