package judge

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

const module = "github.com/latte/latte"

// layers lists the packages from the bottom up. Each may import from its own line and from earlier ones.
// A name stands for the packages in its folder too, unless they are named themselves.
var layers = []string{
	"ir internal/ir tensor templates internal/cast internal/data/array internal/plan internal/message internal/judge/testenv",
	"internal/data internal/device/host",
	"internal/compiler codegen",
	"internal/device runtime",
	"internal/serve bundle",
	"internal/autotune jit tune",
	"internal/frontend internal/compiler/solver ensemble",
	"internal/engine",
	"internal/train",
	".",
	"text",
	"cmd examples bench internal/judge",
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

// layerOf returns the line of layers that a folder is in, or -1.
func layerOf(folder string) int {
	layer := slices.IndexFunc(layers, func(names string) bool { return slices.Contains(strings.Fields(names), folder) })
	if i := strings.LastIndex(folder, "/"); layer < 0 && i >= 0 {
		return layerOf(folder[:i])
	}
	return layer
}

func TestImportsPointOneWay(t *testing.T) {
	for _, p := range list(t, "./...") {
		from := local(p.ImportPath)
		if layerOf(from) < 0 {
			t.Errorf("%s is in no layer: add it to the table in this file", from)
			continue
		}
		for _, path := range p.Imports {
			if to := local(path); layerOf(to) > layerOf(from) {
				t.Errorf("%s may not import %s", from, to)
			}
		}
	}
}

func TestBundlesLinkNoCompiler(t *testing.T) {
	compiling := regexp.MustCompile(`^(codegen|templates|internal/(cast|compiler|device/cpu$))`)
	allowed := []string{"github.com/ebitengine/purego", "github.com/klauspost/cpuid", "golang.org/x/sys",
		"github.com/google/renameio", "github.com/hbollon/go-edlib", "github.com/x448/float16"}
	for _, path := range list(t, "./bundle")[0].Deps {
		host, _, _ := strings.Cut(path, "/")
		switch folder := local(path); {
		case compiling.MatchString(folder):
			t.Errorf("package bundle links %s", folder)
		case folder == "" && strings.Contains(host, ".") && !slices.ContainsFunc(allowed, func(m string) bool { return strings.HasPrefix(path, m) }):
			t.Errorf("package bundle links %s", path)
		}
	}
}

func TestTheLibraryLacksTheCommandsDependencies(t *testing.T) {
	foreign := regexp.MustCompile(`spf13|progressbar|gpython/vm|regexp2|jinja|uniseg|^net/http$`)
	for _, path := range list(t, ".")[0].Deps {
		if foreign.MatchString(path) {
			t.Errorf("package latte links %s", path)
		}
	}
}
