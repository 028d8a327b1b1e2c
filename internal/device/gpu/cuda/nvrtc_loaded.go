//go:build !cunvrtc

package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/latte/latte/internal/device/host"
)

const format = "cubin"

var (
	getErrorString = &host.Function{Name: "nvrtcGetErrorString"}
	createProgram  = &host.Function{Name: "nvrtcCreateProgram"}
	destroyProgram = &host.Function{Name: "nvrtcDestroyProgram"}
	compileProgram = &host.Function{Name: "nvrtcCompileProgram"}
	getLogSize     = &host.Function{Name: "nvrtcGetProgramLogSize"}
	getLog         = &host.Function{Name: "nvrtcGetProgramLog"}
	getCubinSize   = &host.Function{Name: "nvrtcGetCUBINSize"}
	getCubin       = &host.Function{Name: "nvrtcGetCUBIN"}
)

var findNVRTC = sync.OnceValues(func() (release, error) {
	all, _ := cards() // without a card any version will do
	best, err := chooseNVRTC(folders(), all)
	if err != nil {
		return release{}, err
	}
	openBuiltins(best.folder)
	return best.release, best.library.Find(getErrorString, createProgram, destroyProgram, compileProgram, getLogSize, getLog, getCubinSize, getCubin)
})

// folders lists where the library may be. The empty one stands for the loader's own path.
func folders() []string {
	if folder := os.Getenv("LATTE_NVRTC_DIR"); folder != "" {
		return []string{folder}
	}
	sideBySide, _ := filepath.Glob("/usr/local/cuda-*")
	slices.Reverse(sideBySide)
	list := []string{""}
	for _, root := range append([]string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), os.Getenv("CONDA_PREFIX"), "/usr/local/cuda", "/opt/cuda"}, sideBySide...) {
		if filepath.IsAbs(root) {
			list = append(list, filepath.Join(root, "lib64"), filepath.Join(root, "lib"))
		}
	}
	return list
}

// installation is a copy of NVRTC that is open.
type installation struct {
	release
	folder  string
	library *host.Library
	unfit   int // how many of the cards it cannot serve
}

// chooseNVRTC returns the first copy of the library that serves every card, or else the first that serves the most.
func chooseNVRTC(folders []string, cards []*card) (best *installation, _ error) {
	var problem error
	for _, folder := range folders {
		for _, name := range []string{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"} {
			other, err := openNVRTC(folder, name, cards)
			if err != nil {
				problem = cmp.Or(problem, err)
				continue
			}
			if best == nil || other.unfit < best.unfit {
				best = other // NVRTC makes no promise that it can be unloaded, so the others stay
			}
			if best.unfit == 0 {
				return best, nil
			}
		}
	}
	if best == nil {
		return nil, fmt.Errorf("NVRTC is missing (%w): install CUDA 12 or later, or set LATTE_NVRTC_DIR to the folder that holds libnvrtc.so", problem)
	}
	return best, nil
}

func openNVRTC(folder, name string, cards []*card) (*installation, error) {
	library, err := host.OpenLibrary(filepath.Join(folder, name))
	if err != nil {
		return nil, err
	}
	version, count, list := &host.Function{Name: "nvrtcVersion"}, &host.Function{Name: "nvrtcGetNumSupportedArchs"}, &host.Function{Name: "nvrtcGetSupportedArchs"}
	if err := library.Find(version, count, list); err != nil {
		return nil, err
	}
	// These three fail only on a nil pointer.
	var major, minor, n int32
	version.Call(uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor)))
	count.Call(uintptr(unsafe.Pointer(&n)))
	found := &installation{release: release{int(major), int(minor), make([]int32, n)}, folder: folder, library: library}
	list.Call(uintptr(unsafe.Pointer(unsafe.SliceData(found.capabilities))))
	for _, c := range cards {
		if found.check(c.gpu, c.driver) != nil {
			found.unfit++
		}
	}
	return found, nil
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

func compile(source string, options []string) (image []byte, log string, err error) {
	var program uintptr
	err = check(createProgram.Call(uintptr(unsafe.Pointer(&program)),
		uintptr(unsafe.Pointer(host.CString(source))), uintptr(unsafe.Pointer(host.CString("kernel.cu"))), 0, 0, 0))
	if err != nil {
		return nil, "", err
	}
	defer func() { err = errors.Join(err, check(destroyProgram.Call(uintptr(unsafe.Pointer(&program))))) }()
	list := make([]*byte, len(options))
	for i, option := range options {
		list[i] = host.CString(option)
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
