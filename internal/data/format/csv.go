package format

import (
	"fmt"
	"slices"
	"sort"
	"unsafe"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
)

// Limits on a table.
const (
	maxColumns    = 1 << 20
	maxCategories = 1 << 16 // in one column
	// One-hot columns may make maxExpansion values for each byte of the file, or maxSmallTable in all.
	maxExpansion  = 8
	maxSmallTable = 1 << 24
)

// csvTable is the chosen columns of a file.
type csvTable struct {
	// Values has a row for each of the file's. It is uint8 if that holds them all, or else float64.
	Values array.Array
	// Dropped lists the rows that lack a value and must not be used, in order.
	Dropped []int
	// Schema describes the chosen columns.
	Schema []CSVColumn

	// jumps holds a row and its line for each row that is not on the line after the last one's.
	jumps array.Array
}

// Line returns the line on which a row starts.
func (t *csvTable) Line(row int) int {
	jumps := array.View[int64](t.jumps)
	last := 2 * (sort.Search(len(jumps)/2, func(i int) bool { return int(jumps[2*i]) > row }) - 1)
	return int(jumps[last+1]) + row - int(jumps[last])
}

// Memory returns the parts of the store that the table needs.
func (t *csvTable) Memory() [][]byte { return [][]byte{t.Values.Data, t.jumps.Data} }

type csvReader struct {
	name    string
	options CSVOptions
	rows    csvScanner // before the first row
	width   int
	header  []string
	columns []column
	mark    byte

	hasNumericLabel bool
}

// decodeCSV reads a table of numbers and categories as people save them. It works out the delimiter, the decimal
// mark and the header, skips titles, comments and empty rows, and stops wherever a guess could misread a value.
//
// It makes two or three passes, with little on the heap. The table is kept in store, and shares no
// memory with data. Errors start with name and the line.
func decodeCSV(store *storage.Spill, name string, data []byte, options CSVOptions) (*csvTable, error) {
	r := &csvReader{name: name, options: options, hasNumericLabel: slices.ContainsFunc(options.Labels, isNumber)}
	content, err := r.decodeText(store, data)
	if err != nil {
		return nil, r.named(err)
	}
	if err := r.findLayout(content); err != nil {
		return nil, err
	}
	if first := r.rows; !first.next() && first.err == nil {
		return nil, fmt.Errorf("%s: the table has no rows", name)
	}
	if err := r.chooseColumns(); err != nil {
		return nil, r.named(err)
	}
	rows, err := r.surveyRows()
	if err != nil {
		return nil, err
	}
	width := 0
	for i := range r.columns {
		width += r.columns[i].width()
	}
	if limit := max(maxSmallTable, maxExpansion*len(content)); rows*width > limit {
		return nil, fmt.Errorf("%s: %d rows of %d values are past the limit of %d for a file of this size: "+
			"give a column of many categories to an integer input", name, rows, width, limit)
	}
	if err := r.settleFills(); err != nil {
		return nil, err
	}
	return r.convert(store, rows, width)
}

func (r *csvReader) decodeText(store *storage.Spill, data []byte) (string, error) {
	if err := r.options.check(); err != nil {
		return "", err
	}
	data, err := decodeTextIn(store, data)
	// Not copied, as it may be large: whatever outlives decodeCSV is cloned.
	return unsafe.String(unsafe.SliceData(data), len(data)), err
}

// eachRow visits the rows, each of which has all of the table's columns.
func (r *csvReader) eachRow(visit func(record) error) error {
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

// named puts the file's name before an error that has no line.
func (r *csvReader) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", r.name, err)
}

func (r *csvReader) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", r.name, line, fmt.Sprintf(format, args...))
}

func (r *csvReader) cellError(cell cellAt, format string, args ...any) error {
	return r.errorf(cell.line, "%s: %s", cell.column, fmt.Sprintf(format, args...))
}
