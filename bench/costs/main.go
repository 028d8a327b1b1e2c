// Command costs fits the constants of the CPU's cost model to the tuner's measurements, and prints them.
//
//	go run ./bench/costs -nets 24 -each 6s -data measured.json
//
// It has the tuner time other schedules for the kernels of seeded random layers, and looks for constants that put
// those in their true order. A third of the layers are held out, to tell a better model from one that knows its data.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"text/tabwriter"
	"time"

	cgen "github.com/latte/latte/codegen/c"
	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/engine"
)

type settings struct {
	nets, threads, passes int
	each                  time.Duration
	data                  string
}

func main() {
	engine.ServeIfWorker()
	var s settings
	flag.IntVar(&s.nets, "nets", 24, "how many random layers to take")
	flag.IntVar(&s.threads, "threads", host.Cores(), "threads that the kernels run on")
	flag.IntVar(&s.passes, "passes", 2, "how often the fit goes through the constants")
	flag.DurationVar(&s.each, "each", 6*time.Second, "how long to measure each layer")
	flag.StringVar(&s.data, "data", "", "keep the measurements in this `file`, and do not repeat those that it has")
	flag.Parse()
	if err := s.run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "costs:", err)
		os.Exit(1)
	}
}

func (s settings) run(ctx context.Context, out io.Writer) error {
	if s.nets < 3 {
		return errors.New("-nets must be at least 3, since a third are held out")
	}
	measured, err := s.readData()
	if err != nil {
		return err
	}
	var fitted, heldOut []*sample
	for seed := range s.nets {
		one, err := s.sample(ctx, seed, measured)
		if err != nil {
			return fmt.Errorf("layer %d: %w", seed, err)
		}
		if seed%3 == 2 {
			heldOut = append(heldOut, one)
		} else {
			fitted = append(fitted, one)
		}
	}
	return report(out, fit(fitted, s.passes), fitted, heldOut)
}

// measurements holds those of each net, by its threads and its text.
type measurements map[string][]autotune.Measurement

func (s settings) readData() (measurements, error) {
	measured := measurements{}
	data, err := os.ReadFile(s.data)
	if errors.Is(err, fs.ErrNotExist) {
		return measured, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &measured)
	}
	if err != nil || measured == nil {
		return nil, errors.Join(fmt.Errorf("%s holds no measurements", s.data), err)
	}
	return measured, nil
}

func (s settings) writeData(measured measurements) error {
	data, err := json.Marshal(measured)
	if err != nil || s.data == "" {
		return err
	}
	return storage.WriteFile(s.data, data, 0o644)
}

func report(out io.Writer, costs cgen.Costs, fitted, heldOut []*sample) error {
	w, present := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), cgen.DefaultCosts()
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }
	line("CONSTANT\tPRESENT\tFITTED")
	for field, value := range reflect.ValueOf(present).Fields() {
		line("%s\t%.3g\t%.3g", field.Name, value.Float(), reflect.ValueOf(costs).FieldByIndex(field.Index).Float())
	}
	line("\nLAYERS\tTRIALS\tDISORDER: PRESENT\tFITTED\tREGRET: PRESENT\tFITTED")
	row := func(name string, samples []*sample) (better bool) {
		was, is := scoreOf(samples, present), scoreOf(samples, costs)
		line("%s\t%d\t%.1f%%\t%.1f%%\t%.1f%%\t%.1f%%", name, was.trials, 100*was.disorder, 100*is.disorder, 100*was.regret, 100*is.regret)
		return is.disorder < was.disorder && is.regret < was.regret
	}
	row("fitted", fitted)
	if row("held out", heldOut) {
		line("\nThe fitted constants rank the layers that were held out better.")
	} else {
		line("\nThe fitted constants do not rank the layers that were held out better: keep the present ones.")
	}
	return w.Flush()
}
