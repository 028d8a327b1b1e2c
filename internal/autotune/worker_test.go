package autotune

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

// With the variable stopAtMain, a test binary that has not become a worker exits at once, with the status reachedMain.
const stopAtMain, reachedMain = "LATTE_TEST_STOP_AT_MAIN", 42

func TestOnlyTheWholeHandOverMakesAWorker(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	pipe := func(content string) *os.File {
		r, w, err := os.Pipe()
		must(err)
		_, err = w.WriteString(content)
		must(errors.Join(err, w.Close()))
		return r
	}
	file, err := os.Open(testenv.Write(t, t.TempDir(), "requests", greeting))
	must(err)
	program, err := os.Executable()
	must(err)
	for name, c := range map[string]struct {
		arguments string
		requests  *os.File
		status    int
	}{
		"no argument":       {"", pipe(greeting), reachedMain},
		"more arguments":    {workerArgument + " x", pipe(greeting), reachedMain},
		"no descriptor":     {workerArgument, nil, reachedMain},
		"a file":            {workerArgument, file, reachedMain},
		"another's pipe":    {workerArgument, pipe("something else"), reachedMain},
		"all that it takes": {workerArgument, pipe(greeting), 0},
	} {
		cmd := exec.Command(program, strings.Fields(c.arguments)...)
		cmd.Env, cmd.ExtraFiles = append(os.Environ(), stopAtMain+"=1", "LATTE_TRIAL_WORKER=1"), []*os.File{c.requests}
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != c.status {
			t.Errorf("%s: got %v, want the status %d", name, err, c.status)
		}
		closeAll(c.requests)
	}
}
