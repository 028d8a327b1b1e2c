package main

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
)

// rounding bounds the difference that the order of sums makes to a few steps in float64.
const rounding = 1e-12

func TestRanksMatchOneProcess(t *testing.T) {
	enterJobFolder(t)
	want := startJob(t, onRanks(t, 1, "train", "net.yaml", "-o", "one")).result()
	for _, mode := range []string{"allreduce", "tree", "sharded"} {
		j := startJob(t, onRanks(t, 3, "train", "net.yaml", "-o", mode, "--sync", mode, "--log", mode+".log"))
		got := j.result()
		wantScores(t, got, want, "loss", "steps", "test_loss", "accuracy")
		wantPositive(t, got, "ranks", "compute_seconds", "communication_seconds", "bytes_per_second")
		wantWeights(t, mode+".checkpoint", "one.checkpoint", rounding)
		if notes := j.stderr.String(); strings.Count(notes, "step 12/12") != 1 || !strings.Contains(notes, "communication") {
			t.Errorf("%s printed %q", mode, notes)
		}
		if rows := strings.Count(read(t, mode+".log/log.csv"), "\n"); rows != 13 {
			t.Errorf("%s logged %d lines", mode, rows)
		}
	}
	got := startJob(t, onRanks(t, 3, "eval", "net.yaml", "--weights", "one")).result()
	wantScores(t, got, object{"loss": want["test_loss"], "accuracy": want["accuracy"], "items": 70.0}, "loss", "accuracy", "items")
}

func TestRanksResumeWithAnyNumberAndMode(t *testing.T) {
	enterJobFolder(t)
	startJob(t, onRanks(t, 1, "train", "net.yaml", "-o", "one")).result()
	for i, leg := range []struct {
		ranks int
		mode  string
	}{{2, "tree"}, {3, "sharded"}, {2, "allreduce"}, {1, "allreduce"}} {
		startJob(t, onRanks(t, leg.ranks, "train", "net.yaml", "-o", "legs", "--resume", "--sync", leg.mode, "--steps", strconv.Itoa(3*(i+1)))).result()
	}
	wantWeights(t, "legs.checkpoint", "one.checkpoint", rounding)
}

func TestRanksFollowARegimen(t *testing.T) {
	enterJobFolder(t)
	// Flips spoil the labels, so the validation soon gets no better. The gradients' norm is over the limit.
	testenv.Write(t, ".", "net.yaml", strings.NewReplacer("x: [4]", "x: [2, 2]", "layers:", "layers:\n  - flatten", "8200", "20", "clip_norm: 10", "clip_norm: 0.3", "0.002", "0.5").Replace(splitNet))
	run := func(ranks int, output string, more ...string) object {
		return startJob(t, onRanks(t, ranks, append([]string{
			"train", "net.yaml", "-o", output, "--resume", "--validation", "0.2", "--validate-every", "2", "--keep-best", "--patience", "2",
			"--accumulate", "2", "--ema", "0.5", "--random-flip", "--steps", "99",
		}, more...)...)).result()
	}
	want := run(1, "one")
	if best := want["validation"].(object); best["stopped_early"] != true || best["best_step"].(float64) < 4 {
		t.Fatalf("the run ended with %v", want)
	}
	for _, mode := range []string{"allreduce", "tree", "sharded"} {
		run(2, mode, "--sync", mode, "--steps", "3")
		got := run(2, mode, "--sync", mode, "--log", "log")
		wantScores(t, got, want, "steps", "test_loss")
		wantScores(t, got["validation"].(object), want["validation"].(object), "best", "best_step")
		wantWeights(t, mode, "one", rounding)
		wantWeights(t, mode+".checkpoint", "one.checkpoint", rounding)
	}
	run(1, "wild", "--sync", "hogwild", "--params", "shared")
	wantWeights(t, "wild", "one", rounding)
	got := run(2, "async", "--sync", "async")
	saved := startJob(t, onRanks(t, 1, "eval", "net.yaml", "--weights", "async")).result()
	wantScores(t, saved, object{"loss": got["test_loss"]}, "loss")
}

func wantLearned(t *testing.T, result object) {
	t.Helper()
	if accuracy, _ := result["accuracy"].(float64); accuracy < 0.99 {
		t.Errorf("the result is %v", result)
	}
}

func TestRanksLearnWithNoBarrier(t *testing.T) {
	enterJobFolder(t)
	got := startJob(t, onRanks(t, 2, "train", "net.yaml", "-o", "w", "--sync", "async", "--steps", "40", "--log", "log")).result()
	wantLearned(t, got)
	// The ranks share the test, so it scores the saved weights only if they all ended with those.
	saved := startJob(t, onRanks(t, 1, "eval", "net.yaml", "--weights", "w")).result()
	wantScores(t, saved, object{"loss": got["test_loss"]}, "loss")
}

