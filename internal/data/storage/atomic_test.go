package storage

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func wantOnly(t *testing.T, path, content string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != content {
		t.Errorf("content %q (%v), want %q", got, err, content)
	}
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestFailureKeepsTheOldFile(t *testing.T) {
	path := testenv.Write(t, t.TempDir(), "weights", "old")
	err := Replace(path, 0o666, func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<20))
		return errors.New("disk full")
	})
	testenv.WantError(t, err, path, "disk full")
	wantOnly(t, path, "old")
}

func TestLinksAndPermissionsSurvive(t *testing.T) {
	path, link := testenv.Write(t, t.TempDir(), "weights", "old"), filepath.Join(t.TempDir(), "link")
	if err := errors.Join(os.Symlink(path, link), WriteFile(link, []byte("new"), 0o666)); err != nil {
		t.Fatal(err)
	}
	wantOnly(t, path, "new")
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v, want 0600", info.Mode())
	}
}

func TestBadPaths(t *testing.T) {
	dir := t.TempDir()
	testenv.WantError(t, WriteFile(dir, nil, 0o666), "not a regular file")
	testenv.WantError(t, WriteFile(dir+"/no/file", nil, 0o666), "cannot write "+dir+"/no/file: no such file")
}
