package suite

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

const module = "github.com/latte/latte"

// layers lists the packages from the bottom up. Each may import only its own layer and those
// that its layer names, with all that they may. A name stands for the packages below it too.
var layers = []struct {
	name, above, packages string
}{
	{"basics", "", `ir internal/ir tensor templates internal/array internal/plan internal/graph internal/itemwise internal/target internal/native
		internal/atomicfile internal/mapped internal/spill internal/format/text
		internal/cache internal/suggest internal/option internal/human internal/turns internal/testenv`},
	{"files", "basics", "internal/format internal/dataset internal/trainlog"},
	{"execution", "files", "internal/cpu/executor internal/offload internal/cuda internal/opencl internal/serve internal/artifact bundle"},
	{"front ends", "files", `ensemble internal/ops internal/neuron internal/python internal/onnx internal/netfile
		internal/caffe internal/solver internal/weights`},
	{"passes", "basics", "internal/passes internal/kernel internal/compile internal/records"},
	{"code generators", "passes", "codegen internal/cast internal/generator"},
	{"compilation", "code generators, execution", "runtime jit internal/toolchain internal/cpu internal/bundler internal/distribute"},
	{"measurement", "compilation", "tune internal/autotune internal/roofline internal/explain"},
	{"engine's parts", "measurement, front ends", "internal/backend internal/finish internal/packing internal/sample internal/variants internal/judge"},
	{"engine", "engine's parts", "internal/engine"},
	{"tasks", "engine", "internal/check internal/export"},
	{"API", "tasks", "."},
	{"programs", "API", "cmd examples bench internal/project"},
}

type listed struct {
	ImportPath, Name, Export string
	Imports, Deps            []string
}

func list(t *testing.T, args ...string) (packages []listed) {
	t.Helper()
	cmd := exec.Command(testenv.Tool(t, "go"), append([]string{"list", "-json=ImportPath,Name,Export,Imports,Deps"}, args...)...)
	cmd.Dir = testenv.Root(t)
	for decoder := json.NewDecoder(bytes.NewReader(output(t, cmd))); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		packages = append(packages, p)
	}
	return packages
}

func output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return stdout
}

// local returns a package's folder within the module, or "" if it is another module's.
func local(path string) string {
	if path == module {
		return "."
	}
	if folder, ours := strings.CutPrefix(path, module+"/"); ours {
		return folder
	}
	return ""
}

// layerOf returns the layer with the longest name that covers the folder.
func layerOf(folder string) (name string) {
	longest := 0
	for _, layer := range layers {
		for member := range strings.FieldsSeq(layer.packages) {
			if strings.HasPrefix(folder+"/", member+"/") && len(member) > longest {
				name, longest = layer.name, len(member)
			}
		}
	}
	return name
}

func mayImport(from, to string) bool {
	for _, layer := range layers {
		if layer.name == from {
			return from == to || slices.ContainsFunc(strings.Split(layer.above, ", "), func(below string) bool { return mayImport(below, to) })
		}
	}
	return false
}

func TestImportsPointOneWay(t *testing.T) {
	for _, p := range list(t, "./...") {
		from := local(p.ImportPath)
		if layerOf(from) == "" {
			t.Errorf("%s is in no layer: add it to the table in this file", from)
			continue
		}
		for _, path := range p.Imports {
			if to := local(path); layerOf(to) != "" && !mayImport(layerOf(from), layerOf(to)) {
				t.Errorf("%s (%s) may not import %s (%s)", from, layerOf(from), to, layerOf(to))
			}
		}
	}
}

func TestBundlesLinkNoCompiler(t *testing.T) {
	allowed := []string{"github.com/ebitengine/purego", "github.com/klauspost/cpuid", "golang.org/x/sys",
		"github.com/google/renameio", "github.com/hbollon/go-edlib", "github.com/x448/float16"}
	for _, path := range list(t, "./bundle")[0].Deps {
		host, _, _ := strings.Cut(path, "/")
		switch folder := local(path); {
		case folder != "" && !mayImport("execution", layerOf(folder)), folder == "templates":
			t.Errorf("package bundle links %s (%s)", folder, layerOf(folder))
		case folder == "" && strings.Contains(host, ".") && !slices.ContainsFunc(allowed, func(m string) bool { return strings.HasPrefix(path, m) }):
			t.Errorf("package bundle links %s", path)
		}
	}
}

func TestTheLibraryLacksTheCommandsDependencies(t *testing.T) {
	for _, path := range list(t, ".")[0].Deps {
		if strings.Contains(path, "spf13") || strings.Contains(path, "progressbar") || strings.Contains(path, "gpython/vm") {
			t.Errorf("package latte links %s", path)
		}
	}
}
