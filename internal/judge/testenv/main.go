package testenv

import (
	"os"
	"testing"
)

// Main runs a package's tests with a kernel cache that is removed afterwards, so that they leave the user's alone.
// LATTE_TEST_CACHE names a cache to keep instead, which packages then share.
func Main(m *testing.M) {
	cache := os.Getenv("LATTE_TEST_CACHE")
	if cache == "" {
		var err error
		if cache, err = os.MkdirTemp("", "latte-test-"); err != nil {
			panic(err)
		}
		defer func() { _ = os.RemoveAll(cache) }()
	}
	if err := os.Setenv("LATTE_CACHE_DIR", cache); err != nil {
		panic(err)
	}
	m.Run()
}

// MainUnoptimised is Main for tests that judge what many small programs compute, and not the C that computes it.
// Their kernels are optimised less, and so compile sooner, unless LATTE_CFLAGS says otherwise.
func MainUnoptimised(m *testing.M) {
	if err := os.Setenv("LATTE_CFLAGS", "-O1 "+os.Getenv("LATTE_CFLAGS")); err != nil {
		panic(err)
	}
	Main(m)
}
