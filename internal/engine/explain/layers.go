package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/latte/latte/internal/frontend"
)

// The graph is drawn as a history of commits is: a row for each layer, and a lane for each value that is yet to be read.
const (
	rowHeight = 26 // as in page.css
	laneWidth = 14
	maxLanes  = 16 // further ones share the last
)

type layerTable struct {
	Rows          []*row
	Edges         []edge
	Width, Height int
}

// row is an input or a layer.
type row struct {
	frontend.Layer
	Shape         []int
	Input, Idle   bool
	Params, FLOPs int64
	// Launches do its work. If it has none, Into is the one that it was folded into.
	Launches []*launch
	Into     *launch
	// Time is that of the launches in which it is the layer with the most arithmetic, and Bar that in percent of the greatest.
	Time time.Duration
	Bar  float64
	// Fused says that it shares a launch with the row above, and Fuses with the row below.
	Fused, Fuses bool
	X, Y         int

	sources []*row
	readers []*row
}

type edge struct {
	Path string
	Idle bool
}

func drawLayers(r *Report, launches []*launch) layerTable {
	rows, byName := listRows(r)
	for _, l := range launches {
		assign(l, byName)
	}
	longest := time.Duration(1)
	for _, row := range slices.Backward(rows) {
		row.findHost()
		longest = max(longest, row.Time)
	}
	for i, row := range rows {
		row.Bar = 100 * float64(row.Time) / float64(longest)
		if i > 0 && slices.ContainsFunc(rows[i-1].work(), func(l *launch) bool { return slices.Contains(row.work(), l) }) {
			rows[i-1].Fuses, row.Fused = true, true
		}
	}
	t := layerTable{Rows: rows, Height: len(rows) * rowHeight}
	t.route()
	return t
}

func listRows(r *Report) (rows []*row, byName map[string]*row) {
	byName = map[string]*row{}
	for _, t := range r.Graph.Inputs {
		input := &row{Layer: frontend.Layer{Name: t.Name(), Type: t.DType().String(), Value: t}, Input: true, Idle: true}
		rows, byName[t.Name()] = append(rows, input), input
	}
	for _, layer := range r.Graph.Layers {
		flops, needed := r.FLOPs[layer.Name]
		current := &row{Layer: layer, Idle: !needed, FLOPs: flops, Params: r.Params[layer.Name]}
		for _, name := range layer.From {
			if source := byName[name]; source != nil {
				current.sources, source.readers = append(current.sources, source), append(source.readers, current)
			}
		}
		rows, byName[layer.Name] = append(rows, current), current
	}
	// A layer that only passes its source on has no stage, but is on the way to one that has.
	for _, row := range slices.Backward(rows) {
		if row.Value != nil {
			row.Shape = row.Value.Shape()
		}
		for _, source := range row.sources {
			source.Idle = source.Idle && row.Idle
		}
	}
	return rows, byName
}

func assign(l *launch, byName map[string]*row) {
	var heaviest *row
	for _, name := range l.Layers {
		if row := byName[name]; row != nil {
			if row.Launches = append(row.Launches, l); heaviest == nil || row.FLOPs > heaviest.FLOPs {
				heaviest = row
			}
		}
	}
	if heaviest != nil {
		heaviest.Time += l.Time
	}
}

// findHost sets Into to the first launch of a reader, whose own is settled.
func (r *row) findHost() {
	if r.Input || r.Idle || len(r.Launches) > 0 {
		return
	}
	for _, reader := range r.readers {
		if work := reader.work(); len(work) > 0 && (r.Into == nil || work[0].Number < r.Into.Number) {
			r.Into = work[0]
		}
	}
}

func (r *row) work() []*launch {
	if r.Into != nil {
		return []*launch{r.Into}
	}
	return r.Launches
}

// route gives each row the first lane that is free, and keeps it until the row's last reader.
func (t *layerTable) route() {
	var lanes []*row
	for i, current := range t.Rows {
		for lane, holder := range lanes {
			if holder != nil && (len(holder.readers) == 0 || holder.readers[len(holder.readers)-1] == current) {
				lanes[lane] = nil
			}
		}
		lane := slices.Index(lanes, nil)
		if lane < 0 {
			lane, lanes = min(len(lanes), maxLanes-1), append(lanes, nil)[:min(len(lanes)+1, maxLanes)]
		}
		lanes[lane] = current
		current.X, current.Y = laneWidth*(lane+1), i*rowHeight+rowHeight/2
		t.Width = max(t.Width, current.X+laneWidth)
		for _, source := range current.sources {
			bend := current.Y - rowHeight/2
			path := fmt.Sprintf("M%d %dV%dC%d %d %d %d %d %d", source.X, source.Y, current.Y-rowHeight, source.X, bend, current.X, bend, current.X, current.Y)
			t.Edges = append(t.Edges, edge{path, current.Idle})
		}
	}
}
