package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func open(t *testing.T) *Cache {
	c, err := openCache(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestVersion1IsReadOnlyWhenWhole(t *testing.T) {
	const sample = "hello\x86\xa6\x10\x36latte-v1"
	c, key := open(t), NewCacheKey("tuning", "a", "b")
	for _, file := range []string{sample, sample[:8], "j" + sample[1:], ""} {
		testenv.Write(t, c.dir, "v1/tuning/"+key.Hash, file)
		if payload, ok := c.Get(key); ok != (file == sample) || ok && string(payload) != "hello" {
			t.Errorf("%q gave %q, %v", file, payload, ok)
		}
	}
	if NewCacheKey("tuning", "ab", "") == key {
		t.Error("a key ignores where its parts end")
	}
}

func TestCleanRemovesOnlyEntries(t *testing.T) {
	c := open(t)
	notes := testenv.Write(t, c.dir, "v1/cpu/notes.txt", "mine")
	for _, kind := range []string{"cpu", "tuning"} {
		if err := c.Put(NewCacheKey(kind), []byte(kind)); err != nil {
			t.Fatal(err)
		}
	}
	removed, err := c.Clean("cpu")
	left, _ := c.List()
	if _, lost := os.Stat(notes); err != nil || lost != nil || len(removed) != 1 || len(left) != 1 || left[0].Kind != "tuning" {
		t.Error(removed, left, err, lost)
	}
}

func TestUnusableFoldersAreNamed(t *testing.T) {
	c := open(t)
	testenv.Write(t, c.dir, "v1/cpu", "a file, so that even root cannot write below it")
	testenv.WantError(t, c.Put(NewCacheKey("cpu"), nil), c.dir, "cannot be written", "LATTE_CACHE_DIR")
	_, err := openCache(filepath.Join(c.dir, "v1/cpu/below"))
	testenv.WantError(t, err, c.dir, "cannot be made", "LATTE_CACHE_DIR")
	for _, folder := range []string{"v1", "."} {
		if err := os.Chmod(filepath.Join(c.dir, folder), 0o777); err != nil {
			t.Fatal(err)
		}
		_, err = openCache(c.dir)
		testenv.WantError(t, err, c.dir, "other users can write", "LATTE_CACHE_DIR")
	}
}

func TestTheDefaultFallsBackWithoutAHome(t *testing.T) {
	temporary := t.TempDir()
	for name, value := range map[string]string{"LATTE_CACHE_DIR": "", "HOME": "", "XDG_CACHE_HOME": "", "TMPDIR": temporary} {
		t.Setenv(name, value)
	}
	if c, err := DefaultCache(); err != nil || !strings.HasPrefix(c.Dir(), temporary) {
		t.Error(c, err)
	}
}
