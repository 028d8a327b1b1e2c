package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/latte/latte"
	"github.com/latte/latte/tune"
)

func tuneCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "tune MODEL|gemm",
		Short:   "Search for faster schedules, which later commands use by themselves",
		Example: "  lattec tune net.yaml --mode train --budget 2m\n  lattec tune gemm --shape 1024x1024x1024 --dtype f64",
		// Without this, a command with subcommands is offered no files.
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	model, mode := c.addModel(cmd), addMode(cmd)
	load := model.orGEMM(cmd)
	budget := addSpan(cmd, "budget", time.Minute, "how long to search")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		began := time.Now()
		net, err := load(args[0])
		if err != nil {
			return err
		}
		c.notef("compiling and timing the step as it stands")
		t, err := net.Tune(cmd.Context(), mode(), max(1, *budget-time.Since(began)), latte.WithTuningProgress(c.tuningMeter(began, *budget)))
		if err != nil {
			return err
		}
		if cmd.Context().Err() != nil {
			c.notef("interrupted: the results so far are kept")
		}
		return c.report(tuningJSON(t, time.Since(began)), func(p *page) { printTuning(p, t) })
	}
	cmd.AddCommand(
		c.recordsCommand("export", "Write the tuning records to a file, for other machines of the same kind", exportRecords),
		c.recordsCommand("import", "Add the tuning records in a file to the cache", tune.Import),
	)
	return cmd
}

func exportRecords(path string) (count int, err error) {
	if err := recordsFile.mayReplace(path); err != nil {
		return 0, err
	}
	return tune.Export(path)
}

func (c *cli) recordsCommand(verb, help string, action func(path string) (int, error)) *cobra.Command {
	return &cobra.Command{
		Use: verb + " FILE", Short: help, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			count, err := action(args[0])
			if err != nil {
				return err
			}
			return c.report(object{"records": count}, func(p *page) { p.linef("%sed %d records", verb, count) })
		},
	}
}

// tuningMeter writes about twenty lines in all, however short the trials are. The first trial has one.
func (c *cli) tuningMeter(began time.Time, budget time.Duration) func(latte.TuningProgress) {
	var shown time.Time
	var tried int
	return func(p latte.TuningProgress) {
		if first := tried == 0 && p.Tried > 0; first || time.Since(shown) >= min(budget/20, lineInterval) {
			shown, tried = time.Now(), p.Tried
			c.notef("%s of %s  %d schedules tried, %d in use, about %.2fx",
				time.Since(began).Round(time.Second), budget, p.Tried, p.Changed, p.Speedup)
		}
	}
}

// layerTimes sums the launches that start in one layer.
type layerTimes struct {
	name          string
	before, after time.Duration
	flops         int64 // that the tuned kernels do
	// Of the time of its tuned launches: what they would take at their roofs, and that of those which are near them.
	launches, atRoof, near time.Duration
}

// nearRoof is the share of its roof beyond which a launch has little to gain from another schedule.
const nearRoof = 0.7

func (l *layerTimes) add(other layerTimes) {
	l.before, l.after, l.flops = l.before+other.before, l.after+other.after, l.flops+other.flops
	l.launches, l.atRoof, l.near = l.launches+other.launches, l.atRoof+other.atRoof, l.near+other.near
}

// byLayer returns the layers, the slowest first, and the whole step.
func byLayer(t *latte.Tuning) (layers []*layerTimes, step *layerTimes) {
	named, step := map[string]*layerTimes{}, &layerTimes{name: "whole step", before: t.Before.Time, after: t.After.Time}
	of := func(l latte.Launch) *layerTimes {
		name := cmp.Or(cmp.Or(l.Layers...), "(no layer)")
		if named[name] == nil {
			named[name] = &layerTimes{name: name}
			layers = append(layers, named[name])
		}
		return named[name]
	}
	for _, l := range t.Before.Profile {
		of(l).before += l.Time
	}
	for _, l := range t.After.Profile {
		share, _ := ofRoof(l, t.Peak)
		part := layerTimes{flops: l.FLOPs, launches: l.Time, atRoof: time.Duration(min(1, share) * float64(l.Time))}
		if share >= nearRoof {
			part.near = l.Time
		}
		step.add(part)
		part.after = l.Time
		of(l).add(part)
	}
	slices.SortStableFunc(layers, func(a, b *layerTimes) int { return cmp.Compare(max(b.before, b.after), max(a.before, a.after)) })
	return layers, step
}

