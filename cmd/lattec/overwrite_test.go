package main

import (
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestACommandReplacesOnlyItsOwnKindOfFile(t *testing.T) {
	writeTable(t)
	testenv.Write(t, ".", "notes", "mine")
	for own, line := range map[string]string{
		"weights":    "train net.yaml --steps 1 -o",
		"checkpoint": "train net.yaml --steps 1 --checkpoint",
		"page":       "explain net.yaml --time 1ms -o",
		"records":    "tune export",
	} {
		_, stderr := lattec(t, exitUsage, append(strings.Fields(line), "notes")...)
		if wantText(t, stderr, "notes exists and is not a "); read(t, "notes") != "mine" {
			t.Fatalf("%s replaced the notes", line)
		}
		for range 2 {
			lattec(t, 0, append(strings.Fields(line), own)...)
		}
	}
}
