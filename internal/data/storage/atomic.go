package storage

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// WriteFile is like os.WriteFile, but atomic.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	return Replace(path, perm, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Replace replaces path with what fill writes to a buffered writer, so that a reader, or a crash, finds either
// the whole old content or the whole new. A new file gets perm, less the umask; an old one keeps its permissions,
// and a symbolic link is written through. The draft lies beside the file, named as in ".NAME1234567890".
func Replace(path string, perm fs.FileMode, fill func(io.Writer) error) error {
	if err := replace(path, perm, fill); err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok && strings.HasPrefix(filepath.Base(pathErr.Path), ".") {
			err = pathErr.Err // The draft's name would only confuse.
		}
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func replace(path string, perm fs.FileMode, fill func(io.Writer) error) error {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if old, err := os.Stat(path); err == nil && !old.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	dir := filepath.Dir(path)
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(perm), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { _ = draft.Cleanup() }()
	hold(draft.File)
	w := bufio.NewWriterSize(draft, 1<<16)
	if err := cmp.Or(fill(w), w.Flush()); err != nil {
		return err
	}
	if err := draft.CloseAtomicallyReplace(); err != nil {
		return err
	}
	if folder, err := os.Open(dir); err == nil {
		_, _ = folder.Sync(), folder.Close() // Makes the rename durable, on the file systems that can.
	}
	return nil
}
