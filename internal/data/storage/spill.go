package storage

import (
	"bufio"
	"errors"
	"os"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/ir"
)

// SpillThreshold is the most bytes of one result that stay on the heap. Only tests change it.
var SpillThreshold = 64 << 20

// Spill holds what decoders make, which may be larger than memory. It owns its writers' files, finished or not.
//
// A small result stays on the heap. A large one is written to a file that has no name, so that
// no crash leaves it behind, and is then mapped: the system keeps as much of it in memory as fits.
// A nil Spill keeps everything on the heap.
type Spill struct{ writers []*SpillWriter }

// Create starts a result that is expected to have size bytes. It may turn out to have more or fewer.
func (s *Spill) Create(size int) *SpillWriter {
	w := &SpillWriter{expected: size, mayMove: s != nil, heap: []byte{}}
	if s != nil {
		s.writers = append(s.writers, w)
	}
	return w
}

// Holds reports whether part is a non-empty piece of one of the spill's files.
func (s *Spill) Holds(part []byte) bool {
	return slices.ContainsFunc(s.writers, func(w *SpillWriter) bool { return w.holds(part) })
}

// Retain frees every result but those that hold one of parts.
func (s *Spill) Retain(parts ...[]byte) (err error) {
	s.writers = slices.DeleteFunc(s.writers, func(w *SpillWriter) bool {
		if slices.ContainsFunc(parts, w.holds) {
			return false
		}
		err = errors.Join(err, w.free())
		return true
	})
	return err
}

// Close frees every result. It may be called again.
func (s *Spill) Close() error { return s.Retain() }

// SpillWriter collects one result. It keeps its first error, which Finish returns.
type SpillWriter struct {
	expected int
	mayMove  bool
	heap     []byte

	file    *os.File
	toFile  *bufio.Writer
	mapping *Mapped

	err error
}

// reserve makes room for size bytes in all.
func (w *SpillWriter) reserve(size int) {
	if w.mayMove && size > SpillThreshold {
		w.mayMove = false
		if w.file, w.err = createOnDisk(size); w.err != nil {
			return
		}
	}
	if w.file != nil {
		w.toFile = bufio.NewWriterSize(w.file, 1<<18)
		_, _ = w.toFile.Write(w.heap) // It keeps its error.
		w.heap = nil
		return
	}
	w.heap = append(array.New(ir.U8, size).Data[:0], w.heap...)
}

// Write adds data to the result.
func (w *SpillWriter) Write(data []byte) (int, error) {
	if size := len(w.heap) + len(data); w.err == nil && w.file == nil && size > cap(w.heap) {
		w.reserve(max(size, w.expected, 2*cap(w.heap)))
	}
	switch {
	case w.err != nil:
	case w.file == nil:
		w.heap = append(w.heap, data...)
	default:
		if _, err := w.toFile.Write(data); err != nil {
			w.err = blameFolder(w.file.Name(), err)
		}
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(data), nil
}

// Err returns the first error, so that a decoder can stop early.
func (w *SpillWriter) Err() error { return w.err }

// Finish returns the result. It is read-only, aligned for any element type, and valid until the spill frees it.
func (w *SpillWriter) Finish() ([]byte, error) {
	if w.err != nil || w.file == nil {
		return w.heap, w.err
	}
	name, err := w.file.Name(), w.toFile.Flush()
	if err == nil {
		w.mapping, err = mapOpen(w.file)
		w.file = nil
	}
	if err != nil {
		return nil, blameFolder(name, err)
	}
	return w.mapping.Bytes(), nil
}

func (w *SpillWriter) holds(part []byte) bool { return w.mapping.Holds(part) }

// free leaves a result on the heap valid for those who hold it.
func (w *SpillWriter) free() error {
	err := w.mapping.Close()
	if w.file != nil {
		err = errors.Join(err, w.file.Close())
	}
	*w = SpillWriter{err: os.ErrClosed}
	return err
}
