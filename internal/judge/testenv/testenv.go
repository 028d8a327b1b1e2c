// Package testenv finds the optional tools and files that tests use.
//
// A test is skipped when something it asks for is missing, except when CI=true:
// there it fails, so that a broken installation cannot pass by skipping.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Root returns the folder that holds the module's go.mod.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for err == nil {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			break
		}
		dir = filepath.Dir(dir)
	}
	t.Fatal("no go.mod in or above the working directory")
	return ""
}

// Shared returns a path under the folder named shared that lies beside the module.
func Shared(t testing.TB, elem ...string) string {
	t.Helper()
	return File(t, filepath.Join(Root(t), "..", "shared", filepath.Join(elem...)))
}

// Tool returns the path of a program on PATH.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	Require(t, err)
	return path
}

// File returns path, which names a file or folder that the test needs.
func File(t testing.TB, path string) string {
	t.Helper()
	_, err := os.Stat(path)
	Require(t, err)
	return path
}

// Require skips the test, or in CI fails it, if err says that something it needs is missing.
func Require(t testing.TB, err error) {
	t.Helper()
	switch {
	case err == nil:
	case os.Getenv("CI") == "true":
		t.Fatalf("required in CI: %v", err)
	default:
		t.Skipf("not available: %v", err)
	}
}
