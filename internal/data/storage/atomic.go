package storage

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// This file replaces files so that a reader, or a crash, finds either
// the whole old content or the whole new.

// WriteFile is like os.WriteFile, but atomic.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	return Replace(path, perm, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Replace replaces path with what fill writes to a buffered writer. On an error the old
// file stays. A new file gets perm, less the umask; an old one keeps its permissions,
// and a symbolic link is written through.
func Replace(path string, perm fs.FileMode, fill func(io.Writer) error) error {
	if err := replace(path, perm, fill); err != nil {
		// The temporary file's name would only confuse.
		var pathErr *fs.PathError
		if errors.As(err, &pathErr) && filepath.Ext(pathErr.Path) == tempSuffix {
			err = pathErr.Err
		}
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

const tempSuffix = ".partial"

func replace(path string, perm fs.FileMode, fill func(io.Writer) error) error {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	old, err := os.Stat(path)
	exists := err == nil
	if exists && !old.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	dir := filepath.Dir(path)
	temp, err := os.OpenFile(filepath.Join(dir, "."+rand.Text()+tempSuffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	defer func() { _, _ = temp.Close(), os.Remove(temp.Name()) }() // Both are harmless after success.
	if exists {
		_ = temp.Chmod(old.Mode().Perm()) // Some file systems have no permissions.
	}
	if err := store(temp, fill); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	syncFolder(dir)
	return nil
}

func store(f *os.File, fill func(io.Writer) error) error {
	w := bufio.NewWriterSize(f, 1<<16)
	if err := fill(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return f.Close()
}

// syncFolder makes a rename durable, on the file systems that can.
func syncFolder(dir string) {
	if f, err := os.Open(dir); err == nil {
		_, _ = f.Sync(), f.Close()
	}
}
