// Package spill holds what decoders make, which may be larger than memory.
//
// A small result stays on the heap. A large one is written to a file that has no name, so that
// no crash leaves it behind, and is then mapped: the system keeps as much of it in memory as fits.
package spill

import (
	"bufio"
	"errors"
	"os"
	"slices"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/mapped"
	"github.com/latte/latte/ir"
)

// Threshold is the most bytes of one result that stay on the heap. Only tests change it.
var Threshold = 64 << 20

// Store owns the files of its writers, finished or not. A nil Store keeps everything on the heap.
type Store struct{ writers []*Writer }

// Create starts a result that is expected to have size bytes. It may turn out to have more or fewer.
func (s *Store) Create(size int) *Writer {
	w := &Writer{expected: size, mayMove: s != nil, heap: []byte{}}
	if s != nil {
		s.writers = append(s.writers, w)
	}
	return w
}

// Holds reports whether part is a non-empty piece of one of the store's files.
func (s *Store) Holds(part []byte) bool {
	return slices.ContainsFunc(s.writers, func(w *Writer) bool { return w.holds(part) })
}

// Retain frees every result but those that hold one of parts.
func (s *Store) Retain(parts ...[]byte) (err error) {
	s.writers = slices.DeleteFunc(s.writers, func(w *Writer) bool {
		if slices.ContainsFunc(parts, w.holds) {
			return false
		}
		err = errors.Join(err, w.free())
		return true
	})
	return err
}

// Close frees every result. It may be called again.
func (s *Store) Close() error { return s.Retain() }

// Writer collects one result. It keeps its first error, which Finish returns.
type Writer struct {
	expected int
	mayMove  bool
	heap     []byte

	file    *os.File
	toFile  *bufio.Writer
	mapping *mapped.File

	err error
}

// reserve makes room for size bytes in all.
func (w *Writer) reserve(size int) {
	if w.mayMove && size > Threshold {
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
func (w *Writer) Write(data []byte) (int, error) {
	if size := len(w.heap) + len(data); w.err == nil && w.file == nil && size > cap(w.heap) {
		w.reserve(max(size, w.expected, 2*cap(w.heap)))
	}
	switch {
	case w.err != nil:
	case w.file == nil:
		w.heap = append(w.heap, data...)
	default:
		if _, err := w.toFile.Write(data); err != nil {
			w.err = blame(w.file.Name(), err)
		}
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(data), nil
}

// Err returns the first error, so that a decoder can stop early.
func (w *Writer) Err() error { return w.err }

// Finish returns the result. It is read-only, aligned for any element type, and valid until the store frees it.
func (w *Writer) Finish() ([]byte, error) {
	if w.err != nil || w.file == nil {
		return w.heap, w.err
	}
	err := w.toFile.Flush()
	if err == nil {
		w.mapping, err = mapped.Map(w.file)
	}
	if err != nil {
		return nil, blame(w.file.Name(), err)
	}
	return w.mapping.Bytes(), nil
}

func (w *Writer) holds(part []byte) bool { return w.mapping != nil && w.mapping.Holds(part) }

// free leaves a result on the heap valid for those who hold it.
func (w *Writer) free() error {
	err := w.mapping.Close()
	if w.file != nil {
		err = errors.Join(err, w.file.Close())
	}
	*w = Writer{err: os.ErrClosed}
	return err
}
