package bundle_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/latte/latte"
	"github.com/latte/latte/bundle"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
	"github.com/latte/latte/tensor"
)

func TestAnyBatchWithNoCompiler(t *testing.T) {
	dir, want, nothing := write(t, latte.WithBatch(4)), compiled(t, 11), t.TempDir()
	for _, setting := range []string{"PATH", "LATTE_CACHE_DIR", "HOME"} {
		t.Setenv(setting, nothing)
	}
	model := closed(t, must(bundle.Open(dir)))
	var callers sync.WaitGroup
	got := make([][]float64, 12)
	for n := 1; n < len(got); n++ {
		callers.Go(func() { got[n] = outputOf(model, n) })
	}
	callers.Wait()
	for n := 1; n < len(got); n++ {
		near(t, got[n], want[:5*n])
	}
	if written := must(os.ReadDir(nothing)); len(written) > 0 {
		t.Errorf("it wrote %v", written)
	}
	ports := []bundle.Port{{"x", ir.F32, []int{-1, 3}}, {"int", ir.I64, []int{-1}}, {output, ir.F32, []int{-1, 5}}}
	if got := append(model.Inputs(), model.Outputs()...); !reflect.DeepEqual(got, ports) || model.Name() != "tiny */ net" {
		t.Errorf("%q has the ports %v", model.Name(), got)
	}
}

func TestCalls(t *testing.T) {
	model := must(bundle.Open(write(t)))
	inputs, outputs := items(2), bundle.Tensors{}
	if n := testing.AllocsPerRun(10, func() { ok(t, model.RunInto(t.Context(), inputs, outputs)) }); n > 0 && !racing {
		t.Errorf("a call allocates %v times", n)
	}
	for want, change := range map[string]bundle.Tensors{
		`has no input "xs"`:        {"xs": inputs["x"]},
		"has shape [2 2], but":     {"x": tensor.New(make([]float32, 4), 2, 2)},
		"4 is out of range":        {"int": tensor.New([]int64{0, 4}, 2)},
		"the bundle was built for": items(0),
	} {
		changed := maps.Clone(inputs)
		maps.Copy(changed, change)
		_, err := model.Run(t.Context(), changed)
		testenv.WantError(t, err, want)
	}
	_, err := model.Run(t.Context(), bundle.Tensors{"x": inputs["x"]})
	testenv.WantError(t, err, `"int" is needed`)
	ok(t, errors.Join(model.Close(), model.Close()))
	if _, err := model.Run(t.Context(), inputs); !errors.Is(err, bundle.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestFixedShapesAreNotServedInParts(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "product")
	must(closed(t, must(latte.GEMM(2, 2, 2))).WriteBundle(t.Context(), dir))
	model, square := closed(t, must(bundle.Open(dir))), tensor.New([]float32{1, 2, 3, 4}, 2, 2)
	near(t, must(model.Run(t.Context(), bundle.Tensors{"a": square, "b": square}))["c"].Floats(), []float64{7, 10, 15, 22})
	_, err := model.Run(t.Context(), bundle.Tensors{"a": tensor.New(make([]float32, 8), 4, 2), "b": square})
	testenv.WantError(t, err, `input "a" has shape [4 2], but the bundle was built for [2 2]`)
}

// inMemory returns a folder's files under "m", as go:embed would hold them.
func inMemory(t *testing.T, dir string) fstest.MapFS {
	files := fstest.MapFS{}
	ok(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files["m/"+name] = &fstest.MapFile{Data: must(os.ReadFile(filepath.Join(dir, name)))}
		}
		return err
	}))
	return files
}

func TestDamageIsRefused(t *testing.T) {
	whole := inMemory(t, write(t))
	near(t, outputOf(closed(t, must(bundle.OpenFS(whole, "m"))), 3), compiled(t, 3))
	for name, file := range whole {
		flipped := bytes.Clone(file.Data)
		flipped[bytes.LastIndexAny(flipped, "123456789")] ^= 1
		for damage, data := range map[string][]byte{"flipped": flipped, "cut": file.Data[:len(file.Data)/2], "missing": nil} {
			files := maps.Clone(whole)
			if files[name] = (&fstest.MapFile{Data: data}); data == nil {
				delete(files, name)
			}
			_, err := bundle.OpenFS(files, "m")
			testenv.WantError(t, err, strings.TrimPrefix(name, "m/"))
			if !errors.Is(err, bundle.ErrDamaged) && files["m/manifest.json"] != nil {
				t.Errorf("%s %s: %v", damage, name, err)
			}
		}
	}
}

func TestTheBestTargetIsPicked(t *testing.T) {
	dir, want := write(t, latte.WithTargets("portable", "host")), compiled(t, 2)
	for _, name := range []string{host.OwnCPU().Name, "portable"} {
		t.Setenv("LATTE_TARGET", name)
		model := closed(t, must(bundle.Open(dir)))
		if near(t, outputOf(model, 2), want); model.Target() != name {
			t.Errorf("it picked %s, not %s", model.Target(), name)
		}
	}
	_, err := bundle.Open(dir, bundle.WithBackend("cuda"))
	testenv.WantError(t, err, "cannot run here", "no code for the cuda back end")
}

// openSetting has the test binary only try to open a bundle.
const openSetting = "BUNDLE_TEST_OPEN"

func tryToOpen(dir string) int {
	if _, err := bundle.Open(dir); errors.Is(err, bundle.ErrUnsupported) {
		fmt.Println(err)
		return 0
	}
	return 1
}

func TestAnOldCPUGetsAnError(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("only amd64 has targets that its CPUs may lack")
	}
	emulator, dir := []string{testenv.Tool(t, "qemu-x86_64"), "-cpu", "Nehalem"}, write(t, latte.WithTargets("avx2"))
	_, err := example(t, dir, emulator, 1, "gcc")
	testenv.WantError(t, err, "exit status 1", "this CPU can run none of the bundle's targets: avx2")
	if racing {
		return // The race detector does not run under the emulator.
	}
	t.Setenv(openSetting, dir)
	printed, err := exec.Command(emulator[0], append(emulator[1:], must(os.Executable()))...).CombinedOutput()
	if err != nil || !strings.Contains(string(printed), "cannot run avx2 code") {
		t.Errorf("%v: %s", err, printed)
	}
}

func TestCUDA(t *testing.T) {
	_, err := cuda.NVRTCVersion()
	testenv.Require(t, err)
	dir := write(t, latte.WithTargets("host", "sm_90"), latte.WithPrecision("fp32"))
	if kernels := must(filepath.Glob(filepath.Join(dir, "cuda", "sm_90", "*.cubin"))); len(kernels) == 0 {
		t.Error("there is no CUBIN")
	}
	want := host.OwnCPU().Name
	if cards, _ := cuda.List(); len(cards) > 0 && cards[0].Capability == 90 {
		want = "sm_90"
	}
	model := closed(t, must(bundle.Open(dir)))
	if near(t, outputOf(model, 3), compiled(t, 3)); model.Target() != want {
		t.Errorf("it picked %s, not %s", model.Target(), want)
	}
}
