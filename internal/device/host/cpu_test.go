package host

import (
	"math"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestTheHostRunsItsOwnTargetAndNotEveryOther(t *testing.T) {
	t.Setenv("LATTE_TARGET", "")
	if host := OwnCPU(); host.Runnable() != nil || host.L1 > host.L2 || host.Model == "" {
		t.Errorf("%+v", host)
	}
	foreign := CPUNames()[slices.IndexFunc(CPUNames(), func(name string) bool { return !supported(name) })]
	t.Setenv("LATTE_TARGET", foreign)
	_, err := DefaultCPU()
	testenv.WantError(t, err, "LATTE_TARGET", "cannot run "+foreign)
	t.Setenv("LATTE_TARGET", "portable")
	if host := OwnCPU(); host.Name != "portable" || len(host.Flags) != 0 {
		t.Errorf("%+v", host)
	}
}

func TestLimitsFollowControlGroups(t *testing.T) {
	for name, c := range map[string]struct {
		files  map[string]string
		cpus   int
		memory int64
	}{
		"none": {nil, math.MaxInt32, math.MaxInt64},
		"unlimited": {map[string]string{
			"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000", "sys/fs/cgroup/memory.max": "max",
			"proc/meminfo": "MemTotal: 9 kB\nMemAvailable: 2 kB",
		}, math.MaxInt32, 2048},
		"ZFS": {map[string]string{
			"proc/meminfo": "MemAvailable: 2 kB", "proc/spl/kstat/zfs/arcstats": "name type data\nc_min 4 100\nsize 4 1100\ndata_size 4 7",
		}, math.MaxInt32, 3048},
		"version 2, limited above": {map[string]string{
			"proc/self/cgroup": "0::/pod/box\n", "sys/fs/cgroup/pod/cpu.max": "250000 100000\n", "sys/fs/cgroup/pod/box/cpu.max": "max 100000",
			"sys/fs/cgroup/pod/memory.max": "1000", "sys/fs/cgroup/pod/memory.current": "700", "sys/fs/cgroup/pod/memory.stat": "anon 5\ninactive_file 100",
		}, 2, 400},
		"version 1, mounted at the container's group": {map[string]string{
			"proc/self/cgroup":                           "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000", "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "1000", "sys/fs/cgroup/memory/memory.usage_in_bytes": "100",
		}, 1, 900},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if cpus, memory := quota(root), availableMemory(root); cpus != c.cpus || memory != c.memory {
			t.Errorf("%s: %d CPUs and %d bytes, want %d and %d", name, cpus, memory, c.cpus, c.memory)
		}
	}
}
