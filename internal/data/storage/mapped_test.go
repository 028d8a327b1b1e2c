package storage

import (
	"bytes"
	"errors"
	"io/fs"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestReleaseKeepsContent(t *testing.T) {
	for _, size := range []int{0, 1, 17 << 20} {
		content := bytes.Repeat([]byte{7}, size)
		f, err := MapFile(testenv.Write(t, t.TempDir(), "data", content))
		if err != nil {
			t.Fatal(err)
		}
		moved := make([]byte, size)
		Move(moved, f.Bytes(), nil, f)
		Release(f)
		if !bytes.Equal(moved, content) || !bytes.Equal(f.Bytes(), content) || f.Holds(content) || f.Holds(f.Bytes()) != (size > 0) {
			t.Errorf("size %d: wrong content or ownership", size)
		}
		if err := errors.Join(f.Close(), f.Close()); err != nil {
			t.Error(err)
		}
	}
}

func TestOpenErrors(t *testing.T) {
	_, err := MapFile(t.TempDir())
	testenv.WantError(t, err, "is a folder")
	if _, err := MapFile(t.TempDir() + "/absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
