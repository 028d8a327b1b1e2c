package cuda

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/device/host"
)

// This file compiles CUDA source with NVIDIA's run-time compiler. It needs no GPU.
//
// The library is loaded when it is first wanted, and gives CUBINs. With the build
// tag cunvrtc it is linked through cgo instead, and gives PTX for the driver to finish.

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
	major, minor, err := version()
	return fmt.Sprintf("NVRTC %d.%d", major, minor), err
}

// CheckNVRTC returns an error unless the compiler can serve a device whose driver is for that major version of CUDA.
func CheckNVRTC(gpu host.GPU, driver int) error {
	major, _, err := version()
	if err != nil {
		return err
	}
	known, err := capabilities()
	switch {
	case err != nil:
		return err
	case major > driver:
		return fmt.Errorf("NVRTC %d is newer than the driver, which is for CUDA %d: update the driver, or %s", major, driver, another)
	case !slices.Contains(known, int32(gpu.Capability)):
		return fmt.Errorf("NVRTC %d cannot compile for %s (%s): %s", major, gpu.Name, gpu.Architecture(), another)
	}
	return nil
}

const another = "set LATTE_NVRTC_DIR to the folder of another version"

// NVRTCIdentity returns all that a binary depends on besides its source.
func NVRTCIdentity(gpu host.GPU) ([]string, error) {
	name, err := NVRTCVersion()
	return append(flags(gpu), name, format), err
}

func flags(gpu host.GPU) []string {
	return []string{"--gpu-architecture=" + gpu.Architecture(), "--std=c++17", "--ptxas-options=-v"}
}

// Compile compiles source for a device.
func Compile(source string, gpu host.GPU) (Binary, error) {
	major, _, err := version()
	if err != nil {
		return Binary{}, err
	}
	options := flags(gpu)
	if major >= 13 {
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
