package format

import (
	"fmt"
	"slices"
	"strings"
)

// Policies for missing values. A number, as text, is a policy too: it fills the gaps.
const (
	missingError = "error" // the default
	missingDrop  = "drop"  // mark the row in csvTable.Dropped
	missingMean  = "mean"  // fill with the column's mean
)

// CSVOptions says what to take from a table. The zero value takes every column as numbers.
type CSVOptions struct {
	// Columns picks columns by name, by number (from 1, or from -1 at the end) or by range, "a..b".
	Columns []string
	// Exclude lists the columns to leave out when Columns is empty.
	Exclude []string
	// OneHot lists columns of categories, each of which becomes one value per category.
	OneHot []string
	// Classes lets a column of text become class numbers, in the sorted order of the names.
	Classes bool
	// Labels gives the names of the classes, in place of those found. Cells hold names or numbers.
	Labels []string
	// Missing is the policy for missing values.
	Missing string
	// Header, Delimiter and Decimal settle what is otherwise worked out from the file.
	Header             *bool
	Delimiter, Decimal string
	// Schema, from an earlier table, makes this one be read as that was.
	Schema []CSVColumn
}

var namedDelimiters = map[string]byte{"": 0, "tab": '\t', `\t`: '\t', "space": blanks}

func (o *CSVOptions) check() error {
	if _, named := namedDelimiters[o.Delimiter]; !named && (len(o.Delimiter) != 1 || strings.ContainsAny(o.Delimiter, "\"\n")) {
		return fmt.Errorf("delimiter is %q: use one character, tab or space", o.Delimiter)
	}
	if !slices.Contains([]string{"", ".", ","}, o.Decimal) {
		return fmt.Errorf(`decimal is %q: use "." or ","`, o.Decimal)
	}
	if _, fills := parseNumber(o.Missing, '.'); !fills && !slices.Contains([]string{"", missingError, missingDrop, missingMean}, o.Missing) {
		return fmt.Errorf("missing is %q: use error, drop, mean or a number", o.Missing)
	}
	return nil
}

// delimiter returns 0 if none is given.
func (o *CSVOptions) delimiter() byte {
	if delimiter, named := namedDelimiters[o.Delimiter]; named {
		return delimiter
	}
	return o.Delimiter[0]
}

// overrule corrects the guess at a record's role by what the user has said.
func (o *CSVOptions) overrule(guess role, fields []string) role {
	switch {
	case guess == titleRow:
		return titleRow
	case o.Header != nil && *o.Header:
		return headerRow
	case o.Header != nil:
		return dataRow
	case o.namesAny(fields):
		return headerRow
	case guess == headerRow && o.knowsCategory(fields[0]):
		return dataRow
	}
	return guess
}

func (o *CSVOptions) knowsCategory(cell string) bool {
	return slices.Contains(o.Labels, cell) || len(o.Schema) > 0 && slices.Contains(o.Schema[0].Categories, cell)
}

// namesAny reports whether one of fields is the name of a column that is asked for.
func (o *CSVOptions) namesAny(fields []string) bool {
	asked := map[string]bool{}
	for _, name := range slices.Concat(o.Columns, o.Exclude, o.OneHot, columnNames(o.Schema)) {
		asked[name] = true
	}
	return slices.ContainsFunc(fields, func(field string) bool { return asked[field] && isText(field) })
}
