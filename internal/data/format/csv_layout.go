package format

import (
	"slices"
	"strconv"
	"strings"
)

// sampleRows is the number of records from which a file's layout is worked out.
const sampleRows = 100

// sample is the first records of a file.
type sample []record

func takeSample(s csvScanner) sample {
	var records sample
	for len(records) < sampleRows && s.next() {
		records = append(records, record{slices.Clone(s.record.fields), s.record.line})
	}
	return records
}

// guessDelimiter returns the delimiter that splits the most records alike.
// The comma loses a tie, since it may be a decimal mark.
func guessDelimiter(text string) byte {
	best, most := byte(','), 0
	for _, delimiter := range []byte{'\t', ';', '|', ',', blanks} {
		records := takeSample(csvScanner{rest: text, delimiter: delimiter})
		width, count := records.usualWidth()
		if width > 1 && count > most && records.splitsWell(delimiter) {
			best, most = delimiter, count
		}
	}
	return best
}

// splitsWell tells a delimiter from padding, and from the spaces within names.
func (records sample) splitsWell(delimiter byte) bool {
	return slices.ContainsFunc(records.body(), func(r record) bool {
		values := countFields(r.fields, func(field string) bool { return field != "" && !strings.HasSuffix(field, ",") })
		if delimiter == blanks {
			return values == len(r.fields) && 2*countFields(r.fields, isNumber) >= values && countFields(r.fields, isNumber) > 1
		}
		return values > 1
	})
}

// body returns the later half of the sample, which is past any title or header.
func (records sample) body() sample { return records[len(records)/2:] }

// usualWidth returns the commonest number of fields, and how many records have it.
func (records sample) usualWidth() (width, most int) {
	counts := map[int]int{}
	for _, r := range records {
		n := len(r.fields)
		if counts[n]++; counts[n] >= most {
			width, most = n, counts[n]
		}
	}
	return width, most
}

// width returns the number of columns, less the empty ones that trailing delimiters make.
func (records sample) width() int {
	usual, _ := records.usualWidth()
	width := 1
	for _, r := range records {
		if len(r.fields) >= usual {
			width = max(width, min(usual, r.width()))
		}
	}
	return width
}

// width returns the number of fields up to the last that is not empty.
func (r record) width() int {
	n := len(r.fields)
	for n > 0 && r.fields[n-1] == "" {
		n--
	}
	return n
}

func countFields(fields []string, test func(string) bool) (n int) {
	for _, field := range fields {
		if test(field) {
			n++
		}
	}
	return n
}

// numericColumns lists the columns whose body holds more numbers than text.
func (records sample) numericColumns(width int) (columns []int) {
	for column := range width {
		lead := 0
		for _, r := range records.body() {
			switch {
			case column >= len(r.fields) || isMissing(r.fields[column]):
			case isNumber(r.fields[column]):
				lead++
			default:
				lead--
			}
		}
		if lead > 0 {
			columns = append(columns, column)
		}
	}
	return columns
}

// role is what a record near the top of a file is.
type role int

const (
	titleRow role = iota
	headerRow
	dataRow
	headerOrData
)

// roleOf judges record i of a table, all before it being titles.
func (records sample) roleOf(i, width int, numeric []int) role {
	fields := records[i].fields
	filled := countFields(fields, isFilled)
	if len(fields) < width {
		if 2*countFields(fields, isNumber) > filled {
			return dataRow // Cut short, and reported when it is read.
		}
		return titleRow
	}
	var cells []string
	for _, column := range numeric {
		cells = append(cells, fields[column])
	}
	numbers, texts := countFields(cells, isNumber), countFields(cells, isText)
	switch {
	case countsFromZero(fields):
		return headerOrData
	case numbers > 0 && texts == 0:
		return dataRow
	case filled < width && (filled == 1 && fields[0] != "" || 2*filled < width):
		return titleRow // Spreadsheets pad it with delimiters.
	case numbers > 0:
		return headerOrData
	case texts > 0, len(numeric) == 0 && records.standsOut(i):
		return headerRow
	}
	return dataRow
}

// countsFromZero recognises the header that pandas gives to unnamed columns.
func countsFromZero(fields []string) bool {
	if fields[0] == "" {
		fields = fields[1:]
	}
	for i, field := range fields {
		if field != strconv.Itoa(i) {
			return false
		}
	}
	return len(fields) > 2
}

// standsOut reports whether no record after record i repeats one of its cells.
func (records sample) standsOut(i int) bool {
	for _, r := range records[i+1:] {
		for column, field := range r.fields[:min(len(r.fields), len(records[i].fields))] {
			if field != "" && field == records[i].fields[column] {
				return false
			}
		}
	}
	return true
}

// findLayout sets the delimiter, the width and the header, and leaves r.rows before the first row.
func (r *csvReader) findLayout(content string) error {
	r.rows = csvScanner{rest: content}
	delimiter := r.options.delimiter()
	if first, rest, _ := strings.Cut(content, "\n"); len(first) == len("sep=;") && strings.HasPrefix(first, "sep=") {
		r.rows = csvScanner{rest: rest, linesRead: 1} // Excel's way to name the delimiter.
		delimiter = first[len(first)-1]
	}
	if r.rows.delimiter = delimiter; delimiter == 0 {
		r.rows.delimiter = guessDelimiter(r.rows.rest)
	}
	records := takeSample(r.rows)
	r.width = records.width()
	skip, err := r.findHeader(records)
	for range skip {
		r.rows.next()
	}
	r.rows.record = record{} // So that its copies share no fields.
	return err
}

// findHeader returns the number of records before the first row.
func (r *csvReader) findHeader(records sample) (int, error) {
	numeric := records.numericColumns(r.width)
	for i, record := range records {
		role := r.options.overrule(records.roleOf(i, r.width, numeric), record.fields)
		if role == headerOrData {
			return 0, r.errorf(record.line, "this line could be a header or a row of data: set `header: true` or `header: false`")
		}
		if role == headerRow {
			r.width = max(r.width, record.width())
			r.header = record.fields[:r.width]
			return i + 1, nil
		}
		if role == dataRow {
			break
		}
	}
	// With no header below it, a line as wide as the table may be a row that lacks values.
	return max(0, slices.IndexFunc(records, func(first record) bool {
		if r.width > 1 && first.width() == 1 && isText(first.fields[0]) && slices.Contains(numeric, 0) {
			return false // But not words alone above numbers.
		}
		return len(first.fields) >= r.width || slices.ContainsFunc(first.fields, isNumber) && !isText(first.fields[0])
	})), nil
}
