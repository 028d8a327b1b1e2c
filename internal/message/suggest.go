package message

import (
	"fmt"
	"strings"

	"github.com/hbollon/go-edlib"
)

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
		d := edlib.OSADamerauLevenshteinDistance(string(typed), string(meant)) // A swap of neighbours is one edit.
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

func fold(word string) []rune { return []rune(separators.Replace(strings.ToLower(word))) }

func abbreviates(short, long []rune) bool {
	return len(short) >= 3 && strings.HasPrefix(string(long), string(short))
}
