package distribute

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A hogwild file is one page of header, and then the flat parameter array in the machine's byte order.
// The header has the format's mark and version, a hash of the net, and the count of steps taken.
const (
	mark    = "latte-params"
	version = 1

	versionAt   = len(mark)
	netAt       = versionAt + 4
	stepAt      = 64
	headerBytes = 4096
)

// HogwildFile is a file of parameters that processes on one machine map, and update without locks.
type HogwildFile struct {
	// Params is the shared array.
	Params []byte

	mapping []byte
}

// OpenHogwild maps the file at path. If there is none, it creates it for this user alone, with the given parameters
// and count of steps. net describes what the parameters mean. Any other file is refused, and not changed.
func OpenHogwild(path, net string, params []byte, step int) (*HogwildFile, error) {
	header := make([]byte, headerBytes)
	hash := sha256.Sum256([]byte(net))
	copy(header, mark)
	binary.LittleEndian.PutUint32(header[versionAt:], version)
	copy(header[netAt:], hash[:])
	binary.NativeEndian.PutUint64(header[stepAt:], uint64(step))

	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		if err := createHogwild(path, header, params); err != nil {
			return nil, fmt.Errorf("cannot create %s: %w", path, err)
		}
		file, err = os.OpenFile(path, os.O_RDWR, 0)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if err := checkHogwildHeader(file, header, len(params)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	mapping, err := unix.Mmap(int(file.Fd()), 0, headerBytes+len(params), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", path, err)
	}
	return &HogwildFile{Params: mapping[headerBytes:], mapping: mapping}, nil
}

// createHogwild gives a whole file its name, unless another process is first.
func createHogwild(path string, header, params []byte) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".lattec-*")
	if err != nil {
		return errors.Unwrap(err)
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = io.Copy(draft, io.MultiReader(bytes.NewReader(header), bytes.NewReader(params)))
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func checkHogwildHeader(file *os.File, want []byte, paramBytes int) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header := make([]byte, headerBytes)
	if info.Mode().IsRegular() {
		_, _ = file.ReadAt(header, 0) // What a short file lacks stays zero, and fails below.
	}
	switch stored := binary.LittleEndian.Uint32(header[versionAt:]); {
	case !bytes.HasPrefix(header, []byte(mark)):
		return errors.New("is not a file of shared parameters: name one that does not exist yet")
	case stored != version:
		return fmt.Errorf("holds shared parameters of version %d, and this lattec reads version %d", stored, version)
	case !slices.Equal(header[:stepAt], want[:stepAt]):
		return errors.New("holds the parameters of another net, or of another precision")
	case info.Size() != int64(headerBytes+paramBytes):
		return fmt.Errorf("is damaged: it has %d bytes, not %d", info.Size(), headerBytes+paramBytes)
	case int64(binary.NativeEndian.Uint64(header[stepAt:])) < 0:
		return errors.New("is damaged: its count of steps is negative")
	}
	return nil
}

func (f *HogwildFile) counter() *atomic.Int64 {
	return (*atomic.Int64)(unsafe.Pointer(&f.mapping[stepAt]))
}

// Steps returns how many steps the workers have claimed.
func (f *HogwildFile) Steps() int { return int(f.counter().Load()) }

// Claim returns a step below total that no other worker gets, or false if there is none left.
func (f *HogwildFile) Claim(total int) (int, bool) {
	for {
		step := f.Steps()
		if step >= total {
			return step, false
		}
		if f.counter().CompareAndSwap(int64(step), int64(step+1)) {
			return step, true
		}
	}
}

// Close unmaps the file, which stays. It does nothing to nil.
func (f *HogwildFile) Close() error {
	if f == nil || f.mapping == nil {
		return nil
	}
	mapping := f.mapping
	*f = HogwildFile{}
	return unix.Munmap(mapping)
}
