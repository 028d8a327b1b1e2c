package autotune

import (
	"context"
	"encoding/gob"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/plan"
)

// A worker has workerArgument as its only argument, and its requests and replies on these descriptors.
// The greeting is in the pipe before it starts. None of this passes to a process by accident, as the environment does.
const (
	workerArgument        = "latte:trial-worker"
	greeting              = "latte trials\n"
	requestsFD, repliesFD = 3, 4
)

// exitGrace is how long a worker whose parent has left may take to stop its compilers.
const exitGrace = 200 * time.Millisecond

// request asks a worker for one of these things.
type request struct {
	Open  *Device
	Value *value
	// Load frees all plans but those in Slots, and compiles one into a new slot.
	Load *plan.Plan
	// Calibrate runs the first plan, whose results Check then holds the one in Slots against.
	Calibrate *standard
	Check     bool
	// Time runs the plans in Slots in turns.
	Time    *Turns
	Profile bool
	Slots   []int
}

type value struct {
	Name           string
	Checked, Timed array.Array
}

type reply struct {
	Failure, Doubt string
	Slot           int
	// Times holds each plan's time for each turn or, in a profile, for each launch.
	Times []Times
}

// ServeIfWorker never returns in a process that Tune has started. A program that
// tunes calls it before it does anything else, with its way of opening a device.
func ServeIfWorker(open func(Device) (plan.Device, error)) {
	if len(os.Args) != 2 || os.Args[1] != workerArgument || !greeted() {
		return
	}
	syscall.CloseOnExec(requestsFD)
	syscall.CloseOnExec(repliesFD)
	in, out := gob.NewDecoder(os.NewFile(requestsFD, "requests")), gob.NewEncoder(os.NewFile(repliesFD, "replies"))
	ctx, cancel := context.WithCancel(context.Background())
	requests := make(chan request)
	go func() { // It sees the parent leave even while a kernel hangs.
		for q := (request{}); in.Decode(&q) == nil; q = (request{}) {
			requests <- q
		}
		cancel()
		close(requests)
		time.AfterFunc(exitGrace, func() { os.Exit(1) })
	}()
	w := &worker{open: open, data: newScratch()}
	for q := range requests {
		a, err := w.answer(ctx, q)
		if err != nil {
			a = reply{Failure: err.Error()}
		}
		_ = out.Encode(a) // It fails only if the parent has left.
	}
	os.Exit(0)
}

// greeted uses bare system calls, since an os.File would close a descriptor that turns out to be another's.
func greeted() bool {
	var info syscall.Stat_t
	if syscall.Fstat(requestsFD, &info) != nil || info.Mode&syscall.S_IFMT != syscall.S_IFIFO {
		return false
	}
	heard := make([]byte, len(greeting))
	_, err := syscall.Read(requestsFD, heard)
	return err == nil && string(heard) == greeting
}

type worker struct {
	open     func(Device) (plan.Device, error)
	device   plan.Device
	data     *scratch
	standard *standard
	slots    []*slot // nil once freed
}

func (w *worker) answer(ctx context.Context, q request) (a reply, err error) {
	switch {
	case q.Open != nil:
		w.device, err = w.open(*q.Open)
	case q.Value != nil:
		w.data.checked[q.Value.Name], w.data.timed[q.Value.Name] = q.Value.Checked, q.Value.Timed
	case q.Load != nil:
		a.Slot, err = len(w.slots), w.load(ctx, q.Load, q.Slots)
	case q.Calibrate != nil:
		w.standard = q.Calibrate
		a.Doubt, err = w.standard.calibrate(w.slots[0])
	case q.Check:
		err = w.standard.check(w.slots[q.Slots[0]])
	case q.Time != nil:
		a.Times, err = w.time(ctx, *q.Time, q.Profile, q.Slots)
	}
	return a, err
}

func (w *worker) load(ctx context.Context, p *plan.Plan, keep []int) (err error) {
	for n, s := range w.slots {
		if s != nil && !slices.Contains(keep, n) {
			w.slots[n], err = nil, errors.Join(err, s.executable.Close())
		}
	}
	executable, failure := w.device.Load(ctx, p)
	w.slots = append(w.slots, &slot{plan: p, executable: executable, data: w.data})
	return errors.Join(err, failure)
}

func (w *worker) time(ctx context.Context, s Turns, profile bool, numbers []int) ([]Times, error) {
	runs, launches := make([]func() error, len(numbers)), make([][]Times, len(numbers))
	for n, number := range numbers {
		slot := w.slots[number]
		if err := slot.bind(w.data.timed, true); err != nil {
			return nil, err
		}
		if runs[n] = slot.run; profile {
			launches[n] = make([]Times, len(slot.plan.Launches))
			runs[n] = func() error { return slot.profile(launches[n]) }
		}
	}
	times, err := s.Take(ctx, runs...)
	for n := 0; n < len(times) && profile; n++ {
		times[n] = nil
		for _, samples := range launches[n] {
			times[n] = append(times[n], samples.Calm())
		}
	}
	return times, err
}
