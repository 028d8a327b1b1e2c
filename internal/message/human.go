package message

import (
	"fmt"
	"strings"
)

// This file writes quantities for people to read.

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
