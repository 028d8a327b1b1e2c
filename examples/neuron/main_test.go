package main

import (
	"os"
	"strings"
	"testing"
)

func TestBothNeuronsLearnTheSame(t *testing.T) {
	python, err := train(t.Context(), "net.yaml")
	if err != nil || python.Metrics["accuracy"] < 0.9 {
		t.Fatal(python, err)
	}
	golang, err := train(t.Context(), "go.yaml")
	if err != nil || golang.Loss != python.Loss {
		t.Errorf("in Go %v, %v; in Python %v", golang, err, python)
	}
}

func TestTheTutorialShowsTheseFiles(t *testing.T) {
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(data), "\r\n", "\n")
	}
	tutorial := read("../../docs/first-neuron.md")
	_, code, _ := strings.Cut(read("distance.go"), ")\n\n")
	for _, shown := range []string{read("neurons.py"), read("net.yaml"), code} {
		if !strings.Contains(tutorial, shown) {
			t.Errorf("the tutorial lacks\n%s", shown)
		}
	}
}