func (l *layerTimes) ofPeak(peak latte.Peak) float64 { return giga(l.flops, l.after) / peak.GFLOPS }

func (l *layerTimes) ofRoof() float64 { return float64(l.atRoof) / float64(max(l.launches, 1)) }

func (l *layerTimes) nearRoof() float64 { return float64(l.near) / float64(max(l.launches, 1)) }

func (l *layerTimes) json(peak latte.Peak) object {
	return object{
		"name": l.name, "before_ms": milliseconds(l.before), "after_ms": milliseconds(l.after), "share_of_peak": l.ofPeak(peak), "share_of_roof": l.ofRoof(),
	}
}

func tuningJSON(t *latte.Tuning, took time.Duration) object {
	layers, step := byLayer(t)
	rows := []object{}
	for _, l := range layers {
		rows = append(rows, l.json(t.Peak))
	}
	s := t.Summary
	return object{
		"name": s.Name, "mode": s.Mode, "batch": s.Batch, "backend": s.Backend, "precision": s.Precision, "hardware": s.Hardware,
		"before_ms": milliseconds(step.before), "after_ms": milliseconds(step.after), "speedup": t.Speedup, "share_of_peak": step.ofPeak(t.Peak),
		"share_of_roof": step.ofRoof(), "near_roof": step.nearRoof(),
		"tried": t.Tried, "dropped": t.Dropped, "changed": t.Changed, "complete": t.Complete, "seconds": took.Seconds(), "peak": t.Peak, "layers": rows,
	}
}

func printTuning(p *page, t *latte.Tuning) {
	const shown = 15
	layers, step := byLayer(t)
	if len(layers) > shown+1 {
		rest := &layerTimes{name: fmt.Sprintf("%d other layers", len(layers)-shown)}
		for _, l := range layers[shown:] {
			rest.add(*l)
		}
		layers = append(layers[:shown], rest)
	}
	printHeading(p, t.Summary)
	p.row("LAYER", "BEFORE MS", "AFTER MS", "SPEED-UP", "OF PEAK", "OF ROOF")
	for _, l := range append(layers, step) {
		speedup := "-" // Its work has been fused into another layer's, or out of it.
		if l.before > 0 && l.after > 0 {
			speedup = fmt.Sprintf("%.2fx", float64(l.before)/float64(l.after))
		}
		p.row(layersText([]string{l.name}), fmt.Sprintf("%.4g", milliseconds(l.before)), fmt.Sprintf("%.4g", milliseconds(l.after)), speedup,
			percent(l.ofPeak(t.Peak)), percent(l.ofRoof()))
	}
	printPeak(p, t.Peak)
	if step.atRoof > 0 {
		p.linef("%s of the step is in kernels at %s of their roof or more. With all at their roof it would be %.2fx as fast.",
			percent(step.nearRoof()), percent(nearRoof), 1/step.ofRoof())
	}
	p.linef("%d schedules tried, %d dropped; %d now replace the cost model's. %s", t.Tried, t.Dropped, t.Changed, outlook(t))
}

func outlook(t *latte.Tuning) string {
	switch {
	case t.Complete:
		return "There is no more to try."
	case t.Tried+t.Dropped == 0:
		return "The time ran out before the first trial: give it a longer --budget."
	}
	return "Run it again to go on."
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func printPeak(p *page, peak latte.Peak) {
	p.linef("measured peak: %.1f GFLOP/s, %.1f GB/s", peak.GFLOPS, peak.GBPerSecond)
}
