package export

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/serve"
)

// folder gathers a bundle's files out of sight, and then takes the place of its destination.
// It keeps its first error, so that code that adds files checks none.
type folder struct {
	destination, staged string
	state               state
	old                 map[string]serve.BundleFile // the files of the bundle that it replaces
	files               map[string]serve.BundleFile
	err                 error
}

// state is what lies at a destination.
type state int

const (
	missing state = iota
	empty
	bundled
)

// checkDestination returns the error that Write would for dir, before any work is done.
func checkDestination(dir string) error {
	_, _, err := inspect(dir)
	return err
}

func inspect(dir string) (state, map[string]serve.BundleFile, error) {
	if dir == "" {
		return 0, nil, errors.New("a bundle needs the name of a folder")
	}
	entries, err := os.ReadDir(dir)
	switch _, absent := os.Lstat(dir); {
	case errors.Is(absent, fs.ErrNotExist):
		return missing, nil, nil
	case err != nil:
		return 0, nil, fmt.Errorf("cannot write a bundle: %w", err)
	case !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !isStaged(e.Name()) }):
		return empty, nil, nil
	}
	var old map[string]serve.BundleFile
	text, err := serve.ReadManifest(os.DirFS(dir))
	if err == nil {
		old, err = serve.Listed(text)
	}
	if err != nil {
		return 0, nil, fmt.Errorf("%s is not empty, and is left as it is: %w", dir, err)
	}
	return bundled, old, nil
}

const stagedSuffix = ".partial"

// isStaged tells what a build that was killed has left behind.
func isStaged(name string) bool {
	return strings.HasPrefix(name, ".") && strings.HasSuffix(name, stagedSuffix)
}

func stage(dir string) (f *folder, err error) {
	f = &folder{files: map[string]serve.BundleFile{}}
	if f.state, f.old, err = inspect(dir); err != nil {
		return nil, err
	}
	if f.destination, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if resolved, err := filepath.EvalSymlinks(f.destination); err == nil {
		f.destination = resolved
	}
	parent := filepath.Dir(f.destination)
	if f.state == empty {
		parent = f.destination // It may be a mount point or someone's working directory, and so must stay.
	}
	f.staged = filepath.Join(parent, "."+rand.Text()+stagedSuffix)
	if err := os.MkdirAll(f.staged, 0o777); err != nil {
		return nil, writeError(dir, err)
	}
	return f, nil
}

// add writes a file, whose name has slashes.
func (f *folder) add(name string, content []byte) {
	f.files[name] = serve.DescribeFile(content)
	path := filepath.Join(f.staged, name)
	if f.err != nil {
		return
	}
	err := os.MkdirAll(filepath.Dir(path), 0o777)
	if err == nil {
		err = storage.WriteFile(path, content, 0o666)
	}
	if err != nil {
		f.err = writeError(filepath.Join(f.destination, name), err)
	}
}

// writeError names the file that the caller asked for, and not the staged one.
func writeError(path string, err error) error {
	if cause, ok := errors.AsType[syscall.Errno](err); ok {
		err = cause
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

func (f *folder) commit(manifest []byte) error {
	if f.add(serve.ManifestFile, manifest); f.err != nil {
		return f.err
	}
	switch f.state {
	case missing:
		return os.Rename(f.staged, f.destination)
	case empty:
		return f.moveUp()
	}
	if err := f.adoptStrangers(); err != nil {
		return fmt.Errorf("cannot replace %s and keep the other files in it: %w", f.destination, err)
	}
	if exchange(f.staged, f.destination) == nil {
		return nil
	}
	return f.swap()
}

// moveUp moves the manifest last, since without it the folder is no bundle.
func (f *folder) moveUp() error {
	move := func(name string) error {
		return os.Rename(filepath.Join(f.staged, name), filepath.Join(f.destination, name))
	}
	entries, err := os.ReadDir(f.staged)
	for _, entry := range entries {
		if err == nil && entry.Name() != serve.ManifestFile {
			err = move(entry.Name())
		}
	}
	if err != nil {
		return err
	}
	return move(serve.ManifestFile)
}

// adoptStrangers links into the new bundle every file that someone has added to the old one.
func (f *folder) adoptStrangers() error {
	info, err := os.Stat(f.destination)
	if err != nil {
		return err
	}
	_ = os.Chmod(f.staged, info.Mode().Perm()) // Some file systems have no permissions.
	return fs.WalkDir(os.DirFS(f.destination), ".", func(name string, entry fs.DirEntry, err error) error {
		if _, listed := f.old[name]; err != nil || entry.IsDir() || listed || name == serve.ManifestFile {
			return err
		}
		path := filepath.Join(f.staged, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		return os.Link(filepath.Join(f.destination, name), path)
	})
}

// swap is exchange in two steps, for a system that cannot do it in one.
func (f *folder) swap() error {
	aside := f.staged + ".old"
	if err := os.Rename(f.destination, aside); err != nil {
		return err
	}
	if err := os.Rename(f.staged, f.destination); err != nil {
		return cmp.Or(os.Rename(aside, f.destination), err)
	}
	f.staged = aside
	return nil
}

// discard removes what is left out of sight: an unfinished bundle, or the one that was replaced.
func (f *folder) discard() { _ = os.RemoveAll(f.staged) }
