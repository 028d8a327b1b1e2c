package format

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// isMissing reports whether a cell holds one of the usual marks for an absent value.
func isMissing(cell string) bool {
	switch cell {
	case "", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "-nan", "null", "NULL", `\N`, "?":
		return true
	}
	return false
}

// isNumber reports whether a cell is a number with either decimal mark.
func isNumber(cell string) bool {
	_, ok := parseNumber(cell, '.')
	if !ok {
		_, ok = parseNumber(cell, ',')
	}
	return ok
}

func isText(cell string) bool { return !isMissing(cell) && !isNumber(cell) }

// parseNumber reads a finite number whose decimal mark is '.' or ','. True is 1, and false 0.
func parseNumber(cell string, mark byte) (float64, bool) {
	switch {
	case isPlain(cell, mark):
	case strings.EqualFold(cell, "true"):
		return 1, true
	case strings.EqualFold(cell, "false"):
		return 0, true
	default:
		if cell = ungroup(strings.Replace(cell, "−", "-", 1), mark); !isPlain(cell, mark) {
			return 0, false
		}
	}
	if mark == ',' {
		cell = strings.Replace(cell, ",", ".", 1)
	}
	v, err := strconv.ParseFloat(cell, 64)
	return v, err == nil && !math.IsInf(v, 0)
}

func isPlain(cell string, mark byte) bool {
	for i := range len(cell) {
		if c := cell[i]; !isDigit(c) && c != mark && c != '-' && c != '+' && c != 'e' && c != 'E' {
			return false
		}
	}
	return cell != ""
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// leadingDigits counts the digits at the start of text.
func leadingDigits(text string) int {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return n
}

// ungroup removes the separators between thousands, where they are properly placed.
func ungroup(cell string, mark byte) string {
	unsigned := strings.TrimLeft(cell, "+-")
	n := leadingDigits(unsigned)
	if n == 0 || n > 3 || unsigned[0] == '0' {
		return cell
	}
	rest := unsigned[n:]
	separator, size := utf8.DecodeRuneInString(rest)
	if separator == rune(mark) || !strings.ContainsRune(".,' ’\u00a0\u202f\u2009", separator) {
		return cell
	}
	for prefix := rest[:size]; strings.HasPrefix(rest, prefix); rest = rest[size+3:] {
		if leadingDigits(rest[size:]) != 3 {
			return cell
		}
	}
	return strings.ReplaceAll(cell[:len(cell)-len(rest)], string(separator), "") + rest
}

// decimalMark tells what a cell shows about the decimal mark: the only mark with which
// it is a number, or that it is one with both but of two values, as "1,234" is.
func decimalMark(cell string) (mark byte, ambiguous bool) {
	if !strings.ContainsAny(cell, ".,") {
		return 0, false
	}
	_, point := parseNumber(cell, '.')
	_, comma := parseNumber(cell, ',')
	switch {
	case point == comma:
		return 0, point
	case point:
		return '.', false
	}
	return ',', false
}
