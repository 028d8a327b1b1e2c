package distribute

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func sample(t testing.TB) []byte {
	t.Helper()
	content, err := os.ReadFile("testdata/version1.params")
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestWorkersShareOneFileAndItsSteps(t *testing.T) {
	const workers, steps = 8, 1000
	path := filepath.Join(t.TempDir(), "params")
	taken := make([]int, steps)
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			f, err := OpenHogwild(path, "net", make([]byte, workers), 10)
			if err != nil {
				t.Error(err)
				return
			}
			f.Params[worker] = 1
			for step, ok := f.Claim(steps); ok; step, ok = f.Claim(steps) {
				taken[step]++
			}
			if err := f.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	if !slices.Equal(taken, append(make([]int, 10), slices.Repeat([]int{1}, steps-10)...)) {
		t.Error("not every step was taken once")
	}
	content, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(filepath.Dir(path))
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 || len(entries) != 1 || !bytes.HasSuffix(content, bytes.Repeat([]byte{1}, workers)) {
		t.Errorf("the folder has %v (%v), and the file ends in %v", entries, err, content[headerBytes:])
	}
}

func TestVersion1(t *testing.T) {
	f, err := OpenHogwild(testenv.Write(t, t.TempDir(), "params", sample(t)), "net", make([]byte, 4), 0)
	if err != nil || string(f.Params) != "abcd" || f.Steps() != 7 {
		t.Fatalf("got %v and %v", f, err)
	}
	if err := f.Close(); err != nil {
		t.Error(err)
	}
}

func TestOtherFilesAreRefusedUntouched(t *testing.T) {
	changed := func(at int, value byte) []byte { return slices.Replace(sample(t), at, at+1, value) }
	for problem, content := range map[string][]byte{
		"is not a file of shared parameters": []byte("notes"),
		"name one that does not exist":       nil,
		"of version 2":                       changed(versionAt, 2),
		"another net":                        changed(netAt, 0),
		"it has 4099 bytes, not 4100":        sample(t)[:4099],
		"steps is negative":                  changed(stepAt+7, 0x80),
	} {
		path := testenv.Write(t, t.TempDir(), "params", content)
		_, err := OpenHogwild(path, "net", make([]byte, 4), 0)
		testenv.WantError(t, err, path, problem)
		if after, _ := os.ReadFile(path); !bytes.Equal(after, content) {
			t.Errorf("%s: the file changed", problem)
		}
	}
	_, err := OpenHogwild(filepath.Join(t.TempDir(), "absent", "params"), "net", nil, 0)
	testenv.WantError(t, err, "cannot create", "no such file")
}

func FuzzOpen(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := OpenHogwild(testenv.Write(t, t.TempDir(), "params", content), "net", make([]byte, 4), 0)
		if err == nil && (len(file.Params) != 4 || file.Steps() < 0 || file.Close() != nil) {
			t.Error("a bad file was accepted")
		}
	})
}
