package runtime_test

import (
	"strings"
	"testing"

	"github.com/latte/latte/runtime"
)

func TestTheHostFollowsItsSettings(t *testing.T) {
	t.Setenv("LATTE_NUM_THREADS", "3")
	t.Setenv("LATTE_TARGET", "portable")
	if host, err := runtime.FindHost(); err != nil || host.Threads != 3 || host.Target != "portable" || host.Memory <= 0 {
		t.Error(host, err)
	}
}

func TestTheCacheRemembersTheCompilerUntilItIsCleaned(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("LATTE_CACHE_DIR", dir)
	if got, err := runtime.CacheDir(); err != nil || got != dir {
		t.Fatal(got, err)
	}
	if compiler, err := runtime.FindCompiler(t.Context()); err != nil || compiler.Version == "" {
		t.Fatal(compiler, err)
	}
	if removed, err := runtime.CleanCache(); err != nil || len(removed) != 1 || !strings.HasPrefix(removed[0].Path, dir) {
		t.Error(removed, err)
	}
	if left, err := runtime.ListCache(); err != nil || len(left) != 0 {
		t.Error(left, err)
	}
}
