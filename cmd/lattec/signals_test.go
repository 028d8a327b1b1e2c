package main

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestAHangUpLeavesNoCompilerRunning(t *testing.T) {
	enterJobFolder(t)
	testenv.Write(t, ".", "slow.sh", `case "$*" in *-shared*) echo $$ >new.$$; mv new.$$ compiler; exec sleep 600;; esac; exec cc "$@"`)
	j := startJob(t, lattecWords(t, "build", "net.yaml"), "CC=sh slow.sh", "LATTE_CACHE_DIR=cache")
	awaitFile(t, "compiler")
	j.signal(0, syscall.SIGHUP)
	wantText(t, j.failure(), "interrupted")
	compiler, err := strconv.Atoi(strings.TrimSpace(read(t, "compiler")))
	if noError(t, err); syscall.Kill(compiler, 0) == nil {
		t.Error("the compiler is still running")
	}
}

func TestTrainingUnderNohupOutlivesItsTerminal(t *testing.T) {
	enterJobFolder(t)
	train := lattecWords(t, "train", "net.yaml", "-o", "w", "--steps", "100000000", "--checkpoint-every", "1ns")
	j := startJob(t, append([]string{testenv.Tool(t, "nohup")}, train...))
	awaitFile(t, "w.checkpoint")
	j.signal(0, syscall.SIGHUP)
	for range 5 { // A run that stops writes two more at most.
		noError(t, os.Remove("w.checkpoint"))
		awaitFile(t, "w.checkpoint")
	}
	j.signal(0, syscall.SIGTERM)
	wantText(t, j.failure(), "interrupted")
}
