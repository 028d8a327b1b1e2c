package bundle_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/judge/testenv"
)

// cc builds a program of a main and the bundles' globs, and fails the test on any warning.
func cc(t *testing.T, compiler, main string, dirs ...string) string {
	t.Helper()
	program, words := filepath.Join(t.TempDir(), "program"), strings.Fields(compiler)
	args := slices.Concat(words[1:], []string{"-Wall", "-Wextra", "-o", program, main})
	for _, dir := range dirs {
		args = append(append(args, "-I", dir), must(filepath.Glob(filepath.Join(dir, "*.c")))...)
	}
	if printed, err := exec.Command(testenv.Tool(t, words[0]), append(args, "-lm", "-lpthread")...).CombinedOutput(); err != nil || len(printed) > 0 {
		t.Fatalf("%s: %v\n%s", compiler, err, printed)
	}
	return program
}

// numbers runs a command, and returns the numbers on its last line.
func numbers(command ...string) (values []float64, _ error) {
	printed, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, printed)
	}
	lines := strings.Split(strings.TrimSpace(string(printed)), "\n")
	for word := range strings.FieldsSeq(lines[len(lines)-1]) {
		values = append(values, must(strconv.ParseFloat(word, 64)))
	}
	return values, nil
}

// arguments returns the files that the example of the hostile net takes.
func arguments(t *testing.T, dir string, n int) []string {
	inputs, scratch := items(n), t.TempDir()
	return []string{
		filepath.Join(dir, "weights.safetensors"),
		testenv.Write(t, scratch, "x", inputs["x"].Bytes()), testenv.Write(t, scratch, "int", inputs["int"].Bytes()),
	}
}

func example(t *testing.T, dir string, emulator []string, n int, compiler string) ([]float64, error) {
	return numbers(slices.Concat(emulator, []string{cc(t, compiler, filepath.Join(dir, "example", "main.c"), dir)}, arguments(t, dir, n))...)
}

func TestTheExampleInC(t *testing.T) {
	targets := []string{"host", "portable"}
	if runtime.GOARCH == "amd64" {
		targets = append(targets, "amx", "avx512")
	}
	dir, want := write(t, latte.WithBatch(4), latte.WithTargets(targets...)), compiled(t, 4)
	for _, compiler := range []string{"gcc", "gcc -O2 -std=c11 -fsanitize=address,undefined", "clang", "clang -O2"} {
		t.Run(compiler, func(t *testing.T) { near(t, must(example(t, dir, nil, 4, compiler)), want) })
	}
}

func TestCForAnotherArchitecture(t *testing.T) {
	testenv.Tool(t, "aarch64-linux-gnu-gcc")
	dir := write(t, latte.WithTargets("neon", "host"))
	near(t, must(example(t, dir, []string{testenv.Tool(t, "qemu-aarch64")}, 1, "aarch64-linux-gnu-gcc -static")), compiled(t, 1))
}

func TestCRefusesBadInput(t *testing.T) {
	dir, other := write(t), write(t, latte.WithSeed(1))
	program, files := cc(t, "cc", filepath.Join(dir, "example", "main.c"), dir), arguments(t, dir, 1)
	_, err := numbers(program, filepath.Join(other, "weights.safetensors"), files[1], files[2])
	testenv.WantError(t, err, "the weights are damaged")
	_, err = numbers(program, files[0], files[1], testenv.Write(t, t.TempDir(), "int", "\x04\x00\x00\x00\x00\x00\x00\x00"))
	testenv.WantError(t, err, "out of range")
	_, err = numbers(program, files[0], files[2], files[2])
	testenv.WantError(t, err, "has the wrong size")
}

func TestTwoBundlesOnManyThreads(t *testing.T) {
	first, second := write(t, latte.WithBatch(4)), write(t, latte.WithBatch(4), latte.WithSeed(7), latte.WithPrefix("other"))
	program := cc(t, "cc -O2", filepath.Join("testdata", "two.c"), first, second)
	got := must(numbers(slices.Concat([]string{program, filepath.Join(second, "weights.safetensors")}, arguments(t, first, 4))...))
	near(t, got, append(compiled(t, 4), compiled(t, 4, latte.WithSeed(7))...))

	symbols := must(exec.Command(testenv.Tool(t, "nm"), "-D", "--defined-only", must(filepath.Glob(filepath.Join(first, "lib", "*", "*.so")))[0]).Output())
	for line := range strings.Lines(string(symbols)) {
		if !strings.Contains(line, " "+prefix+"_") {
			t.Errorf("a symbol lacks the prefix: %s", line)
		}
	}
}
