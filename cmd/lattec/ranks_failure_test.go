package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

// startEndless starts training that writes a checkpoint at every step, and waits for the first.
func startEndless(t *testing.T, ranks int, mode string, flags ...string) *job {
	t.Helper()
	enterJobFolder(t)
	j := startJob(t, append(onRanks(t, ranks, "train", "net.yaml", "-o", "w", "--sync", mode, "--steps", "100000000", "--checkpoint-every", "1ns"), flags...))
	awaitFile(t, "w.checkpoint")
	return j
}

// wantExactResume goes on from w.checkpoint, and compares the bits with those of a run that never stopped.
func wantExactResume(t *testing.T, ranks int, mode string) {
	t.Helper()
	train := []string{"train", "net.yaml", "--sync", mode, "--steps", strconv.Itoa(stepOf(t, "w.checkpoint") + 3)}
	startJob(t, onRanks(t, ranks, append(train, "-o", "w", "--resume")...)).result()
	startJob(t, onRanks(t, ranks, append(train, "-o", "whole")...)).result()
	if read(t, "w.checkpoint") != read(t, "whole.checkpoint") {
		t.Error("the resumed run differs from the whole one")
	}
}

func TestRanksResumeAfterOneIsKilled(t *testing.T) {
	j := startEndless(t, 2, "allreduce")
	j.signal(1, syscall.SIGKILL)
	wantText(t, j.failure(), "signal 9")
	wantExactResume(t, 2, "allreduce")
}

func TestResumeAfterAKillDuringACheckpoint(t *testing.T) {
	j := startEndless(t, 1, "allreduce", "--log", "log")
	await(t, "half-written checkpoint", func() bool {
		j.signal(0, syscall.SIGSTOP)
		var status syscall.WaitStatus
		_, err := syscall.Wait4(j.Process.Pid, &status, syscall.WUNTRACED, nil)
		noError(t, err)
		drafts, _ := filepath.Glob(".*[0-9]")
		if len(drafts) == 0 {
			j.signal(0, syscall.SIGCONT)
		}
		return len(drafts) > 0
	})
	j.signal(0, syscall.SIGKILL)
	j.failure()
	if rows := strings.Count(read(t, "log/log.csv"), "\n") - 1; rows < stepOf(t, "w.checkpoint") {
		t.Errorf("the log has only %d of the checkpoint's %d steps", rows, stepOf(t, "w.checkpoint"))
	}
	wantExactResume(t, 1, "allreduce")
	if drafts, _ := filepath.Glob(".w*"); len(drafts) > 0 {
		t.Error("resuming has left", drafts)
	}
}

func TestDataThatShrinksEndsTrainingWithACheckpoint(t *testing.T) {
	for mode, ranks := range map[string]int{"allreduce": 1, "sharded": 2, "async": 2} {
		t.Run(mode, func(t *testing.T) {
			enterJobFolder(t)
			// Only the last rank loses its data.
			testenv.Write(t, "own", "x.npy", read(t, "x.npy"))
			testenv.Write(t, "own", "label.npy", read(t, "label.npy"))
			train := lattecWords(t, "train", "net.yaml", "-o", "w", "--sync", mode, "--steps", "100000000", "--checkpoint-every", "0", "--log", "log")
			words := slices.Concat(train, []string{"--data-dir", "own"})
			if ranks > 1 {
				testenv.Tool(t, "mpicc")
				words = slices.Concat([]string{"mpiexec", "-n", "1"}, train, []string{":", "-n", "1"}, words)
			}
			testenv.Write(t, ".", "net.yaml", strings.Replace(splitNet, "  test: {x: x.npy, label: label.npy}\n", "", 1))
			j := startJob(t, words)
			awaitFile(t, "log/log.csv")
			noError(t, os.Truncate("own/x.npy", 10))
			wantText(t, j.failure(), "the training data cannot be read", "x.npy", fmt.Sprintf("stopped after step %d;", stepOf(t, "w.checkpoint")))
		})
	}
}

func TestRanksStopTogetherOnASignalToOne(t *testing.T) {
	for mode, signal := range map[string]syscall.Signal{"sharded": syscall.SIGINT, "async": syscall.SIGTERM, "tree": syscall.SIGHUP} {
		t.Run(mode, func(t *testing.T) {
			j := startEndless(t, 2, mode)
			j.signal(1, signal)
			wantText(t, j.failure(), "lattec: interrupted", fmt.Sprintf("stopped after step %d;", stepOf(t, "w.checkpoint")))
			if mode != "async" {
				wantExactResume(t, 2, mode)
			}
		})
	}
}

func TestRanksEndWithTheCause(t *testing.T) {
	enterJobFolder(t)
	testenv.Write(t, ".", "other.yaml", strings.Replace(splitNet, "rate: 0.1", "rate: 0.2", 1))
	testenv.Write(t, ".", "broken.yaml", strings.Replace(splitNet, "dropout", "dropuot", 1))
	testenv.Write(t, "bad", "x.npy", read(t, "x.npy"))
	labels := read(t, "label.npy")
	testenv.Write(t, "bad", "label.npy", labels[:len(labels)-8]+"\x09\x00\x00\x00\x00\x00\x00\x00")
	testenv.Tool(t, "mpicc")
	for _, c := range []struct{ first, second, cause string }{
		{"net.yaml", "net.yaml --data-dir bad", "lattec: rank 1: net.yaml"},
		{"net.yaml", "other.yaml", "the ranks differ in their net"},
		{"net.yaml", "net.yaml --seed 3", "differ in their seed: rank 0 has 0, and rank 1 has 3"},
		{"net.yaml", "broken.yaml", "rank 1: broken.yaml:5"}, // Rank 0 is left waiting.
		{"broken.yaml", "broken.yaml", "lattec: broken.yaml:5"},
		{"net.yaml -o absent/w", "net.yaml -o absent/w", "cannot write absent/w"},
	} {
		rank := func(args string) []string {
			return append([]string{"-n", "1"}, lattecWords(t, strings.Fields("train "+args)...)...)
		}
		printed := startJob(t, slices.Concat([]string{"mpiexec"}, rank(c.first), []string{":"}, rank(c.second))).failure()
		if strings.Count(printed, c.cause) != 1 {
			t.Errorf("want %q once in %q", c.cause, printed)
		}
	}
}

func TestRanksEndIfOneHasNoMPI(t *testing.T) {
	enterJobFolder(t)
	testenv.Tool(t, "mpicc")
	train := lattecWords(t, "train", "net.yaml")
	j := startJob(t, slices.Concat([]string{"mpiexec", "-n", "1"}, train, []string{":", "-n", "1", "env", "MPICC=absent"}, train))
	wantText(t, j.failure(), "rank 1:", "absent was not found")
}

func TestRanksRefuseAnotherMPIsLauncher(t *testing.T) {
	enterJobFolder(t)
	env := []string{"OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE=2"}
	if isOpenMPI(t) {
		env = []string{"PMI_RANK=0", "PMI_SIZE=2"}
	}
	wantText(t, startJob(t, lattecWords(t, "train", "net.yaml"), env...).failure(), "the launcher started 2 ranks", "sees 1", "MPICC")
}

func TestRanksLeaveOtherCommandsToTheFirst(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PMI_RANK", "1")
	t.Setenv("PMI_SIZE", "2")
	stdout, stderr := lattec(t, 0, "init")
	if entries, _ := os.ReadDir("."); len(entries) > 0 || stdout+stderr != "" {
		t.Errorf("rank 1 wrote %v, and printed %q", entries, stdout+stderr)
	}
}
