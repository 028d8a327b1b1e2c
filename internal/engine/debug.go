package engine

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/plan"
)

// debugLevel is LATTE_DEBUG. Each level prints to standard error what those below it do, and more.
type debugLevel int

const (
	debugTimings debugLevel = iota + 1
	debugSchedules
	debugSource
	debugIR
)

func readDebugLevel() (debugLevel, error) {
	setting := cmp.Or(os.Getenv("LATTE_DEBUG"), "0")
	level, err := strconv.Atoi(setting)
	if err != nil || level < 0 {
		return 0, fmt.Errorf("LATTE_DEBUG is %q: use 1 for timings, 2 for schedules, 3 for source or 4 for IR", setting)
	}
	return debugLevel(level), nil
}

func (d debugLevel) printf(level debugLevel, format string, args ...any) {
	if d >= level {
		fmt.Fprintf(os.Stderr, format, args...)
	}
}

func (d debugLevel) time(what string, start time.Time) {
	d.printf(debugTimings, "debug: %s took %.1f ms\n", what, time.Since(start).Seconds()*1e3)
}

func (d debugLevel) trace() func(compiler.Snapshot) {
	if d < debugIR {
		return nil
	}
	return func(s compiler.Snapshot) { d.printf(debugIR, "debug: IR after %s\n%s\n", s.Pass, s.Text) }
}

func (d debugLevel) plan(p *plan.Plan) {
	for i, launch := range p.Launches {
		kernel := &p.Kernels[launch.Kernel]
		d.printf(debugSchedules, "debug: launch %d: %s %q, %d tasks: %s\n", i, kernel.Symbol, launch.Layers, kernel.Tasks, kernel.Schedule)
	}
	for _, kernel := range p.Kernels {
		d.printf(debugSource, "debug: source of %s\n%s\n", kernel.Symbol, kernel.Source)
	}
}
