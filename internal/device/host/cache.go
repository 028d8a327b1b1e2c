package host

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/latte/latte/internal/data/storage"
)

const (
	version      = "v1"
	mark         = "latte-v1"
	trailerBytes = 4 + len(mark)
)

// CacheKey identifies an entry.
type CacheKey struct {
	Kind string // a plain word, such as "cpu", "cuda" or "tuning"
	Hash string
}

// NewCacheKey returns the key of what depends on exactly these parts.
func NewCacheKey(kind string, parts ...string) CacheKey {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(binary.LittleEndian.AppendUint64(nil, uint64(len(part))))
		hash.Write([]byte(part))
	}
	return CacheKey{kind, hex.EncodeToString(hash.Sum(nil))}
}

// Cache keeps compiled kernels and tuning records on disk, by a hash of all that
// they depend on. Any number of processes may share one.
//
// An entry is the file v1/KIND/KEY. It holds the payload and then a trailer,
// so that a library loads straight from it: the payload's CRC-32, little-endian,
// and the format's mark. A damaged entry is a miss.
type Cache struct {
	dir   string
	limit int64 // on the bytes of its kernels
}

// Dir returns the cache's folder.
func (c *Cache) Dir() string { return c.dir }

// Path returns the file that holds an entry, or would.
func (c *Cache) Path(key CacheKey) string { return filepath.Join(c.dir, version, key.Kind, key.Hash) }

func trailer(payload []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE(payload)), mark...)
}

// Get returns an entry's payload, if it is there and whole.
func (c *Cache) Get(key CacheKey) ([]byte, bool) {
	file, err := os.Open(c.Path(key))
	if err != nil {
		return nil, false
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil || info.Size() < int64(trailerBytes) {
		return nil, false
	}
	content := make([]byte, info.Size())
	end := len(content) - trailerBytes
	if _, err := io.ReadFull(file, content); err != nil || !bytes.Equal(content[end:], trailer(content[:end])) {
		return nil, false
	}
	touch(key, file.Name(), info.ModTime())
	return content[:end], true
}

// Put stores an entry atomically, in place of any with that key.
func (c *Cache) Put(key CacheKey, payload []byte) error {
	path := c.Path(key)
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		err = storage.WriteFile(path, slices.Concat(payload, trailer(payload)), 0o644)
	}
	if err != nil {
		return c.Blame("cannot be written", err)
	}
	if slices.Contains(kernelKinds, key.Kind) {
		_ = c.grow(int64(len(payload) + trailerBytes)) // the kernel is stored, and that is what was asked
	}
	return nil
}

// Lock keeps out the other callers of Lock, in any process, so that one can read an entry and put it back changed.
func (c *Cache) Lock() (unlock func(), err error) {
	if unlock, err = lockFolder(c.dir); err != nil {
		return nil, c.Blame("cannot be locked", err)
	}
	return unlock, nil
}

// Blame returns an error that names the folder, its problem and the setting that moves it.
func (c *Cache) Blame(problem string, cause error) error {
	return fmt.Errorf("the cache folder %s %s (%w): set LATTE_CACHE_DIR to another folder", c.dir, problem, cause)
}

// CacheEntry describes what a cache holds under one key.
type CacheEntry struct {
	CacheKey
	Bytes    int64
	Modified time.Time // for a kernel, when it was last used
}

var hashPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// List returns the entries of the given kinds, or of all if none is given, in the order of their keys.
func (c *Cache) List(kinds ...string) ([]CacheEntry, error) {
	var entries []CacheEntry
	root := filepath.Join(c.dir, version)
	err := filepath.WalkDir(root, func(path string, file fs.DirEntry, err error) error {
		if err != nil {
			return ignoreMissing(err)
		}
		key := CacheKey{filepath.Base(filepath.Dir(path)), file.Name()}
		if !hashPattern.MatchString(key.Hash) || c.Path(key) != path || len(kinds) > 0 && !slices.Contains(kinds, key.Kind) {
			return nil
		}
		info, err := file.Info()
		if err == nil {
			entries = append(entries, CacheEntry{key, info.Size(), info.ModTime()})
		}
		return ignoreMissing(err)
	})
	if err != nil {
		return nil, c.Blame("cannot be read", err)
	}
	return entries, nil
}

// Clean removes and returns the entries that List would. It touches no other
// file, and running programs keep the kernels that they have loaded.
func (c *Cache) Clean(kinds ...string) ([]CacheEntry, error) {
	entries, err := c.List(kinds...)
	for i, entry := range entries {
		if err := ignoreMissing(os.Remove(c.Path(entry.CacheKey))); err != nil {
			return entries[:i], c.Blame("cannot be cleaned", err)
		}
	}
	return entries, err
}

// ignoreMissing allows for another process that cleans the cache meanwhile.
func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
