package text

import (
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestMain(m *testing.M) { testenv.MainUnoptimised(m) }

// must is for what a test only prepares.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// recorded reads what testdata/record.py wrote.
func recorded[T any](t testing.TB, file string) (value T) {
	t.Helper()
	succeed(t, json.Unmarshal(must(os.ReadFile("testdata/"+file)), &value))
	return value
}

// copyOf returns a copy of a model of testdata, with some files added or replaced.
func copyOf(t testing.TB, model string, files map[string]string) string {
	dir := t.TempDir()
	succeed(t, os.CopyFS(dir, os.DirFS("testdata/"+model)))
	for name, content := range files {
		testenv.Write(t, dir, name, content)
	}
	return dir
}

func wantClose[A, B float32 | float64](t testing.TB, what string, got []A, want []B, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d values, want %d", what, len(got), len(want))
	}
	for i := range got {
		if !(math.Abs(float64(got[i])-float64(want[i])) <= tolerance) {
			t.Fatalf("%s: value %d is %v, want %v", what, i, got[i], want[i])
		}
	}
}
