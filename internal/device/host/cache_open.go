package host

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// DefaultCache opens the cache that LATTE_CACHE_DIR names. Without that, it is
// "latte" in the user's cache folder or, if that cannot be used, a private
// folder among the temporary files.
func DefaultCache() (*Cache, error) {
	limit, err := sizeSetting("LATTE_CACHE_SIZE", defaultCacheSize)
	if err != nil {
		return nil, err
	}
	if dir := os.Getenv("LATTE_CACHE_DIR"); dir != "" {
		return openCache(dir, limit)
	}
	if base, err := os.UserCacheDir(); err == nil {
		if c, err := openCache(filepath.Join(base, "latte"), limit); err == nil && unix.Access(c.dir, unix.W_OK) == nil {
			return c, nil
		}
	}
	fallback := &Cache{dir: filepath.Join(os.TempDir(), fmt.Sprintf("latte-%d", os.Geteuid()))}
	if link, err := os.Readlink(fallback.dir); err == nil {
		return nil, fallback.Blame("is not safe", fmt.Errorf("it is a link to %s", link))
	}
	return openCache(fallback.dir, limit)
}

// openCache opens the cache in dir, making the folder if need be. Since the cache
// holds code that will run, it refuses a folder that other users can write to.
func openCache(dir string, limit int64) (*Cache, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, (&Cache{dir: dir}).Blame("cannot be found", err)
	}
	c := &Cache{absolute, limit}
	if err := os.MkdirAll(absolute, 0o700); err != nil {
		return nil, c.Blame("cannot be made", err)
	}
	folders := []string{absolute, filepath.Join(absolute, version)}
	kinds, _ := os.ReadDir(folders[1])
	for _, kind := range kinds {
		folders = append(folders, filepath.Join(folders[1], kind.Name()))
	}
	for _, folder := range folders {
		if err := ignoreMissing(checkPrivate(folder)); err != nil {
			return nil, c.Blame("is not safe", err)
		}
	}
	return c, nil
}

func checkPrivate(folder string) error {
	info, err := os.Stat(folder)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	// Many systems give each user a group of their own, and a umask to match.
	ownGroup := int(owner.Gid) == os.Getegid() && owner.Gid == owner.Uid
	switch mode := info.Mode().Perm(); {
	case int(owner.Uid) != os.Geteuid() && owner.Uid != 0:
		return fmt.Errorf("%s belongs to another user", folder)
	case mode&0o002 != 0 || mode&0o020 != 0 && !ownGroup:
		return fmt.Errorf("other users can write to %s", folder)
	}
	return nil
}
