package train

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/latte/latte/internal/data/storage"
)

// LogScores is a loss and an accuracy, which is NaN if the net has none.
type LogScores struct{ Loss, Accuracy float64 }

// LogRow is one step. Test is nil unless the net was tested after it.
type LogRow struct {
	Step        int
	Epoch, Rate float64
	Train       LogScores
	Test        *LogScores
}

var header = []string{"step", "epoch", "lr", "loss", "accuracy", "test_loss", "test_accuracy"}

// record is a LogRow in the order of the header, with NaN for an empty cell.
type record [7]float64

// The columns of a record that are plotted.
const (
	stepColumn = iota
	_
	_
	lossColumn
	accuracyColumn
	testLossColumn
	testAccuracyColumn
)

// flushInterval is how stale the chart may be while training goes on.
const flushInterval = 5 * time.Second

// Log records a training run as a table, log.csv, and a chart, plot.svg. Each row is
// written at once, so that a run that is killed has logged every step of its last checkpoint.
type Log struct {
	dir     string
	records []record
	file    *os.File  // nil while the table lacks rows: before the first, and after a failure
	flushed time.Time // zero until the first row
}

// OpenLog makes the folder, and reads any log in it. The first Add keeps only its
// earlier steps, so a resumed run continues the log and a new one replaces it.
func OpenLog(dir string) (*Log, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	l := &Log{dir: dir}
	file, err := os.Open(l.table())
	if errors.Is(err, os.ErrNotExist) {
		return l, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	reader := csv.NewReader(file)
	if first, _ := reader.Read(); !slices.Equal(first, header) {
		return nil, fmt.Errorf("%s exists, and is not a log of training", l.table())
	}
	// A run that was killed leaves half a line, at which reading stops.
	for cells, err := reader.Read(); err == nil; cells, err = reader.Read() {
		var r record
		for i, cell := range cells {
			if r[i], err = strconv.ParseFloat(cell, 64); err != nil {
				r[i] = math.NaN()
			}
		}
		l.records = append(l.records, r)
	}
	return l, nil
}

func (l *Log) table() string { return filepath.Join(l.dir, "log.csv") }
func (l *Log) chart() string { return filepath.Join(l.dir, "plot.svg") }

// Add records a step. If it cannot be written now, a later call or Close tries again.
func (l *Log) Add(row LogRow) error {
	if l.flushed.IsZero() {
		l.records = slices.DeleteFunc(l.records, func(r record) bool { return !(r[stepColumn] < float64(row.Step)) })
	}
	r := record{float64(row.Step), row.Epoch, row.Rate, row.Train.Loss, row.Train.Accuracy, math.NaN(), math.NaN()}
	if row.Test != nil {
		r[testLossColumn], r[testAccuracyColumn] = row.Test.Loss, row.Test.Accuracy
	}
	l.records = append(l.records, r)
	if l.file != nil {
		if err := r.write(l.file); err != nil {
			return errors.Join(err, l.closeTable())
		}
	}
	if time.Since(l.flushed) < flushInterval {
		return nil
	}
	return l.flush()
}

// openTable writes all the rows so far, and leaves the file open for more.
func (l *Log) openTable() error {
	storage.RemoveDrafts(l.table())
	storage.RemoveDrafts(l.chart())
	err := storage.Replace(l.table(), 0o666, func(w io.Writer) error {
		err := csv.NewWriter(w).WriteAll([][]string{header})
		for i := 0; i < len(l.records) && err == nil; i++ {
			err = l.records[i].write(w)
		}
		return err
	})
	if err != nil {
		return err
	}
	l.file, err = os.OpenFile(l.table(), os.O_WRONLY|os.O_APPEND, 0)
	return err
}

func (l *Log) closeTable() (err error) {
	if l.file != nil {
		err, l.file = l.file.Close(), nil
	}
	return err
}

func (r *record) write(w io.Writer) error {
	line := strconv.AppendInt(nil, int64(r[stepColumn]), 10)
	for _, value := range r[1:] {
		if line = append(line, ','); !math.IsNaN(value) {
			line = strconv.AppendFloat(line, value, 'g', 7, 64)
		}
	}
	_, err := w.Write(append(line, '\n'))
	return err
}

func (l *Log) flush() error {
	l.flushed = time.Now()
	if l.file == nil {
		if err := l.openTable(); err != nil {
			return err
		}
	}
	return storage.Replace(l.chart(), 0o666, func(w io.Writer) error { return plot(w, l.records) })
}

// Close brings both files up to date. It does nothing to nil.
func (l *Log) Close() error {
	if l == nil || l.flushed.IsZero() {
		return nil
	}
	return errors.Join(l.flush(), l.closeTable())
}
