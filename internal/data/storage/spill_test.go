package storage

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"unsafe"

	"github.com/latte/latte/internal/judge/testenv"
)

func lowerThreshold(t *testing.T, bytes int) {
	old := SpillThreshold
	SpillThreshold = bytes
	t.Cleanup(func() { SpillThreshold = old })
}

func useFolders(t *testing.T, list ...string) {
	old := spillFolders
	spillFolders = func() []string { return list }
	t.Cleanup(func() { spillFolders = old })
}

func spilled(t *testing.T, s *Spill, expected, size int) (*SpillWriter, []byte) {
	t.Helper()
	want, w := make([]byte, size), s.Create(expected)
	for i := range want {
		want[i] = byte(i * 7)
		_, _ = w.Write(want[i : i+1])
	}
	got, err := w.Finish()
	if err != nil || !bytes.Equal(got, want) || uintptr(unsafe.Pointer(unsafe.SliceData(got)))%8 != 0 && size > 0 {
		t.Fatalf("expecting %d bytes and given %d: got %d, %v", expected, size, len(got), err)
	}
	return w, got
}

func TestOnlyLargeResultsLeaveTheHeap(t *testing.T) {
	lowerThreshold(t, 96)
	var s Spill
	defer func() { _ = s.Close() }()
	for _, c := range []struct {
		expected, size int
		onDisk         bool
	}{{0, 0, false}, {0, 3, false}, {96, 96, false}, {96, 97, true}, {0, 5000, true}, {5000, 5000, true}, {5000, 1, true}} {
		if w, _ := spilled(t, &s, c.expected, c.size); (w.mapping != nil) != c.onDisk {
			t.Errorf("%+v: the file is %v", c, w.mapping)
		} else if c.onDisk {
			if _, err := os.Stat(w.mapping.file.Name()); err == nil {
				t.Errorf("%s still has its name", w.mapping.file.Name())
			}
		}
		if w, _ := spilled(t, nil, c.expected, c.size); w.mapping != nil {
			t.Errorf("%+v: a nil store made a file", c)
		}
	}
}

func TestRetain(t *testing.T) {
	lowerThreshold(t, 0)
	var s Spill
	freed, _ := spilled(t, &s, 0, 10)
	kept, content := spilled(t, &s, 0, 10)
	unfinished := s.Create(10)
	_, _ = unfinished.Write(content)
	if err := s.Retain(content[5:]); err != nil || freed.mapping != nil || unfinished.file != nil || content[1] != 7 {
		t.Errorf("got %v, and %d writers are left", err, len(s.writers))
	}
	if err := s.Close(); err != nil || kept.mapping != nil || s.Close() != nil {
		t.Errorf("closing gave %v", err)
	}
}

func TestWithoutADiskTheHeapServes(t *testing.T) {
	lowerThreshold(t, 0)
	unusable := []string{"", filepath.Join(t.TempDir(), "absent"), testenv.Write(t, t.TempDir(), "file", "")}
	if runtime.GOOS == "linux" {
		unusable = append(unusable, "/dev/shm")
	}
	useFolders(t, unusable...)
	if w, _ := spilled(t, new(Spill), 5, 100); w.mapping != nil {
		t.Errorf("the data went to %s", w.mapping.file.Name())
	}
}

func TestFullDisk(t *testing.T) {
	var s Spill
	defer func() { _ = s.Close() }()
	_, err := s.Create(1 << 60).Write([]byte{1})
	testenv.WantError(t, err, "it needs", "are free", "set TMPDIR")

	lowerThreshold(t, 0)
	for _, size := range []int{1, 1 << 20} { // The first fails only when it is flushed.
		w := s.Create(1)
		_, _ = w.Write([]byte{1})
		_ = w.file.Close() // So that writing fails, as on a disk that fills meanwhile.
		_, _ = w.Write(make([]byte, size))
		_, err = w.Finish()
		testenv.WantError(t, err, "cannot keep the decoded data in", "set TMPDIR")
	}
}
