package cpu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebitengine/purego"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/judge/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// spy sets up an empty cache, and a $CC that runs script and logs its arguments. It returns a reader of the log.
func spy(t *testing.T, script string) (log func() string) {
	dir := t.TempDir()
	path := testenv.Write(t, dir, "spy", fmt.Sprintf("#!/bin/sh\necho \"$@\" >>%s/log\n%s\nexec %s \"$@\"\n", dir, script, testenv.Tool(t, "cc")))
	check(t, os.Chmod(path, 0o700))
	t.Setenv("CC", path+" -DBASE=40")
	t.Setenv("LATTE_CACHE_DIR", filepath.Join(dir, "cache"))
	return func() string {
		text, _ := os.ReadFile(filepath.Join(dir, "log"))
		return string(text)
	}
}

func find(t *testing.T) *Compiler {
	c, err := FindCompiler(t.Context())
	check(t, err)
	return c
}

// adding has a helper with the name of a function of the C library, which it must not get.
func adding(n int) Unit {
	return Unit{Name: "a test", Source: fmt.Sprintf("int getpid(void) { return %d; }\nint answer(void) { return BASE + getpid(); }", n)}
}

// wantAnswers loads a library for each n, all at once, and calls them.
func wantAnswers(t *testing.T, ns ...int) {
	var units []Unit
	for _, n := range ns {
		units = append(units, adding(n))
	}
	libraries, err := find(t).Load(t.Context(), host.OwnCPU(), units...)
	check(t, err)
	for i, library := range libraries {
		answer, err := library.Symbol("answer")
		check(t, err)
		if got, _, _ := purego.SyscallN(answer); int(int32(got)) != 40+ns[i] {
			t.Errorf("library %d answered %d", i, got)
		}
		check(t, library.Close())
	}
}

func TestEachSourceCompilesOnceAndAWarmLoadRunsNothing(t *testing.T) {
	log := spy(t, "")
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() { wantAnswers(t, 1, 2, 1) })
	}
	callers.Wait()
	cold := log()
	if strings.Count(cold, "-shared") != 2 || strings.Contains(cold, "fast-math") {
		t.Error(cold)
	}
	if wantAnswers(t, 2, 1); log() != cold {
		t.Error("a warm load ran the compiler:", strings.TrimPrefix(log(), cold))
	}
}

func TestEightProcessesShareASmallEmptyCache(t *testing.T) {
	if os.Getenv("LATTE_TEST_CHILD") != "" {
		wantAnswers(t, 1, 2)
		return
	}
	spy(t, "")
	t.Setenv("LATTE_CACHE_SIZE", "20kB") // about one library, so that they drop one another's
	var processes sync.WaitGroup
	for range 8 {
		processes.Go(func() {
			child := exec.Command(os.Args[0], "-test.run="+t.Name())
			child.Env = append(os.Environ(), "LATTE_TEST_CHILD=1")
			if output, err := child.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
	processes.Wait()
}

func pathOf(t *testing.T, cpu host.CPU) string {
	c := find(t)
	_, keys, err := c.build(t.Context(), cpu, []Unit{adding(1)})
	check(t, err)
	return c.cache.Path(keys[0])
}

func TestALibraryCutInHalfIsRebuilt(t *testing.T) {
	spy(t, "")
	path := pathOf(t, host.OwnCPU())
	info, err := os.Stat(path)
	check(t, err)
	check(t, os.Truncate(path, info.Size()/2))
	wantAnswers(t, 1)
}

func TestCleaningTheCacheDuringABuildDoesNoHarm(t *testing.T) {
	spy(t, `[ -n "$CLEAN" ] && rm -f "$CLEAN"`)
	t.Setenv("CLEAN", pathOf(t, host.OwnCPU()))
	wantAnswers(t, 1, 2)
}

func TestAnotherCPUOrCompilerMisses(t *testing.T) {
	spy(t, "")
	otherModel, otherFeatures := host.OwnCPU(), host.OwnCPU()
	otherModel.Model, otherFeatures.Flags = "another", []string{"-DFEATURE"}
	paths := map[string]bool{pathOf(t, host.OwnCPU()): true, pathOf(t, otherModel): true, pathOf(t, otherFeatures): true}
	t.Setenv("LATTE_CFLAGS", "-g")
	paths[pathOf(t, host.OwnCPU())] = true
	upgraded := "#!/bin/sh\n[ \"$2\" = --version ] && echo cc 99 && exit\nexec cc \"$@\"\n"
	check(t, os.WriteFile(find(t).Command[0], []byte(upgraded), 0o700))
	paths[pathOf(t, host.OwnCPU())] = true
	if version := find(t).Version; len(paths) != 5 || version != "cc 99" {
		t.Error(version, paths)
	}
}

func TestCancellingStopsTheCompiler(t *testing.T) {
	log := spy(t, `case "$*" in *-shared*) sleep 600;; esac`)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for ctx.Err() == nil && !strings.Contains(log(), "-shared") {
			time.Sleep(time.Millisecond)
		}
		cancel()
	}()
	if _, err := find(t).Load(ctx, host.OwnCPU(), adding(1), adding(2), adding(3)); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestErrorsSayWhatToDo(t *testing.T) {
	spy(t, "")
	c := find(t)
	_, err := c.Load(t.Context(), host.OwnCPU(), Unit{Name: "kernel k", Source: "\nint k(void) { return absent; }"})
	testenv.WantError(t, err, "could not compile kernel k", "kernel.c:2", "absent")
	_, err = c.Load(t.Context(), host.CPU{Name: "sve"}, adding(1))
	testenv.WantError(t, err, "cannot run sve code")
	testenv.WantError(t, c.loadError("k", errors.New("k: failed to map segment from shared object")), c.cache.Dir(), "noexec", "LATTE_CACHE_DIR")

	t.Setenv("CC", testenv.Tool(t, "false"))
	_, err = FindCompiler(t.Context())
	testenv.WantError(t, err, "does not work")
	t.Setenv("PATH", t.TempDir())
	for setting, want := range map[string]string{"": "no C compiler on the PATH", "gcc-99 -g": `CC is "gcc-99 -g"`} {
		t.Setenv("CC", setting)
		_, err = FindCompiler(t.Context())
		testenv.WantError(t, err, want, "apt install gcc")
	}
}
