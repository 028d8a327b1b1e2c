package neuron_test

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

// The rest of gpython can run a file's code, and with it any program.
func TestOnlyTheParserIsLinked(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), testenv.Tool(t, "go"), "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	var linked []string
	for name := range strings.FieldsSeq(string(listed)) {
		if strings.Contains(name, "gpython") {
			linked = append(linked, path.Base(name))
		}
	}
	if slices.Sort(linked); !slices.Equal(linked, []string{"ast", "parser", "py"}) {
		t.Errorf("linked from gpython: %v", linked)
	}
}
