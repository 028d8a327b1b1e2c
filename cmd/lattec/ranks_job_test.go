package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/train/distribute"
)

// With this variable the test binary is lattec, and leaves its process number in the file pid.RANK.
const asLattec = "LATTE_TEST_AS_LATTEC"

func init() {
	if os.Getenv(asLattec) != "" {
		launch, _ := distribute.Launched()
		_ = os.WriteFile(fmt.Sprint("pid.", launch.Rank), []byte(strconv.Itoa(os.Getpid())), 0o600)
		main()
	}
}

// splitNet has two buckets of gradients, random numbers, and a solver that looks across all parameters.
const splitNet = `
inputs: {x: [4], label: {shape: [], dtype: int64}}
layers:
  - {name: wide, type: dense, units: 8200}
  - {type: dropout, rate: 0.1}
  - {name: y, type: dense, units: 4}
  - {type: softmax_loss, from: [y, label]}
  - {type: accuracy, from: [y, label]}
solver: {lr: 0.002, momentum: 0.8, weight_decay: 0.01, clip_norm: 10, batch: 7, steps: 12}
data:
  train: {x: x.npy, label: label.npy}
  test: {x: x.npy, label: label.npy}
`

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// enterJobFolder moves to a new folder with net.yaml and its data, whose label is the largest input.
func enterJobFolder(t *testing.T) {
	t.Helper()
	const rows = 70
	t.Chdir(t.TempDir())
	random, x, labels := rand.New(rand.NewPCG(1, 2)), make([]float32, 4*rows), make([]int64, rows)
	for i := range x {
		x[i] = random.Float32() - 0.5
	}
	for row := range labels {
		labels[row] = random.Int64N(4)
		x[4*row+int(labels[row])] += 2
	}
	noError(t, format.WriteNPYFile("x.npy", array.Of(x, rows, 4)))
	noError(t, format.WriteNPYFile("label.npy", array.Of(labels, rows)))
	testenv.Write(t, ".", "net.yaml", splitNet)
}

// lattecWords returns a command line for this binary. float64 leaves a fault no room to pass for rounding.
func lattecWords(t *testing.T, args ...string) []string {
	t.Helper()
	self, err := os.Executable()
	noError(t, err)
	return slices.Concat([]string{self}, args, []string{"--precision", "fp64", "--threads", "1", "--json"})
}

// onRanks returns the command line of a job. One rank needs no launcher.
func onRanks(t *testing.T, ranks int, args ...string) []string {
	t.Helper()
	if ranks == 1 {
		return lattecWords(t, args...)
	}
	testenv.Tool(t, "mpicc")
	return append([]string{"mpiexec", "-n", strconv.Itoa(ranks)}, lattecWords(t, args...)...)
}

// job is lattec in other processes.
type job struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr bytes.Buffer
	hung           atomic.Bool // until the test had to end it
}

func startJob(t *testing.T, words []string, env ...string) *job {
	t.Helper()
	j := &job{Cmd: testenv.MPICommand(t, words[0], words[1:]...), t: t}
	j.Env, j.Stdout, j.Stderr = append(append(j.Env, asLattec+"=1"), env...), &j.stdout, &j.stderr
	cancel := j.Cancel
	j.Cancel = func() error { j.hung.Store(true); return cancel() }
	// If the tests run under nohup, the job must not inherit that.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	noError(t, j.Start())
	return j
}

// result waits for the job, which must succeed and print just one object.
func (j *job) result() (result object) {
	j.t.Helper()
	if err := j.Wait(); err != nil {
		j.t.Fatalf("%v: %v\n%s%s", j.Args, err, &j.stdout, &j.stderr)
	}
	if err := json.Unmarshal(j.stdout.Bytes(), &result); err != nil {
		j.t.Fatalf("%v in %q", err, &j.stdout)
	}
	return result
}

// failure waits for the job, which must fail by itself, and returns all that it printed.
func (j *job) failure() string {
	j.t.Helper()
	if err := j.Wait(); err == nil || j.hung.Load() {
		j.t.Fatalf("%v did not fail by itself: %v\n%s", j.Args, err, &j.stderr)
	}
	return j.stdout.String() + j.stderr.String()
}

// signal sends a signal to one of the job's ranks.
func (j *job) signal(rank int, signal syscall.Signal) {
	j.t.Helper()
	pid, err := strconv.Atoi(read(j.t, fmt.Sprint("pid.", rank)))
	noError(j.t, err)
	noError(j.t, syscall.Kill(pid, signal))
}

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for start := time.Now(); !happened(); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("there was no %s", what)
		}
	}
}

func awaitFile(t *testing.T, path string) {
	t.Helper()
	await(t, path, func() bool { _, err := os.Stat(path); return err == nil })
}

func stepOf(t *testing.T, checkpoint string) int {
	t.Helper()
	file, err := storage.DecodeSafetensors([]byte(read(t, checkpoint)))
	noError(t, err)
	var position struct{ Step int }
	noError(t, json.Unmarshal([]byte(file.Metadata["latte.checkpoint"]), &position))
	return position.Step
}

// wantWeights compares two files of weights or checkpoints, whose values may differ by the tolerance.
func wantWeights(t *testing.T, gotPath, wantPath string, tolerance float64) {
	t.Helper()
	load := func(path string) (values []float64) {
		file, err := storage.DecodeSafetensors([]byte(read(t, path)))
		noError(t, err)
		for _, name := range slices.Sorted(slices.Values(file.Names())) {
			a, err := file.Array(name)
			noError(t, err)
			values = append(values, a.Floats()...)
		}
		return values
	}
	if !slices.EqualFunc(load(gotPath), load(wantPath), func(a, b float64) bool { return math.Abs(a-b) <= tolerance }) {
		t.Errorf("%s differs from %s by more than %g", gotPath, wantPath, tolerance)
	}
}

func wantScores(t *testing.T, got, want object, keys ...string) {
	t.Helper()
	for _, key := range keys {
		if a, is := got[key].(float64); !is || math.Abs(a-want[key].(float64)) > 1e-9 {
			t.Errorf("%s is %v, want %v", key, got[key], want[key])
		}
	}
}
