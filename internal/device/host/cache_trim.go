package host

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// The cache keeps its kernels within a size, by dropping those that have gone unused for longest.
//
// A kernel's modification time is that of its last use. The file v1/size holds the kernels' total,
// so that only the Put that passes the limit has to list them. That one drops kernels until a
// quarter of the room is free: with a limit of 100 MB, it leaves 75 MB. A program that needs one of
// them meanwhile has its payload in hand already, or compiles it again.

const defaultCacheSize = 1e9

// kernelKinds lists the kinds of entry that may be dropped. The others, such as tuning records, are small and costly.
var kernelKinds = []string{"cpu", "cuda", "opencl"}

// touch records the use of a kernel, to the minute, so that starts in quick succession write nothing.
func touch(key CacheKey, path string, modified time.Time) {
	if now := time.Now(); now.Sub(modified) > time.Minute && slices.Contains(kernelKinds, key.Kind) {
		_ = os.Chtimes(path, now, now) // a read-only cache does not grow either
	}
}

// grow counts a new kernel, and keeps the cache within its limit.
func (c *Cache) grow(bytes int64) error {
	unlock, err := lockFolder(filepath.Join(c.dir, version))
	if err != nil {
		return err
	}
	defer unlock()
	tally, err := os.OpenFile(filepath.Join(c.dir, version, "size"), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = tally.Close() }()
	var total int64
	unknown := binary.Read(tally, binary.LittleEndian, &total) != nil || total < 0
	// Cleaning leaves the total too high, which only brings the next listing forward.
	if unknown || total > c.limit-bytes {
		if total, err = c.trim(); err != nil {
			return err
		}
	} else {
		total += bytes
	}
	_, err = tally.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(total)), 0)
	return err
}

// trim drops kernels if they pass the limit, and returns the size of those that are left.
func (c *Cache) trim() (total int64, _ error) {
	kernels, err := c.List(kernelKinds...)
	for _, k := range kernels {
		total += k.Bytes
	}
	if err != nil || total <= c.limit {
		return total, err
	}
	slices.SortFunc(kernels, func(a, b CacheEntry) int { return a.Modified.Compare(b.Modified) })
	for _, k := range kernels {
		if total > c.limit-c.limit/4 && ignoreMissing(os.Remove(c.Path(k.CacheKey))) == nil {
			total -= k.Bytes
		}
	}
	return total, nil
}

// lockFolder waits until no other process or goroutine holds a folder's lock, and takes it.
func lockFolder(path string) (unlock func(), _ error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(folder.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return func() { _ = folder.Close() }, nil
}