func TestHogwildWorkersShareARun(t *testing.T) {
	enterJobFolder(t)
	worker := func(file string, more ...string) *job {
		return startJob(t, lattecWords(t, append([]string{"train", "net.yaml", "--sync", "hogwild", "--params", file}, more...)...), "MPICC=absent")
	}
	startJob(t, onRanks(t, 1, "train", "net.yaml", "-o", "one")).result()
	worker("lone", "-o", "wild").result()
	wantWeights(t, "wild", "one", 0)
	wantText(t, func() string { j := worker("lone"); j.result(); return j.stderr.String() }(), "all 12 steps have been taken")

	for _, j := range []*job{worker("both", "--steps", "200"), worker("both", "--steps", "200")} {
		wantLearned(t, j.result())
	}
	before := read(t, "both")
	testenv.Write(t, ".", "net.yaml", strings.Replace(splitNet, "name: wide", "name: other", 1))
	if wantText(t, worker("both").failure(), "both: holds the parameters of another net"); read(t, "both") != before {
		t.Error("the refused file changed")
	}
	_, stderr := lattec(t, exitUsage, "train", "net.yaml", "--sync", "hogwild")
	wantText(t, stderr, "--params FILE go together")
}

// The ranks share the one device, so gradients and deltas cross to the host.
func TestRanksOnADevice(t *testing.T) {
	testenv.Long(t)
	for _, backend := range judge.Backends {
		t.Run(backend, func(t *testing.T) {
			judge.OpenDevice(t, backend, gpu.Options{})
			enterJobFolder(t)
			testenv.Write(t, ".", "net.yaml", deviceNet)
			x := array.New(ir.F32, 40, 200)
			for i := range x.Len() {
				x.Set(i, math.Sin(float64(i)))
			}
			noError(t, format.WriteNPYFile("x.npy", x))
			startJob(t, onRanks(t, 1, "train", "net.yaml", "-o", "one")).result()
			train := func(ranks int, mode string, more ...string) {
				startJob(t, onRanks(t, ranks, append([]string{"train", "net.yaml", "--backend", backend, "-o", mode, "--sync", mode}, more...)...), "LATTE_MPI=on").result()
				wantWeights(t, mode+".checkpoint", "one.checkpoint", rounding)
			}
			for _, mode := range []string{"allreduce", "tree", "sharded"} {
				train(3, mode)
			}
			train(1, "hogwild", "--params", "params")
			if backend == "cuda" {
				for _, mode := range []string{"async", "allreduce", "tree", "sharded"} {
					train(1, mode) // through NCCL, if it is installed
				}
			}
		})
	}
}

// deviceNet has few kernels, for a device that is slow to compile them. Yet each layer fills
// a bucket, so a step takes several runs, and a rank's rows are large enough to be copied ahead.
const deviceNet = `
inputs: {x: [200]}
layers: [{type: dense, units: 200}, {name: y, type: dense, units: 200}, {type: mse_loss, from: [y, x]}]
solver: {lr: 0.1, momentum: 0.8, batch: 12, steps: 5}
data: {train: {x: x.npy}}
`

func isOpenMPI(t *testing.T) bool {
	t.Helper()
	version, err := testenv.MPICommand(t, "mpiexec", "--version").Output()
	noError(t, err)
	return !strings.Contains(string(version), "HYDRA")
}

// overTCP runs in a new network namespace. It makes a second one, joins the two by a cable, and runs a rank in each.
const overTCP = `
set -e
unshare --net sleep 120 >/dev/null 2>&1 & other=$!
trap 'kill $other' EXIT
while [ "$(readlink /proc/$other/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.01; done
there="nsenter --target $other --net"
ip link set lo up
ip link add name near type veth peer name far netns $other
ip address add 192.0.2.1/24 dev near
ip link set near up
$there sh -c 'ip address add 192.0.2.2/24 dev far && ip link set far up && ip link set lo up'
until ip link show near | grep -q 'state UP' && $there ip link show far | grep -q 'state UP'; do sleep 0.01; done
export UCX_TLS=tcp,self MPIR_CVAR_NOLOCAL=1
rank='mount -t sysfs sysfs /sys && UCX_NET_DEVICES=$0 exec "$@"' # UCX looks for its devices there.
timeout 100 mpiexec -n 1 unshare --mount sh -c "$rank" near "$@" : -n 1 $there unshare --mount sh -c "$rank" far "$@"
awk '/near/ { print $2 }' /proc/net/dev >received
`

func TestRanksOverTCPBetweenNamespaces(t *testing.T) {
	if isOpenMPI(t) {
		t.Skip("Open MPI's ranks reach their launcher by loopback, which another namespace lacks")
	}
	testenv.Require(t, testenv.MPICommand(t, "unshare", "--map-root-user", "--net", "--mount", "sh", "-c",
		"ip link add name near type veth peer name far && mount -t sysfs sysfs /sys").Run())
	enterJobFolder(t)
	startJob(t, onRanks(t, 1, "train", "net.yaml", "-o", "one")).result()
	startJob(t, slices.Concat([]string{"unshare", "--map-root-user", "--net", "sh", "-c", overTCP, "sh"}, lattecWords(t, "train", "net.yaml", "-o", "two"))).result()
	wantWeights(t, "two", "one", rounding)
	info, err := os.Stat("two")
	noError(t, err)
	if received, _ := strconv.ParseInt(strings.TrimSpace(read(t, "received")), 10, 64); received < 11*info.Size() {
		t.Errorf("only %d bytes came through the cable in 12 steps, with %d of weights", received, info.Size())
	}
}
