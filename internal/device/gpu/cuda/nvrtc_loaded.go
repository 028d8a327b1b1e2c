//go:build !cunvrtc

package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/latte/latte/internal/device/host"
)

const format = "cubin"

var (
	getVersion     = &host.Function{Name: "nvrtcVersion"}
	getErrorString = &host.Function{Name: "nvrtcGetErrorString"}
	getArchCount   = &host.Function{Name: "nvrtcGetNumSupportedArchs"}
	getArchs       = &host.Function{Name: "nvrtcGetSupportedArchs"}
	createProgram  = &host.Function{Name: "nvrtcCreateProgram"}
	destroyProgram = &host.Function{Name: "nvrtcDestroyProgram"}
	compileProgram = &host.Function{Name: "nvrtcCompileProgram"}
	getLogSize     = &host.Function{Name: "nvrtcGetProgramLogSize"}
	getLog         = &host.Function{Name: "nvrtcGetProgramLog"}
	getCubinSize   = &host.Function{Name: "nvrtcGetCUBINSize"}
	getCubin       = &host.Function{Name: "nvrtcGetCUBIN"}
)

var load = sync.OnceValue(func() error {
	library, err := openNVRTC()
	if err != nil {
		return err
	}
	return library.Find(getVersion, getErrorString, getArchCount, getArchs,
		createProgram, destroyProgram, compileProgram, getLogSize, getLog, getCubinSize, getCubin)
})

// folders lists where the library may be. The empty one stands for the loader's own path.
func folders() []string {
	if folder := os.Getenv("LATTE_NVRTC_DIR"); folder != "" {
		return []string{folder}
	}
	list := []string{""}
	for _, root := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda", "/opt/cuda"} {
		if filepath.IsAbs(root) {
			list = append(list, filepath.Join(root, "lib64"), filepath.Join(root, "lib"))
		}
	}
	return list
}

func openNVRTC() (*host.Library, error) {
	var first error
	for _, folder := range folders() {
		for _, name := range []string{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"} {
			library, err := host.OpenLibrary(filepath.Join(folder, name))
			if err == nil {
				openBuiltins(folder)
				return library, nil
			}
			first = cmp.Or(first, err)
		}
	}
	return nil, fmt.Errorf("NVRTC is missing (%w): install CUDA 12 or later, or set LATTE_NVRTC_DIR to the folder that holds libnvrtc.so", first)
}

// openBuiltins loads NVRTC's other half, which it would look for only on the loader's path.
func openBuiltins(folder string) {
	if folder == "" {
		return
	}
	paths, _ := filepath.Glob(filepath.Join(folder, "libnvrtc-builtins.so.*"))
	for _, path := range paths {
		_, _ = host.OpenLibrary(path) // if it is needed, compiling will say so
	}
}

func check(status uintptr) error {
	if int32(status) == 0 {
		return nil
	}
	return errors.New(unix.BytePtrToString(&host.View(getErrorString.Call(status), 1)[0]))
}

func version() (major, minor int, err error) {
	if err := load(); err != nil {
		return 0, 0, err
	}
	var v [2]int32
	err = check(getVersion.Call(uintptr(unsafe.Pointer(&v[0])), uintptr(unsafe.Pointer(&v[1]))))
	return int(v[0]), int(v[1]), err
}

func capabilities() ([]int32, error) {
	var count int32
	if err := check(getArchCount.Call(uintptr(unsafe.Pointer(&count)))); err != nil || count == 0 {
		return nil, err
	}
	list := make([]int32, count)
	return list, check(getArchs.Call(uintptr(unsafe.Pointer(&list[0]))))
}

func compile(source string, options []string) (image []byte, log string, err error) {
	var program uintptr
	err = check(createProgram.Call(uintptr(unsafe.Pointer(&program)),
		uintptr(unsafe.Pointer(host.GoString(source))), uintptr(unsafe.Pointer(host.GoString("kernel.cu"))), 0, 0, 0))
	if err != nil {
		return nil, "", err
	}
	defer func() { err = errors.Join(err, check(destroyProgram.Call(uintptr(unsafe.Pointer(&program))))) }()
	list := make([]*byte, len(options))
	for i, option := range options {
		list[i] = host.GoString(option)
	}
	failure := check(compileProgram.Call(program, uintptr(len(list)), uintptr(unsafe.Pointer(&list[0]))))
	text, err := read(program, getLogSize, getLog)
	if err = cmp.Or(failure, err); err == nil {
		image, err = read(program, getCubinSize, getCubin)
	}
	return image, string(text), err
}

func read(program uintptr, getSize, get *host.Function) ([]byte, error) {
	var size uintptr
	if err := check(getSize.Call(program, uintptr(unsafe.Pointer(&size)))); err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	return data, check(get.Call(program, uintptr(unsafe.Pointer(&data[0]))))
}
