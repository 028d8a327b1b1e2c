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
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/host"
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
	// Build compiles the plan's kernels into the cache.
	Build  *plan.Plan
	Sample *sampling
	Race   *race
}

type value struct {
	Name           string
	Checked, Timed array.Array
}

// sampling runs a plan, whose outputs later plans may take as inputs. Of those and the earlier samples, only the ones in Keep stay.
type sampling struct {
	Plan *plan.Plan
	Keep []string
}

type reply struct {
	Failure string
	Outcome outcome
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
	w := &worker{open: open, checked: arrays{}, timed: arrays{}, samples: map[string]*host.Memory{}}
	for q := range requests {
		o, err := w.answer(ctx, q)
		a := reply{Outcome: o}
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
	open           func(Device) (plan.Device, error)
	device         plan.Device
	checked, timed arrays                  // never written
	samples        map[string]*host.Memory // which are among checked
	workspace      workspace
	loaded         []plan.Executable // for the request in hand
}

func (w *worker) answer(ctx context.Context, q request) (o outcome, err error) {
	switch {
	case q.Open != nil:
		w.device, err = w.open(*q.Open)
		_, w.workspace.onHost = w.device.(*cpu.Device)
	case q.Value != nil:
		if w.checked[q.Value.Name] = q.Value.Checked; q.Value.Timed.Data != nil {
			w.timed[q.Value.Name] = q.Value.Timed
		}
	case q.Build != nil:
		_, err = w.load(ctx, q.Build)
	case q.Sample != nil:
		err = w.sample(ctx, q.Sample)
	case q.Race != nil:
		o, err = q.Race.run(ctx, w)
	}
	for _, executable := range w.loaded {
		err = errors.Join(err, executable.Close())
	}
	w.loaded = nil
	return o, err
}

func (w *worker) load(ctx context.Context, p *plan.Plan) (plan.Executable, error) {
	executable, err := w.device.Load(ctx, p)
	if err == nil {
		w.loaded = append(w.loaded, executable)
	}
	return executable, err
}

// start loads a plan that the workspace has room for, and runs it once on the values.
func (w *worker) start(ctx context.Context, p *plan.Plan, values arrays) (_ *slot, err error) {
	s := &slot{plan: p, results: map[result]written{}}
	borrower, lent := w.workspace.lend(p)
	if s.executable, err = w.load(ctx, borrower); err != nil {
		return nil, err
	}
	return s, s.start(values, &w.workspace, lent)
}

func (w *worker) sample(ctx context.Context, q *sampling) (err error) {
	w.workspace.own = map[string][]byte{}
	defer clear(w.workspace.own)
	for _, b := range q.Plan.Buffers {
		if b.Space == plan.Output && w.samples[b.Name] == nil && slices.Contains(q.Keep, b.Name) {
			if w.samples[b.Name], err = host.Allocate("the operands of trials", b.Bytes); err != nil {
				return err
			}
			w.checked[b.Name] = array.Array{DType: b.DType, Shape: b.Shape, Data: w.samples[b.Name].Bytes}
			w.workspace.own[b.Name] = w.samples[b.Name].Bytes
		}
	}
	if err = w.workspace.reserve(q.Plan); err == nil {
		_, err = w.start(ctx, q.Plan, w.checked)
	}
	for id, memory := range w.samples {
		if !slices.Contains(q.Keep, id) {
			err = errors.Join(err, memory.Free())
			delete(w.checked, id)
			delete(w.samples, id)
		}
	}
	return err
}
