package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

const textModels = "../../text/testdata/"

func TestFilesOfTexts(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"plain.txt": "the cat\n\nsat\n", "windows.txt": "\ufeffthe cat\r\n\r\nsat", "quoted.JSONL": "\"the \\u0063at\"\r\n\"\"\n\n \"sat\"\n",
	} {
		if texts, err := readTexts(testenv.Write(t, dir, name, content)); err != nil || !slices.Equal(texts, []string{"the cat", "", "sat"}) {
			t.Errorf("%s has %q: %v", name, texts, err)
		}
	}
	_, stderr := lattec(t, exitFailure, "tokenize", textModels+"bert", testenv.Write(t, dir, "objects.jsonl", "\"a\"\nnull\n"))
	wantText(t, stderr, "objects.jsonl:2", "JSON string")
	ids := lattecJSON(t, "tokenize", textModels+"bert", filepath.Join(dir, "plain.txt"))["ids"].([]any)
	if len(ids) != 3 || fmt.Sprint(ids[1]) != "[0 1]" {
		t.Errorf("the ids are %v", ids)
	}
	_, stderr = lattec(t, exitUsage, "embed", textModels+"bert", filepath.Join(dir, "plain.txt"), "-o", filepath.Join(dir, "plain.txt"))
	wantText(t, stderr, "is not an array")
}

func TestAConvertedModelKeepsItsWeights(t *testing.T) {
	testenv.Unoptimised(t)
	dir := t.TempDir()
	ids := testenv.Write(t, dir, "ids.csv", "3,4,5\n")
	lattec(t, 0, "convert", textModels+"gpt2", "-o", dir)
	want, _ := lattec(t, 0, "run", textModels+"gpt2", "--input", ids, "--cut", "positions")
	if got, _ := lattec(t, 0, "run", dir, "--input", ids, "--cut", "positions"); got != want {
		t.Errorf("it gives %s, want %s", got, want)
	}
}

func TestABundleGeneratesAsItsModelDoes(t *testing.T) {
	testenv.Long(t)
	testenv.Unoptimised(t)
	bundle := filepath.Join(t.TempDir(), "bundle")
	generate := func(model string, flags ...string) string {
		return fmt.Sprint(lattecJSON(t, append([]string{"generate", model, "--raw", "--prompt", "the cat", "--ignore-end", "--temperature", "0"}, flags...)...)["ids"])
	}
	want := generate(textModels+"llama", "--context", "20")
	lattec(t, 0, "build", textModels+"llama", "-o", bundle, "--context", "20")
	t.Setenv("CC", "/no/compiler")
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	if got := generate(bundle); got != want {
		t.Errorf("the tokens are %s, want %s", got, want)
	}
}

func TestATextBundleNeedsNoCompiler(t *testing.T) {
	testenv.Long(t)
	dir := t.TempDir()
	lines, bundle := testenv.Write(t, dir, "lines.txt", "the cat sat on the mat, and the other cats didn't sit at all\nsat\n"), filepath.Join(dir, "bundle")
	testenv.Unoptimised(t)
	lattec(t, 0, "build", textModels+"bert", "-o", bundle, "--context", "9")
	t.Setenv("CC", "/no/compiler")
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	if result := lattecJSON(t, "embed", bundle, lines, "-o", filepath.Join(dir, "out.npy")); result["items"] != 2.0 || result["tokens"].(float64) > 9+5 {
		t.Errorf("the result is %v", result)
	}
	testenv.Write(t, bundle, "tokenizer.json", `{"model": {"type": "WordLevel", "vocab": {}}}`)
	_, stderr := lattec(t, exitFailure, "embed", bundle, lines, "-o", filepath.Join(dir, "out.npy"))
	wantText(t, stderr, "damaged", "tokenizer.json")
}
