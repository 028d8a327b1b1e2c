package format

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/message"
)

// CSVColumn is what was learned about one column. It is stored with trained weights.
type CSVColumn struct {
	// Name is empty if the file has no header.
	Name string `json:"name,omitempty"`
	// Categories lists the values of a column of text, in the order of their numbers.
	Categories []string `json:"categories,omitempty"`
	// OneHot says that the column gives a 0 or 1 for each category, instead of a number.
	OneHot bool `json:"one_hot,omitempty"`
	// Fill stands in for missing values.
	Fill *float64 `json:"fill,omitempty"`
}

// names returns the names of columns, or nil if one has none.
func columnNames(columns []CSVColumn) (names []string) {
	for _, c := range columns {
		if c.Name == "" {
			return nil
		}
		names = append(names, c.Name)
	}
	return names
}

// column is a chosen column while it is being read.
type column struct {
	CSVColumn
	field   int            // its place in a record
	classes map[string]int // each category's number
}

func (c *column) String() string {
	if c.Name == "" {
		return fmt.Sprintf("column %d", c.field+1)
	}
	return fmt.Sprintf("column %d (%.40s)", c.field+1, c.Name)
}

// width returns the number of values that the column gives.
func (c *column) width() int {
	if c.OneHot {
		return len(c.Categories)
	}
	return 1
}

func (r *csvReader) chooseColumns() error {
	fields, err := r.chosenFields()
	if err != nil {
		return err
	}
	schema := r.options.Schema
	if schema != nil && len(schema) != len(fields) {
		return fmt.Errorf("%d columns are read here, but %d were in the training data", len(fields), len(schema))
	}
	if r.isReordering(fields) {
		if fields, err = r.resolve(columnNames(schema)); err != nil {
			return err
		}
	}
	r.columns = make([]column, len(fields))
	for i, field := range fields {
		c := &r.columns[i]
		if c.field = field; schema != nil {
			c.CSVColumn = schema[i]
		}
		if r.header != nil {
			c.Name = strings.Clone(r.header[field])
		}
	}
	if schema != nil {
		return nil
	}
	return r.markOneHot(fields)
}

// isReordering reports whether fields are the schema's columns, by their names, in another order.
func (r *csvReader) isReordering(fields []int) bool {
	if r.header == nil {
		return false
	}
	learned, chosen := columnNames(r.options.Schema), make([]string, len(fields))
	for i, field := range fields {
		chosen[i] = r.header[field]
	}
	if slices.Equal(chosen, learned) {
		return false
	}
	slices.Sort(chosen)
	slices.Sort(learned)
	return slices.Equal(chosen, learned)
}

func (r *csvReader) markOneHot(chosen []int) error {
	fields, err := r.resolve(r.options.OneHot)
	for _, field := range fields {
		i := slices.Index(chosen, field)
		if i < 0 {
			return fmt.Errorf("one_hot names column %d, which is not among the columns read", field+1)
		}
		r.columns[i].OneHot = true
	}
	return err
}

func (r *csvReader) chosenFields() ([]int, error) {
	if len(r.options.Columns) > 0 {
		return r.resolve(r.options.Columns)
	}
	if learned := columnNames(r.options.Schema); learned != nil && r.header != nil && !slices.Equal(learned, r.header) {
		return r.resolve(learned)
	}
	excluded, err := r.resolve(r.options.Exclude)
	if err != nil {
		return nil, err
	}
	slices.Sort(excluded)
	var fields []int
	for field := range r.width {
		// A column that the header leaves unnamed is an index of rows, or a margin.
		if _, skip := slices.BinarySearch(excluded, field); !skip && (r.header == nil || r.header[field] != "") {
			fields = append(fields, field)
		}
	}
	if fields == nil {
		return nil, fmt.Errorf("none of its %d columns is left to read: set `columns`", r.width)
	}
	return fields, nil
}

// resolve returns the fields that names, numbers and ranges stand for.
func (r *csvReader) resolve(choices []string) (fields []int, err error) {
	for _, choice := range choices {
		from, to, isRange := strings.Cut(choice, "..")
		if !isRange || slices.Contains(r.header, choice) {
			from, to = choice, choice
		}
		var ends [2]int
		for i, end := range []string{from, to} {
			if ends[i], err = r.find(strings.TrimSpace(end)); err != nil {
				return nil, err
			}
		}
		if ends[0] > ends[1] {
			return nil, fmt.Errorf("the range of columns %q runs backwards", choice)
		}
		for field := ends[0]; field <= ends[1]; field++ {
			fields = append(fields, field)
		}
		if len(fields) > maxColumns {
			return nil, fmt.Errorf("more than the limit of %d columns are chosen", maxColumns)
		}
	}
	return fields, nil
}

// find returns the field with a name, exactly or else but for case and spacing, or with a number.
func (r *csvReader) find(choice string) (int, error) {
	exactly := func(name string) bool { return name == choice }
	loosely := func(name string) bool { return strings.EqualFold(squeeze(name), squeeze(choice)) }
	for _, matches := range []func(string) bool{exactly, loosely} {
		if n := countFields(r.header, matches); n == 1 {
			return slices.IndexFunc(r.header, matches), nil
		} else if n > 1 {
			return 0, fmt.Errorf("%d columns are named %q: choose by number", n, choice)
		}
	}
	number, err := strconv.Atoi(choice)
	switch {
	case err != nil && r.header == nil:
		return 0, fmt.Errorf("no column %q: no header was found, so choose by number", choice)
	case err != nil:
		return 0, fmt.Errorf("no column %q%s; the header is: %.200s", choice, message.DidYouMean(choice, r.header), strings.Join(r.header, ", "))
	case number == 0 || number > r.width || number < -r.width:
		return 0, fmt.Errorf("no column %d: columns count from 1 to %d, or back from -1", number, r.width)
	case number < 0:
		return r.width + number, nil
	}
	return number - 1, nil
}

var spacing = strings.NewReplacer(" ", "", "_", "", "\n", "", "\u00a0", "")

func squeeze(name string) string { return spacing.Replace(name) }
