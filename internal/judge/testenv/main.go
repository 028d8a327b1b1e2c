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

// unoptimised returns the flags that halve the time to compile a kernel. Those already in LATTE_CFLAGS overrule them.
func unoptimised() string { return "-O0 " + os.Getenv("LATTE_CFLAGS") }

// MainUnoptimised is Main for tests that judge what many small programs compute, and not the C that computes it.
func MainUnoptimised(m *testing.M) {
	if err := os.Setenv("LATTE_CFLAGS", unoptimised()); err != nil {
		panic(err)
	}
	Main(m)
}

// Unoptimised is MainUnoptimised for one test.
func Unoptimised(t testing.TB) { t.Setenv("LATTE_CFLAGS", unoptimised()) }

// IsThorough reports whether LATTE_TEST_THOROUGH asks for the long tests too, as CI does.
func IsThorough() bool { return os.Getenv("LATTE_TEST_THOROUGH") != "" }

// Long skips a test unless the run IsThorough.
func Long(t testing.TB) {
	t.Helper()
	if !IsThorough() {
		t.Skip("a long test: set LATTE_TEST_THOROUGH=1")
	}
}
