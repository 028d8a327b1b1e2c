package testenv

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// This file starts the MPI jobs of tests, with whichever mpiexec is on the PATH.

// localMPI holds the settings that keep MPICH and Open MPI to shared memory
// and loopback, and let them start more ranks than there are cores, as any user.
var localMPI = []string{
	"HYDRA_IFACE=lo", "UCX_TLS=self,sm,tcp", "UCX_NET_DEVICES=lo",
	"OMPI_MCA_btl_tcp_if_include=lo", "OMPI_MCA_oob_tcp_if_include=lo", "OMPI_MCA_pml=ob1",
	"OMPI_MCA_rmaps_base_oversubscribe=1", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
	"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
}

// limit ends a job that hangs.
const limit = 2 * time.Minute

// MPICommand returns a command with the Local settings, which ends with the test at the latest.
func MPICommand(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, Tool(t, program), args...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), localMPI...), 5*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // A launcher passes this one on.
	return cmd
}

const insideVariable = "LATTE_TEST_RANK"

// InsideMPI reports whether this process is one of the ranks of the current test. If it is not, it
// runs the test again as a job of that many, with the extra environment, and fails if any rank does.
func InsideMPI(t *testing.T, ranks int, env ...string) bool {
	t.Helper()
	if os.Getenv(insideVariable) != "" {
		return true
	}
	Tool(t, "mpicc")
	cmd := MPICommand(t, "mpiexec", "-n", strconv.Itoa(ranks), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(append(cmd.Env, insideVariable+"=1"), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}
