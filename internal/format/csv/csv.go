// Package csv reads tables of numbers and categories as people save them.
//
// It works out the delimiter, the decimal mark and the header from the file, skips titles,
// comments and empty rows, and stops with an error wherever a guess could misread a value.
package csv

import (
	"fmt"
	"slices"
	"strconv"
	"unsafe"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/format/text"
	"github.com/latte/latte/internal/suggest"
	"github.com/latte/latte/ir"
)

// Limits on a table.
const (
	MaxSize       = 1<<31 - 1 // bytes
	MaxColumns    = 1 << 20
	MaxCategories = 1 << 16 // in one column
	// One-hot columns may make MaxExpansion values for each byte of the file, or MaxSmallTable in all.
	MaxExpansion  = 8
	MaxSmallTable = 1 << 24
)

// Table is the chosen columns of a file.
type Table struct {
	// Values has a row for each of the file's. It is uint8 if that holds them all, or else float64.
	Values array.Array
	// Lines gives the line on which each row starts.
	Lines []int32
	// Dropped lists the rows that lack a value and must not be used, in order.
	Dropped []int
	// Schema describes the chosen columns.
	Schema []Column
}

type reader struct {
	name    string
	options Options
	rows    scanner // before the first row
	width   int
	header  []string
	columns []column
	mark    byte

	hasNumericLabel bool
}

// Decode reads a table, which shares no memory with data. Errors start with name and the line.
func Decode(name string, data []byte, options Options) (*Table, error) {
	r := &reader{name: name, options: options, hasNumericLabel: slices.ContainsFunc(options.Labels, isNumber)}
	content, err := r.decodeText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if err := r.findLayout(content); err != nil {
		return nil, err
	}
	if first := r.rows; !first.next() && first.err == nil {
		return nil, fmt.Errorf("%s: the table has no rows", name)
	}
	if err := r.chooseColumns(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	rows, err := r.surveyRows()
	if err != nil {
		return nil, err
	}
	width := 0
	for i := range r.columns {
		width += r.columns[i].width()
	}
	if limit := max(MaxSmallTable, MaxExpansion*len(content)); rows*width > limit {
		return nil, fmt.Errorf("%s: %d rows of %d values are past the limit of %d for a file of this size: "+
			"give a column of many categories to an integer input", name, rows, width, limit)
	}
	if err := r.settleFills(); err != nil {
		return nil, err
	}
	return r.convert(rows, width)
}

func (r *reader) decodeText(data []byte) (string, error) {
	if err := r.options.check(); err != nil {
		return "", err
	}
	if len(data) > MaxSize {
		return "", fmt.Errorf("the table is past the limit of %d bytes: save it as .npy, which has none", MaxSize)
	}
	data, err := text.Decode(data)
	// Not copied, as it may be large: whatever outlives Decode is cloned.
	return unsafe.String(unsafe.SliceData(data), len(data)), err
}

// eachRow visits the rows, each of which has all of the table's columns.
func (r *reader) eachRow(visit func(record) error) error {
	s := r.rows
	for s.next() {
		if row := s.record; len(row.fields) < r.width || row.width() > r.width {
			return r.errorf(row.line, "the row has %d fields, but the table has %d columns", len(row.fields), r.width)
		}
		if err := visit(s.record); err != nil {
			return err
		}
	}
	if s.err != nil {
		return r.errorf(s.record.line, "%v", s.err)
	}
	return nil
}

// settleFills gives each column of numbers the value for its gaps, if the policy has one.
func (r *reader) settleFills() error {
	fill, isConstant := parseNumber(r.options.Missing, '.')
	var unfilled []runningMean
	for i := range r.columns {
		switch c := &r.columns[i]; {
		case c.Categories != nil:
		case isConstant:
			c.Fill = &fill
		case r.options.Missing == MissingMean && c.Fill == nil:
			unfilled = append(unfilled, runningMean{column: c})
		case r.options.Missing == MissingError || r.options.Missing == MissingDrop:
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

func (r *reader) convert(rows, width int) (*Table, error) {
	t := &Table{Values: array.New(ir.U8, rows, width), Lines: make([]int32, 0, rows)}
	for _, c := range r.columns {
		t.Schema = append(t.Schema, c.Column)
	}
	err := r.eachRow(func(row record) error {
		at, complete := len(t.Lines)*width, true
		for i := range r.columns {
			c := &r.columns[i]
			cell := cellAt{row.fields[c.field], row.line, c}
			if r.options.Missing == MissingDrop && isMissing(cell.text) {
				complete = false
			} else if v, err := r.value(cell); err != nil {
				return err
			} else if c.OneHot {
				t.set(at+int(v), 1)
			} else {
				t.set(at, v)
			}
			at += c.width()
		}
		if !complete {
			t.Dropped = append(t.Dropped, len(t.Lines))
		}
		t.Lines = append(t.Lines, int32(row.line))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Table) set(at int, v float64) {
	if t.Values.DType == ir.U8 && float64(uint8(v)) != v {
		t.Values = t.Values.Convert(ir.F64)
	}
	t.Values.Set(at, v)
}

// value returns a cell's number, or its category's.
func (r *reader) value(cell cellAt) (float64, error) {
	c := cell.column
	if c.classes != nil {
		if class, ok := c.classes[canonical(cell.text)]; ok {
			return float64(class), nil
		}
	}
	switch missing := isMissing(cell.text); {
	case missing && c.Fill != nil && c.Categories == nil:
		return *c.Fill, nil
	case missing && (c.Categories != nil || r.options.Missing == MissingMean):
		return 0, r.cellError(cell, "missing value %q: set `missing: drop` to leave such rows out", cell.text)
	case missing:
		return 0, r.cellError(cell, "missing value %q: set `missing` to drop, mean or a number", cell.text)
	case c.Categories != nil && !r.isClassNumber(cell):
		return 0, r.cellError(cell, "%.40q is none of the %d known categories%s",
			cell.text, len(c.Categories), suggest.DidYouMean(cell.text, c.Categories))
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
func (r *reader) isClassNumber(cell cellAt) bool {
	labels := r.options.Labels
	class, err := strconv.Atoi(cell.text)
	return err == nil && 0 <= class && class < len(labels) && !r.hasNumericLabel
}

func (r *reader) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", r.name, line, fmt.Sprintf(format, args...))
}

func (r *reader) cellError(cell cellAt, format string, args ...any) error {
	return r.errorf(cell.line, "%s: %s", cell.column, fmt.Sprintf(format, args...))
}
