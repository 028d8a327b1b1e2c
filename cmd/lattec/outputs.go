package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/message"
)

// How much of an output is printed as text.
const (
	shownItems  = 20
	shownValues = 12
)

// class is one of an item's best classes.
type class struct {
	Class int    `json:"class"`
	Label string `json:"label,omitempty"`
	Score any    `json:"score"`
}

func (r *inference) print(net *latte.Net, outputs latte.Tensors) error {
	namings, err := r.namings(net)
	if err != nil {
		return err
	}
	result, best := object{}, map[string][][]class{}
	for name, t := range outputs {
		if best[name], err = r.classify(t, namings); err != nil {
			return fmt.Errorf("output %q: %w", name, err)
		}
		if r.json {
			result[name] = outputJSON(t, best[name])
		}
	}
	return r.report(object{"outputs": result}, func(p *page) {
		for _, name := range slices.Sorted(maps.Keys(outputs)) {
			p.linef("%s: %s %s", printable(name), outputs[name].DType(), message.Shape(outputs[name].Shape()))
			if best[name] == nil {
				printValues(p, outputs[name])
			}
			for item, classes := range best[name] {
				if len(classes) == 0 {
					p.row(fmt.Sprintf("  item %d", item), "(none)", "NaN")
				}
				for _, c := range classes {
					p.row(fmt.Sprintf("  item %d", item), cmp.Or(c.Label, "class "+strconv.Itoa(c.Class)), fmt.Sprintf("%.5g", cmp.Or[any](c.Score, math.NaN())))
				}
			}
		}
	})
}

// namings returns the lists of names that an output's classes may have.
func (r *inference) namings(net *latte.Net) ([][]string, error) {
	if r.labelsFile != "" {
		names, err := readLabels(r.labelsFile)
		return [][]string{names}, err
	}
	stored, err := net.Labels()
	var namings [][]string
	for _, input := range slices.Sorted(maps.Keys(stored)) {
		namings = append(namings, stored[input])
	}
	return namings, err
}

// readLabels returns the lines of a file, without the blanks round them.
func readLabels(path string) (names []string, err error) {
	const maxBytes = 64 << 20
	content, err := format.ReadText(path, maxBytes)
	for line := range strings.Lines(strings.TrimSpace(string(content))) {
		names = append(names, strings.TrimSpace(line))
	}
	return names, err
}

// classify returns each item's best classes, or nil if they were not asked for or t holds no scores.
func (r *inference) classify(t latte.Tensor, namings [][]string) (best [][]class, err error) {
	shape := t.Shape()
	if len(shape) < 2 || shape[1] < 2 || t.Len() != shape[0]*shape[1] || !t.DType().IsFloat() {
		return nil, nil
	}
	top, labels := int(r.top), make([]string, shape[1])
	if i := slices.IndexFunc(namings, func(names []string) bool { return len(names) == shape[1] }); i >= 0 {
		top, labels = max(top, 1), namings[i]
	} else if r.labelsFile != "" {
		return nil, fmt.Errorf("it has %d classes, but %s has %d lines", shape[1], r.labelsFile, len(namings[0]))
	}
	if top == 0 {
		return nil, nil
	}
	for scores := range slices.Chunk(t.Floats(), shape[1]) {
		if slices.ContainsFunc(scores, math.IsNaN) {
			best = append(best, []class{}) // No class is the best of these.
			continue
		}
		classes := make([]class, len(scores))
		for i, score := range scores {
			classes[i] = class{i, labels[i], number(score)}
		}
		slices.SortStableFunc(classes, func(a, b class) int { return cmp.Compare(scores[b.Class], scores[a.Class]) })
		best = append(best, slices.Clone(classes[:min(top, len(classes))]))
	}
	return best, nil
}

func outputJSON(t latte.Tensor, best [][]class) object {
	values := make([]any, t.Len())
	for i, value := range t.Floats() {
		values[i] = number(value)
	}
	o := object{"dtype": t.DType(), "shape": append([]int{}, t.Shape()...), "values": values}
	if best != nil {
		o["top"] = best
	}
	return o
}

// printValues prints a line for each of the first items.
func printValues(p *page, t latte.Tensor) {
	values, items := t.Floats(), 1
	if len(t.Shape()) > 1 {
		items = t.Shape()[0]
	}
	if len(values) == 0 {
		return
	}
	each := len(values) / items
	for item := range min(items, shownItems) {
		format := "%.6g"
		if !t.DType().IsFloat() {
			format = "%.0f"
		}
		p.linef("  %s", strings.Trim(fmt.Sprintf(format, values[item*each:][:min(each, shownValues)]), "[]"))
	}
	if items > shownItems || each > shownValues {
		p.linef("  (only the first values: -o DIR or --json gives all %d)", len(values))
	}
}
