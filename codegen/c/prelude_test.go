package c

import (
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/host"
)

// Compilers add and drop builtins. This compiles every helper with $CC, used or not, for
// each instruction set of the host's architecture, even those that the host cannot run.
func TestEveryHelperCompilesForEveryTarget(t *testing.T) {
	compiler, err := cpu.FindCompiler(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range host.CPUNames() {
		target, _ := host.NamedCPU(name)
		if arch := target.Arch(); arch != "" && arch != runtime.GOARCH {
			continue
		}
		for _, width := range []int{4, 8} {
			file, err := prelude(target, target.VectorBytes/width)
			if err != nil {
				t.Fatal(err)
			}
			source, err := cast.Print(file, dialect)
			if err != nil {
				t.Fatal(err)
			}
			flags := []string{"-Werror", "-Wno-psabi", "-Wno-literal-conversion", "-xc", "-c", "-", "-o", t.TempDir() + "/prelude.o"}
			cc := exec.Command(compiler.Command[0], slices.Concat(compiler.Command[1:], target.Flags, flags)...)
			cc.Stdin = strings.NewReader(strings.ReplaceAll(source, "static inline ", ""))
			if output, err := cc.CombinedOutput(); err != nil {
				t.Errorf("%s, with elements of %d bytes: %v\n%s", name, width, err, output)
			}
		}
	}
}
