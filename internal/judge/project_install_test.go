//go:build install

package judge

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

const version = "v0.0.1"

// shell runs commands outside the checkout. Their only source of other modules is the local module cache.
type shell struct {
	*testing.T
	dir string
	env []string
}

func (s shell) run(command ...string) string {
	s.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), s.env...)
	return strings.TrimSpace(string(output(s.T, cmd)))
}

// in returns a shell for a subtest, in a new folder and with no module downloaded yet.
func (s shell) in(t *testing.T, env ...string) shell {
	dir := t.TempDir()
	return shell{t, dir, append(append([]string{"GOBIN=" + dir, "GOMODCACHE=" + t.TempDir()}, s.env...), env...)}
}

// release returns a git repository of the tracked files as they are now, tagged with the version.
func release(t *testing.T) shell {
	checkout, repository := shell{T: t, dir: testenv.Root(t)}, shell{T: t, dir: t.TempDir()}
	for name := range strings.SplitSeq(checkout.run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00") {
		if content, err := os.ReadFile(filepath.Join(checkout.dir, name)); err == nil {
			testenv.Write(t, repository.dir, name, content)
		}
	}
	repository.run("git", "init", "-q")
	repository.run("git", "add", ".")
	repository.run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Release")
	repository.run("git", "tag", version)
	return repository
}

// proxy returns a folder in the layout of a module proxy, with the repository's zip.
func (s shell) proxy() string {
	root := s.TempDir()
	dir := filepath.Join(root, module, "@v")
	testenv.Write(s, dir, "list", version+"\n")
	testenv.Write(s, dir, version+".info", `{"Version": "`+version+`"}`)
	testenv.Write(s, dir, version+".mod", s.run("git", "show", version+":go.mod")+"\n")
	s.run("git", "archive", "--prefix="+module+"@"+version+"/", "-o", filepath.Join(dir, version+".zip"), version)
	return root
}

func (s shell) installAndTrain() {
	s.run("go", "install", module+"/cmd/lattec@"+version)
	if got := s.run("./lattec", "version"); !strings.Contains(got, version) {
		s.Errorf("the version is %q", got)
	}
	s.run("./lattec", "init")
	var result struct{ Accuracy float64 }
	err := json.Unmarshal([]byte(s.run("./lattec", "train", "digits/net.yaml", "-o", "w.safetensors", "--epochs", "5", "--json")), &result)
	if err != nil || result.Accuracy < 0.9 {
		s.Errorf("the accuracy is %v: %v", result.Accuracy, err)
	}
}

func TestInstall(t *testing.T) {
	repository := release(t)
	others := "file://" + repository.run("go", "env", "GOMODCACHE") + "/cache/download"
	// With -trimpath the build cache serves every copy of a module, so what the checkout was built with is not built again.
	flags := repository.run("go", "env", "GOFLAGS") + " -trimpath -modcacherw"
	outside := shell{env: []string{
		"GOPROXY=file://" + repository.proxy() + "," + others, "GOSUMDB=off", "GOFLAGS=" + flags, "GOWORK=off",
		"GOTOOLCHAIN=local", "CGO_ENABLED=0", "LATTE_CACHE_DIR=" + t.TempDir(), "GIT_ALLOW_PROTOCOL=file",
	}}
	t.Run("from a git URL", func(t *testing.T) {
		outside.in(t, "GOPROXY="+others, "GOPRIVATE="+module, "GONOPROXY="+module, "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://"+repository.dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module).installAndTrain()
	})
	t.Run("from a module zip, and into another module", func(t *testing.T) {
		s := outside.in(t)
		s.installAndTrain()
		s.run("./lattec", "build", "digits/net.yaml", "--weights", "w.safetensors", "-o", "model")
		program, err := os.ReadFile(filepath.Join("testdata", "user", "main.go"))
		if err != nil {
			t.Fatal(err)
		}
		testenv.Write(t, s.dir, "main.go", program)
		s.run("go", "mod", "init", "user")
		s.run("go", "mod", "edit", "-require", module+"@"+version)
		if got := s.run("go", "run", "-mod=mod", "."); got != "they agree" {
			t.Errorf("the program printed %q", got)
		}
	})
	// All that is particular to Linux on arm64 is in what bundles need.
	for system, packages := range map[string][]string{"linux": {"./bundle"}, "darwin": {"./cmd/lattec", "./bundle", "./jit"}} {
		t.Run("for "+system+"/arm64", func(t *testing.T) {
			s := shell{t, repository.dir, append([]string{"GOOS=" + system, "GOARCH=arm64"}, outside.env...)}
			const quickly = "-gcflags=all=-N -l -dwarf=false"
			for _, name := range packages {
				s.run("go", "build", quickly, "-o", filepath.Join(t.TempDir(), "built"), name)
			}
		})
	}
}
