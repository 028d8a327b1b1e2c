package cuda

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/device/host"
)

// Kernels are compiled by NVRTC, NVIDIA's run-time compiler, which needs no GPU. The library is
// loaded when it is first wanted, and gives CUBINs. With the build tag cunvrtc it is linked
// through cgo instead, and gives PTX for the driver to finish.

// release describes a version of NVRTC.
type release struct {
	major, minor int
	capabilities []int32 // of the cards that it compiles for
}

// Binary is a compiled translation unit.
type Binary struct {
	Image []byte // what the driver loads
	Log   string
	// Registers is how many a thread uses, Stack the bytes of its frame, and
	// Spills the bytes that it stores there for want of registers.
	Registers, Stack, Spills int
}

// NVRTCVersion returns the compiler's name and version, or an error that says how to install it.
func NVRTCVersion() (string, error) {
	r, err := findNVRTC()
	return r.String(), err
}

func (r release) String() string { return fmt.Sprintf("NVRTC %d.%d", r.major, r.minor) }

// check returns an error unless the compiler can serve a card whose driver is for that major version of CUDA.
func (r release) check(gpu host.GPU, driver int) error {
	switch {
	case r.major > driver:
		return fmt.Errorf("NVRTC %d is newer than the driver, which is for CUDA %d: update the driver, or %s", r.major, driver, another)
	case !slices.Contains(r.capabilities, int32(gpu.Capability)):
		return fmt.Errorf("NVRTC %d cannot compile for %s (%s): %s", r.major, gpu.Name, gpu.Architecture(), another)
	}
	return nil
}

const another = "set LATTE_NVRTC_DIR to the folder of another version"

func flags(gpu host.GPU) []string {
	return []string{"--gpu-architecture=" + gpu.Architecture(), "--std=c++17", "--ptxas-options=-v"}
}

// Compile compiles source for a device.
func Compile(source string, gpu host.GPU) (Binary, error) {
	r, err := findNVRTC()
	if err != nil {
		return Binary{}, err
	}
	options := flags(gpu)
	if r.major >= 13 {
		options = append(options, "--no-cache") // its own cache would start the driver, and lose the report
	}
	image, log, err := compile(source, options)
	if log = strings.TrimSpace(strings.TrimRight(log, "\x00")); err != nil {
		return Binary{}, fmt.Errorf("%w\n%s", err, log)
	}
	return Binary{image, log, largest(registers, log), largest(stack, log), largest(spills, log)}, nil
}

var (
	registers = regexp.MustCompile(`Used (\d+) registers`)
	stack     = regexp.MustCompile(`(\d+) bytes stack frame`)
	spills    = regexp.MustCompile(`(\d+) bytes spill stores`)
)

func largest(figure *regexp.Regexp, log string) (most int) {
	for _, match := range figure.FindAllStringSubmatch(log, -1) {
		n, _ := strconv.Atoi(match[1])
		most = max(most, n)
	}
	return most
}
