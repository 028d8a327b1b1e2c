package train

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/engine"
)

// LogRow is one step. Validation and Test are nil unless the net was scored on that data after it.
type LogRow struct {
	Step             int
	Epoch, Rate      float64
	Train            engine.Scores
	Validation, Test *engine.Scores
}

// scalar is one number of a row, with its names in the table and in TensorBoard.
type scalar struct {
	column, tag string
	value       float64
}

func (row *LogRow) scalars() []scalar {
	all := []scalar{{"epoch", "epoch", row.Epoch}, {"lr", "lr", row.Rate}}
	for _, split := range []struct {
		name, prefix string
		scores       *engine.Scores
	}{{"train", "", &row.Train}, {"validation", validationPrefix, row.Validation}, {"test", testPrefix, row.Test}} {
		if split.scores == nil {
			continue
		}
		all = append(all, scalar{split.prefix + lossName, lossName + "/" + split.name, split.scores.Loss})
		for _, metric := range slices.Sorted(maps.Keys(split.scores.Metrics)) {
			name := loggedName(metric)
			all = append(all, scalar{split.prefix + name, name + "/" + split.name, split.scores.Metrics[metric]})
		}
	}
	return all
}

// These start the columns of the scores on other data than the step's batch.
const (
	validationPrefix = "validation_"
	testPrefix       = "test_"
)

// loggedName marks a layer whose name would pass for another column.
func loggedName(layer string) string {
	const mark = "layer:"
	starts := func(prefix string) bool { return strings.HasPrefix(layer, prefix) }
	if slices.Contains([]string{"step", "epoch", "lr", lossName}, layer) || starts(validationPrefix) || starts(testPrefix) || starts(mark) {
		return mark + layer
	}
	return layer
}

// flushInterval is how stale the chart may be while training goes on.
const flushInterval = 5 * time.Second

// Log records a training run as a table, log.csv, a chart, plot.svg, and TensorBoard's events. Each row
// is written at once, so that a run that is killed has logged every step of its last checkpoint.
type Log struct {
	dir     string
	table   *table
	events  *eventFile
	flushed time.Time // zero until the first row
}

// OpenLog makes the folder, and reads any log in it. The first Add keeps only its
// earlier steps, so a resumed run continues the log and a new one replaces it.
func OpenLog(dir string) (l *Log, err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	l = &Log{dir: dir}
	l.table, err = readTable(filepath.Join(dir, "log.csv"))
	return l, err
}

func (l *Log) chart() string { return filepath.Join(l.dir, "plot.svg") }

// Add records a step. If the table cannot be written now, a later call or Close tries again.
func (l *Log) Add(row LogRow) (err error) {
	if l.flushed.IsZero() {
		storage.RemoveDrafts(l.chart())
		l.table.truncate(row.Step)
		l.events, err = createEvents(l.dir, row.Step, len(l.table.records) > 0)
	}
	scalars := row.scalars()
	err = cmp.Or(err, l.table.add(row.Step, scalars), l.events.add(row.Step, scalars))
	if time.Since(l.flushed) < flushInterval {
		return err
	}
	return cmp.Or(err, l.flush())
}

func (l *Log) flush() error {
	l.flushed = time.Now()
	if err := l.table.open(); err != nil {
		return err
	}
	return storage.Replace(l.chart(), 0o666, func(w io.Writer) error { return plot(w, l.table) })
}

// Close brings the files up to date. It does nothing to nil.
func (l *Log) Close() error {
	if l == nil || l.flushed.IsZero() {
		return nil
	}
	return errors.Join(l.flush(), l.table.close(), l.events.close())
}
