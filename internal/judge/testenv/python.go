package testenv

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// Python returns an interpreter that has a package: $LATTE_TEST_PYTHON, or else python3.
func Python(t testing.TB, needed string) string {
	t.Helper()
	python := Tool(t, cmp.Or(os.Getenv("LATTE_TEST_PYTHON"), "python3"))
	const finds = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
	if exec.CommandContext(t.Context(), python, "-c", finds, needed).Run() != nil {
		Require(t, fmt.Errorf("%s has no package %s: set LATTE_TEST_PYTHON to a Python that has", python, needed))
	}
	return python
}
