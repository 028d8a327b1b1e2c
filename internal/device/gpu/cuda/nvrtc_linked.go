//go:build cunvrtc

package cuda

// #cgo LDFLAGS: -lnvrtc
// #include <nvrtc.h>
import "C"

import (
	"cmp"
	"errors"
	"sync"

	"gorgonia.org/cu/nvrtc"
)

const format = "ptx"

var findNVRTC = sync.OnceValues(func() (r release, err error) {
	if r.major, r.minor, err = nvrtc.Version(); err != nil {
		return r, err
	}
	var count C.int
	if C.nvrtcGetNumSupportedArchs(&count) == C.NVRTC_SUCCESS && count > 0 {
		r.capabilities = make([]int32, count)
		if C.nvrtcGetSupportedArchs((*C.int)(&r.capabilities[0])) == C.NVRTC_SUCCESS {
			return r, nil
		}
	}
	return r, errors.New("NVRTC does not list its architectures")
})

func compile(source string, options []string) (image []byte, log string, err error) {
	program, err := nvrtc.CreateProgram(source, "kernel.cu")
	if err != nil {
		return nil, "", err
	}
	defer func() { err = errors.Join(err, program.Destroy()) }()
	failure := program.Compile(options...)
	log, err = program.GetLog()
	if err := cmp.Or(failure, err); err != nil {
		return nil, log, err
	}
	ptx, err := program.GetPTX() // it ends with the zero byte that the driver wants
	return []byte(ptx), log, err
}
