package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/latte/latte/internal/message"
)

// spillFolders lists where a file may go, the best first. On many systems /tmp is memory, and /var/tmp is not.
var spillFolders = func() []string {
	cache, _ := os.UserCacheDir()
	return []string{os.TempDir(), "/var/tmp", cache}
}

// The types that Linux gives to file systems in memory. macOS has none such.
const tmpfs, ramfs = 0x01021994, 0x858458f6

// createOnDisk returns a nameless file in the first folder that is on a disk and can be written.
// It returns nil if there is no such folder, since memory may yet be enough.
func createOnDisk(size int) (*os.File, error) {
	for _, folder := range spillFolders() {
		var disk unix.Statfs_t
		if unix.Statfs(folder, &disk) != nil || inMemory(int64(disk.Type)) { //nolint:unconvert // The type differs between systems.
			continue
		}
		file, err := os.CreateTemp(folder, "latte-data-")
		if err != nil {
			continue
		}
		err = os.Remove(file.Name())
		// A file system that does not know its size gives 0 blocks.
		if free := int64(disk.Bavail) * int64(disk.Bsize); err == nil && disk.Blocks > 0 && free < int64(size) { //nolint:unconvert // Likewise.
			err = fmt.Errorf("it needs %s, and %s are free", message.Bytes(int64(size)), message.Bytes(free))
		}
		if err != nil {
			return nil, errors.Join(blameFolder(file.Name(), err), file.Close())
		}
		return file, nil
	}
	return nil, nil
}

func inMemory(fileSystem int64) bool { return fileSystem == tmpfs || fileSystem == ramfs }

// blameFolder names the folder and its setting in place of the file, which the user never sees.
func blameFolder(file string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot keep the decoded data in %s (%w): set TMPDIR to a folder on a disk with room", filepath.Dir(file), err)
}
