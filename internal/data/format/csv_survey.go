package format

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// survey is a first pass over the rows, for what must be known before any is converted.
type survey struct {
	rows      int
	mark      byte      // the decimal mark, once a cell has shown it
	ambiguous cellAt    // the first cell whose value depends on the mark
	found     []finding // by column
}

// finding is what a column that may hold categories turned out to hold.
type finding struct {
	wanted       bool
	values       map[string]bool
	number, text cellAt // the first of each
}

// cellAt is a cell for an error message. Its line is 0 if there is none.
type cellAt struct {
	text   string
	line   int
	column *column
}

func (at *cellAt) keepFirst(cell cellAt) {
	if at.line == 0 {
		*at = cell
	}
}

// surveyRows settles the decimal mark and each column's categories, and returns the number of rows.
func (r *csvReader) surveyRows() (int, error) {
	s := survey{found: make([]finding, len(r.columns))}
	for i := range r.columns {
		c := &r.columns[i]
		if r.options.Schema == nil && r.options.Classes && !c.OneHot {
			c.Categories = r.options.Labels
		}
		s.found[i].wanted = r.options.Schema == nil && c.Categories == nil && (c.OneHot || r.options.Classes)
	}
	err := r.eachRow(func(row record) error {
		s.rows++
		for i := range r.columns {
			cell := cellAt{row.fields[r.columns[i].field], row.line, &r.columns[i]}
			if s.see(cell, &s.found[i]); len(s.found[i].values) > maxCategories {
				return r.cellError(cell, "the column has more than the limit of %d different values", maxCategories)
			}
		}
		return nil
	})
	for i := 0; i < len(r.columns) && err == nil; i++ {
		err = r.settleCategories(&r.columns[i], s.found[i])
	}
	if err != nil {
		return 0, err
	}
	return s.rows, r.settleMark(s)
}

func (s *survey) see(cell cellAt, f *finding) {
	if isMissing(cell.text) || cell.column.Categories != nil {
		return
	}
	if s.mark == 0 && !cell.column.OneHot {
		var ambiguous bool
		if s.mark, ambiguous = decimalMark(cell.text); ambiguous {
			s.ambiguous.keepFirst(cell)
		}
	}
	if !f.wanted {
		return
	}
	if !cell.column.OneHot && isNumber(cell.text) {
		f.number.keepFirst(cell)
		return
	}
	if f.text.keepFirst(cell); f.values == nil {
		f.values = map[string]bool{}
	}
	if name := canonical(cell.text); !f.values[name] {
		f.values[strings.Clone(name)] = true
	}
}

// canonical gives one spelling to names that differ only in how Unicode encodes them.
func canonical(name string) string { return norm.NFKC.String(name) }

// checkDistinct catches a class that was typed in two ways. Single letters may differ by case alone.
func (r *csvReader) checkDistinct(c *column) error {
	seen := map[string]string{}
	for _, name := range c.Categories {
		key := strings.ToLower(squeeze(strings.TrimSuffix(name, ".")))
		if other, ok := seen[key]; ok && utf8.RuneCountInString(key) > 1 {
			return fmt.Errorf("%s: %s has both %.40q and %.40q: spell them alike or, if they are two classes, list all in `labels`",
				r.name, c, other, name)
		}
		seen[key] = name
	}
	return nil
}

func (r *csvReader) settleCategories(c *column, f finding) error {
	if f.text.line != 0 && f.number.line != 0 {
		return r.cellError(f.text, "%.40q is text, but line %d has the number %.40s: if both are names of classes, list them all in `labels`",
			f.text.text, f.number.line, f.number.text)
	}
	if f.values != nil {
		c.Categories = slices.Sorted(maps.Keys(f.values))
	}
	if c.OneHot && len(c.Categories) == 0 {
		return fmt.Errorf("%s: %s has no values", r.name, c)
	}
	if c.Categories != nil {
		c.classes = make(map[string]int, len(c.Categories))
		for class, name := range c.Categories {
			c.classes[canonical(name)] = class
		}
	}
	if f.values != nil && !c.OneHot {
		return r.checkDistinct(c)
	}
	return nil
}

// settleMark refuses to guess between 1.234 and 1234, but for a point in a file without semicolons.
func (r *csvReader) settleMark(s survey) error {
	switch {
	case r.options.Decimal != "":
		r.mark = r.options.Decimal[0]
	case s.mark != 0:
		r.mark = s.mark
	case strings.Contains(s.ambiguous.text, ",") || s.ambiguous.line != 0 && r.rows.delimiter == ';':
		return r.cellError(s.ambiguous, "%q could be a fraction or thousands: set `decimal: \",\"` or `decimal: \".\"`", s.ambiguous.text)
	default:
		r.mark = '.'
	}
	return nil
}
