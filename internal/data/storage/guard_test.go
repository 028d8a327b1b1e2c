package storage

import (
	"bytes"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestGuard(t *testing.T) {
	old, other, then := bytes.Repeat([]byte{1}, 1<<16), bytes.Repeat([]byte{2}, 1<<16), time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		act  func(path string) error
		want error
	}{
		"truncated":   {func(path string) error { return os.Truncate(path, 1) }, ErrChanged},
		"overwritten": {func(path string) error { return os.WriteFile(path, other, 0) }, ErrChanged},
		"overwritten, with its time put back": {func(path string) error {
			time.Sleep(20 * time.Millisecond) // The clock of a file system ticks coarsely.
			return errors.Join(os.WriteFile(path, other, 0), os.Chtimes(path, then, then))
		}, ErrChanged},
		"replaced":       {func(path string) error { return WriteFile(path, other, 0o666) }, nil},
		"renamed":        {func(path string) error { return os.Rename(path, path+".old") }, nil},
		"linked":         {func(path string) error { return os.Link(path, path+".old") }, nil},
		"removed":        {os.Remove, nil},
		"made read-only": {func(path string) error { return os.Chmod(path, 0o400) }, nil},
	} {
		path := testenv.Write(t, t.TempDir(), "data", old)
		timeErr := os.Chtimes(path, then, then)
		f, err := MapFile(path)
		if err := errors.Join(timeErr, err); err != nil {
			t.Fatal(err)
		}
		var seen []byte
		err = Guard(func() error {
			err := c.act(path)
			seen = bytes.Clone(f.Bytes())
			return err
		}, nil, f)
		if !errors.Is(err, c.want) || err == nil && !bytes.Equal(seen, old) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
		_ = f.Close()
	}
}

func TestGuardHidesNoBug(t *testing.T) {
	defer func() {
		if failure := recover(); failure != "bug" {
			t.Errorf("recovered %v", failure)
		}
	}()
	_ = Guard(func() error { panic("bug") })
}
