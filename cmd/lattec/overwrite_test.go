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

func TestRunKeepsAnInputThatHasAnOutputsName(t *testing.T) {
	enterJobFolder(t)
	input := read(t, "x.npy")
	testenv.Write(t, "data", "y.npy", input)
	_, stderr := lattec(t, exitUsage, "run", "net.yaml", "--input", "x=data/y.npy", "-o", "./data/../data")
	if wantText(t, stderr, `the output "y" would replace`, `the input "x"`); read(t, "data/y.npy") != input {
		t.Error("the input was replaced")
	}
}
