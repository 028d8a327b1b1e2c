package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/latte/latte/internal/judge/testenv"
)

func open(t *testing.T) *Cache {
	c, err := openCache(t.TempDir(), defaultCacheSize)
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
	_, err := openCache(filepath.Join(c.dir, "v1/cpu/below"), c.limit)
	testenv.WantError(t, err, c.dir, "cannot be made", "LATTE_CACHE_DIR")
	for _, folder := range []string{"v1", "."} {
		if err := os.Chmod(filepath.Join(c.dir, folder), 0o777); err != nil {
			t.Fatal(err)
		}
		_, err = openCache(c.dir, c.limit)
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

func TestTheKernelsUnusedForLongestAreDropped(t *testing.T) {
	c, payload := open(t), make([]byte, 100-trailerBytes)
	c.limit = 400
	records, kernel := NewCacheKey("tuning"), func(n int) CacheKey { return NewCacheKey(kernelKinds[n%3], fmt.Sprint(n)) }
	for n, key := range []CacheKey{records, kernel(1), kernel(2), kernel(3), kernel(4)} {
		then := time.Now().Add(time.Duration(n-9) * time.Hour)
		if err := errors.Join(c.Put(key, payload), os.Chtimes(c.Path(key), then, then)); err != nil {
			t.Fatal(err)
		}
	}
	c.Get(kernel(1))
	if err := c.Put(kernel(5), payload); err != nil {
		t.Fatal(err)
	}
	for key, want := range map[CacheKey]bool{records: true, kernel(1): true, kernel(2): false, kernel(3): false, kernel(4): true, kernel(5): true} {
		if _, kept := c.Get(key); kept != want {
			t.Errorf("%v: kept is %t", key, kept)
		}
	}
}

func TestManyWritersKeepTheLimit(t *testing.T) {
	c := open(t)
	c.limit = 1000
	testenv.Write(t, c.dir, "v1/cpu/"+NewCacheKey("").Hash, make([]byte, 990)) // from before there was a total
	var writers sync.WaitGroup
	for n := range 40 {
		writers.Go(func() {
			if err := c.Put(NewCacheKey("cpu", fmt.Sprint(n)), make([]byte, 100-trailerBytes)); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if left, err := c.List(); err != nil || len(left) == 0 || len(left) > 10 || slices.ContainsFunc(left, func(e CacheEntry) bool { return e.Bytes != 100 }) {
		t.Error(left, err)
	}
}

func TestALongBuildSaysSo(t *testing.T) {
	defer func(usual time.Duration) { patience = usual }(patience)
	patience = time.Millisecond
	var said string
	told, hear := context.WithCancel(t.Context())
	ctx := WithBuildListener(t.Context(), func(message string) { said = message; hear() })
	slow := Recipe{Key: NewCacheKey("cpu"), Name: "kernel slow", Make: func(context.Context) ([]byte, error) { <-told.Done(); return []byte("code"), nil }}
	payloads, err := open(t).Build(ctx, []Recipe{slow, slow})
	if err != nil || string(payloads[1]) != "code" || !strings.Contains(said, "with 0 of 1 kernels done: it is now at kernel slow") {
		t.Errorf("it said %q, and gave %q, %v", said, payloads, err)
	}
}
