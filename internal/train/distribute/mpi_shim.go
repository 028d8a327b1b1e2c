package distribute

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/templates"
)

var functions []*host.Function

func declare(name string) *host.Function {
	functions = append(functions, &host.Function{Name: "latte_" + name})
	return functions[len(functions)-1]
}

// The functions of templates/mpi/shim.c.
var (
	initialize    = declare("init")
	finalize      = declare("finalize")
	abort         = declare("abort")
	describe      = declare("describe")
	mpiAllReduce  = declare("all_reduce")
	mpiReduce     = declare("reduce")
	reduceScatter = declare("reduce_scatter")
	allGather     = declare("all_gather")
	mpiBroadcast  = declare("broadcast")
	send          = declare("send")
	receive       = declare("receive")
	farewell      = declare("farewell")
	test          = declare("test")
)

// keepSignals holds the settings that stop MPI's transports from taking over
// signals as they load. Go needs SIGSEGV to turn a nil pointer into a panic.
var keepSignals = map[string]string{
	"UCX_ERROR_SIGNALS": "", "UCX_DEBUG_SIGNO": "0", "OMPI_MCA_opal_signal": "",
	"IPATH_NO_BACKTRACE": "1", "HFI_NO_BACKTRACE": "1",
}

// loadShim compiles the shim with $MPICC or mpicc, and loads it for good. It returns the wrapper's path.
func loadShim(ctx context.Context) (string, error) {
	name := cmp.Or(os.Getenv("MPICC"), "mpicc")
	wrapper, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("a job of several ranks needs MPI's compiler, and %s was not found: "+
			"install libmpich-dev or libopenmpi-dev, or set MPICC", name)
	}
	info, err := os.Stat(wrapper)
	if err != nil {
		return "", err
	}
	compiler, err := cpu.UseCompiler(ctx, wrapper)
	if err != nil {
		return "", err
	}
	portable, err := host.NamedCPU("portable")
	if err != nil {
		return "", err
	}
	for name, value := range keepSignals {
		if err := os.Setenv(name, value); err != nil {
			return "", err
		}
	}
	shim, err := templates.FS.ReadFile("mpi/shim.c")
	if err != nil {
		return "", err
	}
	// A wrapper reports only the C compiler's version, so its date stands for the library's in the cache.
	installed := fmt.Sprintf("-DLATTE_MPI_INSTALLED=%d", info.ModTime().Unix())
	libraries, err := compiler.Load(ctx, portable, cpu.Unit{Name: "the interface to MPI", Source: string(shim), Flags: []string{installed}})
	if err != nil {
		return "", err
	}
	return wrapper, libraries[0].Find(functions...)
}

// mpiError turns a status into an error.
func mpiError(status uintptr) error {
	if int32(status) == 0 {
		return nil
	}
	var text [1024]byte
	describe.Call(status, uintptr(unsafe.Pointer(&text)))
	return fmt.Errorf("MPI: %s", unix.ByteSliceToString(text[:]))
}
