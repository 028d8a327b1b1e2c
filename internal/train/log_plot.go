package train

import (
	_ "embed"
	"io"
	"math"
	"slices"
	"text/template"
)

//go:embed plot.svg.tmpl
var plotSource string

var plotTemplate = template.Must(template.New("plot").Parse(plotSource))

// The size of a panel's plotting area, the distance between panels, and the most points of a curve.
const (
	panelWidth, panelHeight = 400, 260
	panelPitch              = 490
	maxPoints               = 200
)

type point struct{ X, Y float64 }

// tick is a value on an axis, with its position.
type tick struct{ Value, At float64 }

// panel is one chart, in the coordinates of its plotting area.
type panel struct {
	Title                   string
	Left                    int
	Train, Validation, Test []point
	XTicks, YTicks          []tick
}

func plot(w io.Writer, t *table) error {
	panels := []panel{newPanel("Loss", t, lossName)}
	if accuracy := newPanel("Accuracy", t, "accuracy"); len(accuracy.Train) > 0 {
		accuracy.Left = panelPitch
		panels = append(panels, accuracy)
	}
	return plotTemplate.Execute(w, map[string]any{"Panels": panels, "Total": len(panels) * panelPitch, "Width": panelWidth, "Height": panelHeight})
}

// curve returns a column's finite values by step, averaged in runs if they are many.
func curve(t *table, name string) (points []point) {
	var all []point
	column := slices.Index(t.columns, name)
	for _, r := range t.records {
		if y := r.at(column); !math.IsNaN(y - y) {
			all = append(all, point{r.step(), y})
		}
	}
	for run := range slices.Chunk(all, len(all)/maxPoints+1) {
		var mean point
		for _, p := range run {
			mean.X, mean.Y = mean.X+p.X/float64(len(run)), mean.Y+p.Y/float64(len(run))
		}
		points = append(points, mean)
	}
	return points
}

// newPanel draws one score on each kind of data.
func newPanel(title string, t *table, score string) panel {
	train, validation, test := curve(t, score), curve(t, validationPrefix+score), curve(t, testPrefix+score)
	var low, high point
	for _, p := range slices.Concat(train, validation, test) {
		low.Y, high = min(low.Y, p.Y), point{max(high.X, p.X), max(high.Y, p.Y)}
	}
	x, xTicks := axis(0, max(high.X, 5), 0, panelWidth)
	y, yTicks := axis(low.Y, high.Y, panelHeight, 0)
	for _, points := range [][]point{train, validation, test} {
		for i, p := range points {
			points[i] = point{x(p.X), y(p.Y)}
		}
	}
	return panel{Title: title, Train: train, Validation: validation, Test: test, XTicks: xTicks, YTicks: yTicks}
}

// axis widens a range to round numbers, and maps it to the positions from start to end.
func axis(low, high, start, end float64) (position func(float64) float64, ticks []tick) {
	if high-low < 1e-30 {
		high = low + 1
	}
	rough := (high - low) / 6
	step := math.Pow(10, math.Ceil(math.Log10(rough)))
	for _, part := range []float64{5, 2} {
		if step/part >= rough {
			step /= part
			break
		}
	}
	first, last := math.Floor(low/step), math.Ceil(high/step-1e-9)
	position = func(value float64) float64 { return start + (end-start)*(value/step-first)/(last-first) }
	for n := first; n <= last; n++ {
		ticks = append(ticks, tick{n * step, position(n * step)})
	}
	return position, ticks
}
