package distribute

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
)

// Launch is what a launcher such as mpiexec has told this process.
type Launch struct {
	Rank, Size int
	// Wanted says that the process is to join the others through MPI.
	Wanted bool
}

// launchers lists the variables that hold the rank and the size. Slurm's come
// last, since another launcher may run inside one of its steps.
var launchers = [][2]string{
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
	{"PMI_RANK", "PMI_SIZE"},
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
}

// Launched reads the launcher's variables, and loads no library. With LATTE_MPI=off
// a process is alone whatever they say, and with LATTE_MPI=on even a lone one uses MPI.
func Launched() (Launch, error) {
	setting, alone := os.Getenv("LATTE_MPI"), Launch{Size: 1}
	switch setting {
	case "off":
		return alone, nil
	case "on":
		alone.Wanted = true
	case "":
	default:
		return alone, fmt.Errorf("LATTE_MPI is %q: use on or off", setting)
	}
	for _, names := range launchers {
		rankText, sizeText := os.Getenv(names[0]), os.Getenv(names[1])
		if rankText == "" || sizeText == "" {
			continue
		}
		rank, badRank := strconv.Atoi(rankText)
		size, badSize := strconv.Atoi(sizeText)
		if badRank != nil || badSize != nil || rank < 0 || rank >= size {
			return alone, fmt.Errorf("%s is %q and %s is %q, which is no rank of a job: set LATTE_MPI=off to run alone", names[0], rankText, names[1], sizeText)
		}
		return Launch{Rank: rank, Size: size, Wanted: size > 1 || alone.Wanted}, nil
	}
	return alone, nil
}

// Withdraw tells the launcher that this process has failed and will never join. Without it
// MPICH's would leave the others waiting. The message is that of PMI, on the launcher's own socket.
func Withdraw() {
	socket, err := strconv.Atoi(os.Getenv("PMI_FD"))
	if launch, _ := Launched(); err == nil && launch.Wanted && !joined.Load() {
		_, _ = syscall.Write(socket, []byte("cmd=abort exitcode=1\n")) // The process is about to fail anyway.
	}
}
