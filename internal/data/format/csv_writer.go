package format

import (
	"cmp"
	"errors"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/ir"
)

var errNotBytes = errors.New("a value does not fit a byte")

// tableWriter fills a table, whose type and shape are set, a row at a time.
type tableWriter struct {
	table          *csvTable
	values, jumps  *storage.SpillWriter
	rows, nextLine int

	narrowed []byte
	jump     [2]int64
}

func newTableWriter(store *storage.Spill, t *csvTable) *tableWriter {
	rows, width := t.Values.Shape[0], t.Values.Shape[1]
	return &tableWriter{
		table:    t,
		values:   store.Create(rows * width * t.Values.DType.Size()),
		jumps:    store.Create(0),
		narrowed: make([]byte, width),
	}
}

func (w *tableWriter) add(numbers []float64, line int, complete bool) error {
	stored := array.Bytes(numbers)
	if w.table.Values.DType == ir.U8 {
		if !narrow(w.narrowed, numbers) {
			return errNotBytes
		}
		stored = w.narrowed
	}
	if !complete {
		w.table.Dropped = append(w.table.Dropped, w.rows)
	}
	if line != w.nextLine {
		w.jump = [2]int64{int64(w.rows), int64(line)}
		_, _ = w.jumps.Write(array.Bytes(w.jump[:]))
	}
	w.rows, w.nextLine = w.rows+1, line+1
	_, _ = w.values.Write(stored)
	return cmp.Or(w.values.Err(), w.jumps.Err())
}

func (w *tableWriter) finish() (err error) {
	if w.table.Values.Data, err = w.values.Finish(); err != nil {
		return err
	}
	w.table.jumps.DType = ir.I64
	w.table.jumps.Data, err = w.jumps.Finish()
	return err
}

// narrow copies numbers to bytes, and reports whether that changed none.
func narrow(bytes []byte, numbers []float64) bool {
	for i, v := range numbers {
		if bytes[i] = uint8(v); float64(bytes[i]) != v {
			return false
		}
	}
	return true
}
