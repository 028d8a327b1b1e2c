package train

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"

	"github.com/latte/latte/internal/data/storage"
)

// firstColumns start every table, and are all that one of version 1 has.
var firstColumns = []string{"step", "epoch", "lr", "loss", "accuracy", "test_loss", "test_accuracy"}

// table is log.csv. It gains a column when a score first comes up.
type table struct {
	path    string
	columns []string
	records []record
	file    *os.File // nil while the file lacks rows: before the first, and after a failure
}

// record is a row in the order of the columns, of which it may lack the last. An empty cell is NaN.
type record []float64

func (r record) at(column int) float64 {
	if column < 0 || column >= len(r) {
		return math.NaN()
	}
	return r[column]
}

func (r record) step() float64 { return r[0] }

// readTable returns an empty table if there is no file.
func readTable(path string) (*table, error) {
	t := &table{path: path, columns: slices.Clone(firstColumns)}
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return t, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	reader := csv.NewReader(file)
	if t.columns, _ = reader.Read(); !slices.Equal(t.columns[:min(len(t.columns), len(firstColumns))], firstColumns) {
		return nil, fmt.Errorf("%s exists, and is not a log of training", path)
	}
	// A run that was killed leaves half a line, at which reading stops.
	for cells, err := reader.Read(); err == nil; cells, err = reader.Read() {
		r := make(record, len(cells))
		for i, cell := range cells {
			if r[i], err = strconv.ParseFloat(cell, 64); err != nil {
				r[i] = math.NaN()
			}
		}
		t.records = append(t.records, r)
	}
	return t, nil
}

// truncate drops the rows from a step on, and the columns that only they have filled.
func (t *table) truncate(step int) {
	t.records = slices.DeleteFunc(t.records, func(r record) bool { return !(r.step() < float64(step)) })
	for last := len(t.columns) - 1; last >= len(firstColumns); last-- {
		if slices.ContainsFunc(t.records, func(r record) bool { return !math.IsNaN(r.at(last)) }) {
			continue
		}
		t.columns = slices.Delete(t.columns, last, last+1)
		for i, r := range t.records {
			t.records[i] = slices.Delete(r, last, last+1)
		}
	}
}

func (t *table) add(step int, scalars []scalar) error {
	width := len(t.columns)
	r := slices.Repeat(record{math.NaN()}, width)
	r[0] = float64(step)
	for _, s := range scalars {
		if column := slices.Index(t.columns, s.column); column >= 0 {
			r[column] = s.value
		} else {
			t.columns, r = append(t.columns, s.column), append(r, s.value)
		}
	}
	t.records = append(t.records, r)
	switch {
	case t.file == nil:
		return nil
	case len(r) > width:
		return errors.Join(t.close(), t.open())
	}
	if err := t.write(t.file, r); err != nil {
		return errors.Join(err, t.close())
	}
	return nil
}

// open writes all the rows so far, unless the file has them, and leaves it open for more.
func (t *table) open() error {
	if t.file != nil {
		return nil
	}
	storage.RemoveDrafts(t.path)
	err := storage.Replace(t.path, 0o666, func(w io.Writer) error {
		err := csv.NewWriter(w).WriteAll([][]string{t.columns})
		for i := 0; i < len(t.records) && err == nil; i++ {
			err = t.write(w, t.records[i])
		}
		return err
	})
	if err != nil {
		return err
	}
	t.file, err = os.OpenFile(t.path, os.O_WRONLY|os.O_APPEND, 0)
	return err
}

func (t *table) write(w io.Writer, r record) error {
	line := strconv.AppendInt(nil, int64(r.step()), 10)
	for column := 1; column < len(t.columns); column++ {
		if line = append(line, ','); !math.IsNaN(r.at(column)) {
			line = strconv.AppendFloat(line, r[column], 'g', 7, 64)
		}
	}
	_, err := w.Write(append(line, '\n'))
	return err
}

func (t *table) close() (err error) {
	if t.file != nil {
		err, t.file = t.file.Close(), nil
	}
	return err
}
