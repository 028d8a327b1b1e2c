package format

import (
	"errors"
	"strconv"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/ir"
)

// settleFills gives each column of numbers the value for its gaps, if the policy has one.
func (r *csvReader) settleFills() error {
	fill, isConstant := parseNumber(r.options.Missing, '.')
	var unfilled []runningMean
	for i := range r.columns {
		switch c := &r.columns[i]; {
		case c.Categories != nil:
		case isConstant:
			c.Fill = &fill
		case r.options.Missing == missingMean && c.Fill == nil:
			unfilled = append(unfilled, runningMean{column: c})
		case r.options.Missing == missingError || r.options.Missing == missingDrop:
			c.Fill = nil
		}
	}
	if len(unfilled) == 0 {
		return nil
	}
	return r.eachRow(func(row record) error {
		for i, m := range unfilled {
			if v, ok := parseNumber(row.fields[m.column.field], r.mark); ok {
				unfilled[i].add(v)
			}
		}
		return nil
	})
}

// runningMean keeps a column's fill at the mean of the values added.
type runningMean struct {
	column      *column
	count, mean float64
}

func (m *runningMean) add(v float64) {
	m.count++
	m.mean += v/m.count - m.mean/m.count
	m.column.Fill = &m.mean
}

// convert makes the table of bytes if it can. Most tables that need more show it in their first row.
func (r *csvReader) convert(store *storage.Spill, rows, width int) (*csvTable, error) {
	t, err := r.convertTo(ir.U8, store, rows, width)
	if errors.Is(err, errNotBytes) {
		return r.convertTo(ir.F64, store, rows, width)
	}
	return t, err
}

func (r *csvReader) convertTo(dtype ir.DType, store *storage.Spill, rows, width int) (*csvTable, error) {
	t := &csvTable{Values: array.Array{DType: dtype, Shape: []int{rows, width}}}
	for _, c := range r.columns {
		t.Schema = append(t.Schema, c.CSVColumn)
	}
	w := newTableWriter(store, t)
	numbers := make([]float64, width)
	err := r.eachRow(func(row record) error {
		complete, err := r.convertRow(row, numbers)
		if err != nil {
			return err
		}
		return r.named(w.add(numbers, row.line, complete))
	})
	if err != nil {
		return nil, err
	}
	return t, r.named(w.finish())
}

// convertRow fills numbers from a record, and reports whether the row has all of its values.
func (r *csvReader) convertRow(row record, numbers []float64) (complete bool, err error) {
	clear(numbers)
	complete = true
	for i := range r.columns {
		c := &r.columns[i]
		cell := cellAt{row.fields[c.field], row.line, c}
		if r.options.Missing == missingDrop && isMissing(cell.text) {
			complete = false
		} else if v, err := r.value(cell); err != nil {
			return false, err
		} else if c.OneHot {
			numbers[int(v)] = 1
		} else {
			numbers[0] = v
		}
		numbers = numbers[c.width():]
	}
	return complete, nil
}

// value returns a cell's number, or its category's.
func (r *csvReader) value(cell cellAt) (float64, error) {
	c := cell.column
	if c.classes != nil {
		if class, ok := c.classes[canonical(cell.text)]; ok {
			return float64(class), nil
		}
	}
	switch missing := isMissing(cell.text); {
	case missing && c.Fill != nil && c.Categories == nil:
		return *c.Fill, nil
	case missing && (c.Categories != nil || r.options.Missing == missingMean):
		return 0, r.cellError(cell, "missing value %q: set `missing: drop` to leave such rows out", cell.text)
	case missing:
		return 0, r.cellError(cell, "missing value %q: set `missing` to drop, mean or a number", cell.text)
	case c.Categories != nil && !r.isClassNumber(cell):
		return 0, r.cellError(cell, "%.40q is none of the %d known categories%s",
			cell.text, len(c.Categories), message.DidYouMean(cell.text, c.Categories))
	}
	if v, ok := parseNumber(cell.text, r.mark); ok {
		return v, nil
	}
	if isNumber(cell.text) {
		return 0, r.cellError(cell, "%.40q is not a number in this file, whose decimal mark is %q", cell.text, string(r.mark))
	}
	return 0, r.cellError(cell, "%.40q is not a finite number: correct it, leave the column out of `columns`, or name it in `one_hot`", cell.text)
}

// isClassNumber reports whether a cell gives one of the user's labels by its number.
func (r *csvReader) isClassNumber(cell cellAt) bool {
	labels := r.options.Labels
	class, err := strconv.Atoi(cell.text)
	return err == nil && 0 <= class && class < len(labels) && !r.hasNumericLabel
}
