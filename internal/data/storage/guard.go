package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// ErrChanged is the cause of an error about a file that was written to while it was mapped.
var ErrChanged = errors.New("the file changed while it was in use")

// Guard calls read, which may read the files' bytes on this goroutine. Unless it returns an error, what
// read saw is what the files held when they were mapped. Nil and closed files are passed over.
//
// A write shows in a file's status before it shows in its bytes, so it is enough to look afterwards.
// Looking before as well spares read from bytes that are not those which it has parsed.
func Guard(read func() error, files ...*Mapped) (err error) {
	if err := unchanged(files); err != nil {
		return err
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		failure := recover()
		if changed := unchanged(files); changed != nil {
			err = changed // It explains any other error, or panic.
		} else if failure != nil {
			err = faultIn(files, failure)
		}
	}()
	return read()
}

// faultIn words a fault in a file that seems unchanged, as on a failing disk. Any other panic goes on.
func faultIn(files []*Mapped, failure any) error {
	if fault, ok := failure.(interface{ Addr() uintptr }); ok {
		for _, f := range files {
			if f.covers(fault.Addr()) {
				return fmt.Errorf("%s: cannot read byte %d", f.file.Name(), fault.Addr()-address(f.data))
			}
		}
	}
	panic(failure)
}

func unchanged(files []*Mapped) error {
	for _, f := range files {
		if f != nil && f.file != nil && (f.spoilt.Load() || f.changed()) {
			f.spoilt.Store(true)
			return fmt.Errorf("%s: %w: replace such a file by renaming, as mv does", f.file.Name(), ErrChanged)
		}
	}
	return nil
}

func (f *Mapped) changed() bool {
	var now unix.Stat_t
	then := &f.opened
	switch err := unix.Fstat(int(f.file.Fd()), &now); {
	case err != nil || now.Size != then.Size || now.Mtim != then.Mtim:
		return true
	case now.Ctim == then.Ctim:
		return false
	}
	// cp -p can put the same time of modification back. Only the time of status
	// shows that, but links, permissions, owners and renames move it too.
	var named unix.Stat_t
	renamed := unix.Stat(f.file.Name(), &named) != nil || named.Ino != now.Ino
	return !renamed && now.Nlink == then.Nlink && now.Mode == then.Mode && now.Uid == then.Uid && now.Gid == then.Gid
}

// ReadMapped maps the file at path, and has decode read it under a Guard. It closes the file if
// decode fails. Errors name the file.
func ReadMapped(path string, decode func(content []byte) error) (*Mapped, error) {
	return ReadMappedIn(nil, path, decode)
}

// ReadMappedIn is ReadMapped for a file of files, or with nil of the system.
func ReadMappedIn(files fs.FS, path string, decode func(content []byte) error) (*Mapped, error) {
	f, err := MapIn(files, path)
	if err != nil {
		return nil, err
	}
	err = Guard(func() error {
		if err := decode(f.data); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	}, f)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
