// Package explain writes the page that shows how a step was compiled, and finds the step's bottlenecks.
// The page is one file, and fetches nothing.
package explain

import (
	"embed"
	"html/template"
	"io"
	"strings"
	"time"

	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/plan"
)

// Report is what a page shows.
type Report struct {
	Name, Mode, Backend, Precision, Hardware string
	Batch                                    int
	// Threads is how many copies of the scratch and the Local buffers there are.
	Threads int

	Graph *frontend.Graph
	// FLOPs and Params hold each layer's. A layer that the step does not need is not in FLOPs.
	FLOPs, Params map[string]int64
	Passes        []compiler.Snapshot
	Plan          *plan.Plan

	// Step is the time of a whole step, and Times that of each launch in it.
	Step  time.Duration
	Times []time.Duration
	Roof  autotune.Peak
}

// page is the data of the template.
type page struct {
	*Report
	TotalFLOPs, TotalParams int64
	Launches                []*launch // those of the step, and then those of the setup
	Stepped                 []*launch
	Layers                  layerTable
	Roofline                rooflinePlot
	Memory                  memoryPlan
	Sources                 []source
	Passes                  []pass
	Style                   template.CSS
	Script                  template.JS
}

// pass is a snapshot whose text is left out if it is that of the pass before.
type pass struct {
	compiler.Snapshot
	Same bool
}

var (
	//go:embed page/*.html
	files embed.FS
	//go:embed page/page.css
	style string
	//go:embed page/page.js
	script string
)

// Write writes the report as HTML.
func Write(w io.Writer, r *Report) error {
	layout, err := template.New("page.html").Funcs(formats).ParseFS(files, "page/*.html")
	if err != nil {
		return err
	}
	launches := describeLaunches(r)
	p := &page{
		Report: r, Stepped: launches[r.Plan.Setup:], Sources: describeSources(r.Plan), Memory: drawMemory(r),
		Style: template.CSS(style), Script: template.JS(script),
	}
	p.Launches = append(append(p.Launches, p.Stepped...), launches[:r.Plan.Setup]...)
	p.Layers, p.Roofline = drawLayers(r, p.Stepped), drawRoofline(r.Roof, p.Stepped)
	for _, count := range r.FLOPs {
		p.TotalFLOPs += count
	}
	for _, count := range r.Params {
		p.TotalParams += count
	}
	for i, current := range r.Passes {
		p.Passes = append(p.Passes, pass{current, i > 0 && current.Text == r.Passes[i-1].Text})
	}
	return layout.Execute(w, p)
}

// source is a kernel's text, cut where its own function starts.
type source struct{ Helpers, Function string }

func describeSources(p *plan.Plan) (sources []source) {
	for _, k := range p.Kernels {
		start := strings.LastIndex(k.Source[:max(0, strings.Index(k.Source, k.Symbol))], "\n") + 1
		sources = append(sources, source{strings.TrimSpace(k.Source[:start]), k.Source[start:]})
	}
	return sources
}
