package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/latte/latte"
)

// object is a JSON object.
type object = map[string]any

// report prints a command's result: value with --json, and otherwise what text writes.
func (c *cli) report(value any, text func(*page)) error {
	if c.json {
		return json.NewEncoder(c.stdout).Encode(value)
	}
	p := &page{tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)}
	text(p)
	return p.w.Flush()
}

// notef writes a line of progress or a warning.
func (c *cli) notef(format string, args ...any) { _, _ = fmt.Fprintf(c.stderr, format+"\n", args...) }

// page is text with aligned columns. A failure to write shows when it is flushed.
type page struct{ w *tabwriter.Writer }

func (p *page) linef(format string, args ...any) { _, _ = fmt.Fprintf(p.w, format+"\n", args...) }

func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	p.linef("%s", strings.Join(texts, "\t"))
}

// printable quotes a name that would break a table or steer the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

// number returns x for JSON, where NaN and infinity can only be null.
func number(x float64) any {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return nil
	}
	return x
}

func scoresText(s latte.Scores) string {
	text := fmt.Sprintf("loss %.4g", s.Loss)
	for _, name := range slices.Sorted(maps.Keys(s.Metrics)) {
		if name == "accuracy" {
			text += fmt.Sprintf(", accuracy %.2f%%", 100*s.Metrics[name])
		} else {
			text += fmt.Sprintf(", %s %.4g", printable(name), s.Metrics[name])
		}
	}
	return text
}

// addMetrics adds the metrics to a JSON object, and the accuracy as a key of its own.
func addMetrics(o object, s latte.Scores) {
	metrics := object{}
	for name, value := range s.Metrics {
		metrics[name] = number(value)
	}
	o["metrics"] = metrics
	if accuracy, found := metrics["accuracy"]; found {
		o["accuracy"] = accuracy
	}
}
