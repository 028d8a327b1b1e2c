package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/autotune"
)

func benchCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "bench MODEL|gemm",
		Short:   "Time a model's steps, or one matrix product, on random data",
		Example: "  lattec bench net.yaml --mode train --profile\n  lattec bench gemm --shape 1024x1024x1024 --dtype f64",
	}
	model, mode := c.addModel(cmd), addMode(cmd)
	load := model.orGEMM(cmd)
	profile := cmd.Flags().Bool("profile", false, "also time each kernel, and list the slowest first")
	duration := addSpan(cmd, "time", time.Second, "how long to measure")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		net, err := load(args[0])
		if err != nil {
			return err
		}
		options := []latte.Option{latte.WithDuration(*duration)}
		if *profile {
			options = append(options, latte.WithProfile())
		}
		b, err := net.Bench(cmd.Context(), mode(), options...)
		if err != nil {
			return err
		}
		return c.report(benchJSON(b), func(p *page) { printBench(p, b) })
	}
	return cmd
}

// orGEMM adds --dtype, and returns a load that also knows the word gemm.
func (m *modelFlags) orGEMM(cmd *cobra.Command) func(path string) (*latte.Net, error) {
	dtype := addChoice(cmd, "dtype", "f32", "the elements of gemm", "f32", "f64")
	return func(path string) (*latte.Net, error) {
		if path != "gemm" {
			if cmd.Flags().Changed("dtype") {
				return nil, usagef("--dtype is for gemm: a model takes --precision")
			}
			return m.load(path)
		}
		size, _ := parseShape(strings.Join(m.shapes, " "))
		if len(size) != 3 {
			return nil, usagef("gemm needs --shape MxNxK, such as 1024x1024x1024")
		}
		options := m.options()
		if dtype.value == "f64" {
			if m.precision.value != "" && m.precision.value != "fp64" {
				return nil, usagef("--dtype f64 cannot have --precision %s", m.precision.value)
			}
			options = append(options, latte.WithPrecision("fp64"))
		}
		return latte.GEMM(size[0], size[1], size[2], options...)
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// giga returns billions of things a second.
func giga(things int64, d time.Duration) float64 { return float64(things) / float64(max(d, 1)) }

// ofRoof returns which of the machine's limits a launch would meet first, and its share of that.
func ofRoof(l latte.Launch, peak latte.Peak) (share float64, bound string) {
	return autotune.Peak(peak).Share(l.FLOPs, l.Bytes, l.Time)
}

// numbered is a launch with its place in the step, from 1.
type numbered struct {
	latte.Launch
	number int
}

func slowestFirst(profile []latte.Launch) (launches []numbered) {
	for n, l := range profile {
		launches = append(launches, numbered{l, n + 1})
	}
	slices.SortStableFunc(launches, func(a, b numbered) int { return cmp.Compare(b.Time, a.Time) })
	return launches
}

func benchJSON(b *latte.Benchmark) object {
	s := b.Summary
	result := object{
		"median_ms": milliseconds(b.Median), "min_ms": milliseconds(b.Fastest), "gflops": giga(s.FLOPs, b.Median), "runs": b.Runs,
		"items_per_second": giga(int64(s.Batch), b.Median) * 1e9, "name": s.Name, "mode": s.Mode, "batch": s.Batch, "flops": s.FLOPs,
		"backend": s.Backend, "precision": s.Precision, "hardware": s.Hardware, "kernels": s.Kernels, "memory": s.Memory,
	}
	var rows []object
	for _, l := range slowestFirst(b.Profile) {
		share, bound := ofRoof(l.Launch, b.Peak)
		rows = append(rows, object{
			"launch": l.number, "kernel": l.Kernel, "layers": l.Layers, "schedule": l.Schedule,
			"ms": milliseconds(l.Time), "gflops": giga(l.FLOPs, l.Time), "gb_per_second": giga(l.Bytes, l.Time), "share_of_roof": share, "bound": bound,
		})
	}
	if rows != nil {
		result["profile"], result["peak"], result["bottlenecks"] = rows, b.Peak, append([]latte.Bottleneck{}, b.Bottlenecks...)
	}
	return result
}

func printBench(p *page, b *latte.Benchmark) {
	printHeading(p, b.Summary)
	var total time.Duration
	for _, l := range b.Profile {
		total += l.Time
	}
	if len(b.Profile) > 0 {
		p.row("MS", "SHARE", "GFLOP/S", "GB/S", "OF ROOF", "LAUNCH", "KERNEL", "LAYERS", "SCHEDULE")
	}
	for _, l := range slowestFirst(b.Profile) {
		roof := "-"
		if share, bound := ofRoof(l.Launch, b.Peak); b.Peak.GFLOPS > 0 {
			roof = percent(share) + " " + bound
		}
		p.row(fmt.Sprintf("%.4f", milliseconds(l.Time)), fmt.Sprintf("%.1f%%", 100*float64(l.Time)/float64(max(total, 1))),
			fmt.Sprintf("%.1f", giga(l.FLOPs, l.Time)), fmt.Sprintf("%.1f", giga(l.Bytes, l.Time)), roof,
			l.number, l.Kernel, layersText(l.Layers), l.Schedule)
	}
	if b.Peak.GFLOPS > 0 {
		printPeak(p, b.Peak)
	}
	for _, found := range b.Bottlenecks {
		p.linef("far below its roof: %s", printable(found.Message))
	}
	p.linef("%.4g ms a step (median of %d; fastest %.4g), %.1f GFLOP/s",
		milliseconds(b.Median), b.Runs, milliseconds(b.Fastest), giga(b.Summary.FLOPs, b.Median))
}

// layersText keeps a long list from pushing the schedules off the screen.
func layersText(layers []string) string {
	const width = 48
	text := []rune(strings.Join(layers, ","))
	if len(text) > width {
		return string(text[:width-3]) + "..."
	}
	return string(text)
}
