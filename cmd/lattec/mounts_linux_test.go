package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

// mounted runs a shell script in a mount namespace of its own, and returns all that it prints. The script
// starts in a folder with a net.yaml and an empty folder, disk. It has the command lattec, and no LATTE_CACHE_DIR.
func mounted(t *testing.T, script string) string {
	t.Helper()
	unshare, dir := []string{testenv.Tool(t, "unshare"), "--map-root-user", "--mount", "sh", "-ec"}, t.TempDir()
	testenv.Require(t, exec.Command(unshare[0], append(unshare[1:], "mount -t tmpfs none "+dir)...).Run())
	testenv.Write(t, dir, "net.yaml", "inputs: {x: [2]}\nlayers: [{name: y, type: dense, units: 3}]\n")
	testenv.Write(t, dir, "x.csv", "1,2\n")
	self, err := os.Executable()
	noError(t, err)
	const prelude = `mkdir disk tmp; unset LATTE_CACHE_DIR LATTE_NUM_THREADS; lattec() { "$0" "$@" || echo "exit $?"; }; `
	cmd := exec.Command(unshare[0], append(unshare[1:], prelude+script, self)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), asLattec+"=1", "TMPDIR="+filepath.Join(dir, "tmp"), "XDG_CACHE_HOME="+filepath.Join(dir, "disk"))
	printed, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	return strings.ReplaceAll(string(printed), dir+"/", "")
}

func TestOnRealFileSystems(t *testing.T) {
	const (
		run      = "lattec run net.yaml --input x.csv\n"
		ran      = "y: float32 1x3"
		readOnly = "mount -o remount,ro disk\n"
		// Its weights take 36 kB, and its checkpoint three times that.
		wide = "echo '{inputs: {x: [2], want: [2]}, layers: [{type: dense, units: 1800, from: x}, {name: y, type: dense, units: 2}, " +
			"{type: mse_loss, from: [y, want]}], solver: {type: adam, batch: 1, steps: 3}, data: {train: {x: x.csv, want: x.csv}}}' >wide.yaml\n"
	)
	for _, c := range []struct {
		name, script string
		want         []string
	}{
		{
			"a full cache", "mount -t tmpfs -o size=4k,mode=700 none disk; export LATTE_CACHE_DIR=disk\n" + run + "echo $(find disk -type f -name '.*[0-9]' | wc -l) left over",
			[]string{"the cache folder disk cannot be written", "no space left", "set LATTE_CACHE_DIR", "exit 1", "0 left over"},
		},
		{
			"a cache that is noexec", "mount -t tmpfs -o noexec,mode=700 none disk; export LATTE_CACHE_DIR=disk\n" + run,
			[]string{"the cache folder disk", "noexec", "set LATTE_CACHE_DIR", "exit 1"},
		},
		{
			"an empty cache that is read-only", "mount -t tmpfs -o ro,mode=700 none disk; export LATTE_CACHE_DIR=disk\n" + run,
			[]string{"the cache folder disk cannot be written", "read-only", "set LATTE_CACHE_DIR", "exit 1"},
		},
		{
			"a warm cache that is read-only", "mount -t tmpfs -o mode=700 none disk; export LATTE_CACHE_DIR=disk; lattec build net.yaml\n" + readOnly + run,
			[]string{ran},
		},
		{
			"a default cache that is read-only", "mount -t tmpfs -o ro none disk\n" + run + "lattec cache",
			[]string{ran, "tmp/latte-0 holds"},
		},
		{
			"a bundle where nothing can be written or run", "mount -t tmpfs -o noexec none disk; LATTE_CACHE_DIR=cache lattec build net.yaml -o disk/b\n" +
				readOnly + "mount -t tmpfs -o ro,noexec none tmp; PATH= lattec run disk/b --input x.csv",
			[]string{ran},
		},
		{
			"a bundle that is replaced on a full disk", "mount -t tmpfs -o size=1m none disk; export LATTE_CACHE_DIR=cache; lattec build net.yaml -o disk/b\n" +
				"cat /dev/zero >disk/filler || true; lattec build net.yaml -o disk/b --seed 1; lattec run disk/b --input x.csv; echo $(ls -A disk).",
			[]string{"cannot write disk/b", "no space left", "exit 1", ran, "b filler."},
		},
		{
			"a disk with room for the weights but not the checkpoint", "mount -t tmpfs -o size=64k none disk; export LATTE_CACHE_DIR=cache\n" + wide +
				"lattec train wide.yaml -o disk/w --checkpoint-every 1ns; echo $(ls -A disk).",
			[]string{"no space left on device; training goes on", "warning: the checkpoint was not written", "trained: 3 steps", "weights: disk/w\nw."},
		},
		{
			"a disk that has no room for the log", "mount -t tmpfs -o size=4k none disk; export LATTE_CACHE_DIR=cache\n" + wide +
				"lattec train wide.yaml -o w --log disk",
			[]string{"warning: the log is not up to date", "no space left", "weights: w"},
		},
		{
			"a container's quota", "mount -t tmpfs none /sys/fs/cgroup; echo 100000 100000 >/sys/fs/cgroup/cpu.max; lattec devices",
			[]string{", 1 threads"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			wantText(t, mounted(t, c.script), c.want...)
		})
	}
}
