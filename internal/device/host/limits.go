package host

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// MaxThreads is the most threads that one run can use.
const MaxThreads = 256

// Cores returns how many CPUs the process can keep busy, by its affinity and its container's quota.
func Cores() int { return cores() }

var cores = sync.OnceValue(func() int { return min(runtime.NumCPU(), quota(os.DirFS("/")), MaxThreads) })

// Threads returns the default number of threads: LATTE_NUM_THREADS, or else Cores.
func Threads() (int, error) {
	setting := os.Getenv("LATTE_NUM_THREADS")
	if setting == "" {
		return Cores(), nil
	}
	n, err := strconv.Atoi(strings.TrimSpace(setting))
	if err != nil || n < 1 || n > MaxThreads {
		return 0, fmt.Errorf("LATTE_NUM_THREADS is %q: use a whole number from 1 to %d", setting, MaxThreads)
	}
	return n, nil
}

// AvailableMemory returns how many more bytes the process can use without
// swapping or passing its container's limit.
func AvailableMemory() int64 { return min(physicalMemory(), availableMemory(os.DirFS("/"))) }

// CheckMemory returns an error if there is no room for that many more bytes.
// LATTE_MEMORY_LIMIT overrides what the system reports, which leaves out swap.
func CheckMemory(what string, bytes int64) error {
	const variable = "LATTE_MEMORY_LIMIT"
	limit, err := sizeSetting(variable, 0)
	reason := "but " + variable + " allows only %s"
	if limit == 0 {
		limit, reason = AvailableMemory(), "but only %s is available (set "+variable+" if there is more)"
	}
	if err == nil && (bytes < 0 || bytes > limit) {
		err = fmt.Errorf("%s needs %s of memory, "+reason, what, size(uint64(bytes)), size(uint64(limit)))
	}
	return err
}

func size(bytes uint64) string {
	if bytes < 1e9 {
		return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
	}
	return fmt.Sprintf("%.1f GB", float64(bytes)/1e9)
}

// quota returns the CPUs that the control groups allow, rounded down so that threads are not throttled.
func quota(root fs.FS) int {
	allowed := int64(math.MaxInt32)
	for _, group := range groups(root, "cpu") {
		limit := append(words(root, group, "cpu.max"), words(root, group, "cpu.cfs_quota_us")...)
		limit = append(limit, words(root, group, "cpu.cfs_period_us")...)
		if time, period := number(limit, 0), number(limit, 1); time > 0 && period > 0 {
			allowed = min(allowed, max(1, time/period))
		}
	}
	return int(allowed)
}

func availableMemory(root fs.FS) int64 {
	available := int64(math.MaxInt64)
	if kilobytes := field(words(root, "proc", "meminfo"), "MemAvailable:"); kilobytes > 0 {
		available = kilobytes*kib + zfsCache(root)
	}
	for _, group := range groups(root, "memory") {
		limit := max(number(words(root, group, "memory.max"), 0), number(words(root, group, "memory.limit_in_bytes"), 0))
		if limit == 0 || limit > math.MaxInt64/2 {
			continue
		}
		used := max(number(words(root, group, "memory.current"), 0), number(words(root, group, "memory.usage_in_bytes"), 0))
		// The kernel drops cached files before it refuses memory.
		stat := words(root, group, "memory.stat")
		cached := max(field(stat, "inactive_file")+field(stat, "active_file"), field(stat, "total_inactive_file")+field(stat, "total_active_file"))
		available = min(available, max(0, limit-max(0, used-cached)))
	}
	return available
}

// zfsCache returns the bytes that ZFS would give back, which Linux does not count as available.
func zfsCache(root fs.FS) int64 {
	// Each row has a name, a type and a value.
	table := words(root, "proc/spl/kstat/zfs", "arcstats")
	value := func(name string) int64 { return number(table, slices.Index(table, name)+2) }
	return max(0, value("size")-value("c_min"))
}

// groups returns the folders of the process's control groups and of all above
// them, in both versions of the hierarchy. Some may not exist.
func groups(root fs.FS, controller string) []string {
	var folders []string
	for _, line := range words(root, "proc/self", "cgroup") {
		parts := strings.SplitN(line, ":", 3)
		if len(parts) != 3 || parts[1] != "" && !strings.Contains(","+parts[1]+",", ","+controller+",") {
			continue
		}
		for group := path.Clean("/" + parts[2]); ; group = path.Dir(group) {
			folders = append(folders, path.Join("sys/fs/cgroup", parts[1], group))
			if group == "/" {
				break
			}
		}
	}
	return folders
}

// words returns those of a file, and none if it cannot be read.
func words(root fs.FS, folder, name string) []string {
	text, _ := fs.ReadFile(root, path.Join(folder, name))
	return strings.Fields(string(text))
}

// number returns words[i], or 0 if that is missing or is not a positive number.
func number(words []string, i int) int64 {
	if i >= len(words) {
		return 0
	}
	n, _ := strconv.ParseInt(words[i], 10, 64)
	return max(n, 0)
}

// field returns the number after key, or 0.
func field(words []string, key string) int64 {
	for i, word := range words {
		if word == key {
			return number(words, i+1)
		}
	}
	return 0
}
