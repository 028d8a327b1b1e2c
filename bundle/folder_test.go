package bundle_test

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/bundle"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestOtherFoldersAreLeftAlone(t *testing.T) {
	net := load(t)
	for name, content := range map[string]string{"notes.txt": "mine", "manifest.json": `{"name": "a web app"}`} {
		dir := t.TempDir()
		file := testenv.Write(t, dir, name, content)
		before := inMemory(t, dir)
		_, err := net.WriteBundle(t.Context(), dir)
		testenv.WantError(t, err, dir, "is not empty, and is left as it is")
		_, err = net.WriteBundle(t.Context(), file)
		testenv.WantError(t, err, file, "not a directory")
		if !reflect.DeepEqual(inMemory(t, dir), before) {
			t.Errorf("the folder with %s was changed", name)
		}
	}
}

func TestReplacing(t *testing.T) {
	parent, net := t.TempDir(), load(t)
	dir := filepath.Join(parent, "served")
	ok(t, os.MkdirAll(filepath.Join(dir, ".killed.partial"), 0o777))
	must(net.WriteBundle(t.Context(), dir, latte.WithPrefix("old"), latte.WithBatch(4)))
	old, notes := closed(t, must(bundle.Open(dir))), testenv.Write(t, dir, "example/notes.txt", "mine")

	before := inMemory(t, parent)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := net.WriteBundle(cancelled, dir)
	testenv.WantError(t, err, "canceled")
	t.Run("failing late", func(t *testing.T) {
		t.Setenv("CC", "no-such-compiler")
		_, err := net.WriteBundle(t.Context(), dir)
		testenv.WantError(t, err, "no-such-compiler")
	})
	if !reflect.DeepEqual(inMemory(t, parent), before) {
		t.Error("a failure changed the files")
	}

	must(net.WriteBundle(t.Context(), dir, latte.WithSeed(7)))
	near(t, outputOf(closed(t, must(bundle.Open(dir))), 2), compiled(t, 2, latte.WithSeed(7)))
	near(t, outputOf(old, 2), compiled(t, 2))
	stale := must(filepath.Glob(filepath.Join(dir, "old*")))
	if string(must(os.ReadFile(notes))) != "mine" || len(stale) > 0 || len(must(os.ReadDir(parent))) != 1 {
		t.Errorf("the notes are lost, or files are left over: %v", stale)
	}
}

func TestWritingIsRepeatable(t *testing.T) {
	if !reflect.DeepEqual(inMemory(t, write(t)), inMemory(t, write(t))) {
		t.Error("two bundles of one net differ")
	}
}

func TestBadChoices(t *testing.T) {
	t.Setenv("CC_ARM64", "no-such-gcc")
	t.Setenv("CC_AMD64", "no-such-gcc")
	for want, option := range map[string]latte.Option{
		`unknown target "avx9": use host, sm_90, amx, avx512`: latte.WithTargets("avx9"),
		"install no-such-gcc, or set CC_A":                    latte.WithTargets("neon", "avx2"),
		`"my-net" cannot start the names of C functions`:      latte.WithPrefix("my-net"),
	} {
		_, err := load(t, option).WriteBundle(t.Context(), t.TempDir())
		testenv.WantError(t, err, want)
	}
}
