package gpu

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/latte/latte/internal/plan"
)

// recordRange records launches. A loop with a limit cuts them in two, since the host must hear how many steps it has.
func (in *instance) recordRange(r plan.Range, timed bool) (Recording, error) {
	var parts series
	add := func(launches plan.Range) error {
		calls := unroll(in.owner.plan, launches)
		if len(calls) == 0 {
			return nil
		}
		recording, err := in.record(calls, timed)
		if err != nil {
			return errors.Join(err, parts.Close())
		}
		parts = append(parts, recording)
		return nil
	}
	for first := r.First; first < r.End; {
		loop := in.owner.plan.LoopOf(first)
		if first = loop.End; loop.Limit == nil {
			continue
		}
		if err := add(plan.Range{First: r.First, End: loop.First}); err != nil {
			return nil, err
		}
		parts, r.First = append(parts, &limitedLoop{in: in, loop: loop, timed: timed}), loop.End
	}
	err := add(r)
	return parts, err
}

// series is recordings that run one after another.
type series []Recording

func (s series) Start() error {
	for _, r := range s {
		if err := r.Start(); err != nil {
			return err
		}
	}
	return nil
}

func (s series) AddTimes(times []time.Duration) (err error) {
	for _, r := range s {
		err = errors.Join(err, r.AddTimes(times))
	}
	return err
}

func (s series) Close() (err error) {
	for _, r := range s {
		err = errors.Join(err, r.Close())
	}
	return err
}

// limitedLoop runs a loop in batches of steps, each recorded when a run first needs it. A kernel does nothing
// at a step beyond the limit, so the last batch may overhang. Batches grow with the steps before them:
//
//	0 | 1 | 2 3 | 4 to 7 | 8 to 15 | 16 to 31 | 32 to 47 | ...
type limitedLoop struct {
	in      *instance
	loop    plan.Loop
	timed   bool
	limit   [8]byte
	batches series
	ends    []int // of the batches
	used    int   // by the last run
}

const maxBatchSteps = 16

// Start waits for the launches before the loop, and allocates only if it has more steps than ever before.
func (l *limitedLoop) Start() error {
	in := l.in
	if err := errors.Join(in.queue.Download(l.limit[:], in.address(*l.loop.Limit)), in.queue.Wait()); err != nil {
		return err
	}
	steps := min(int(binary.LittleEndian.Uint64(l.limit[:])), l.loop.Count)
	l.used = 0
	for first := 0; first < steps; first, l.used = l.ends[l.used], l.used+1 {
		if l.used == len(l.batches) {
			end := min(first+min(max(first, 1), maxBatchSteps), l.loop.Count)
			batch, err := in.record(unrollSteps(in.owner.plan, l.loop, first, end), l.timed)
			if err != nil {
				return err
			}
			l.batches, l.ends = append(l.batches, batch), append(l.ends, end)
		}
	}
	for n := range l.used {
		if l.loop.Reverse {
			n = l.used - 1 - n
		}
		if err := l.batches[n].Start(); err != nil {
			return err
		}
	}
	return nil
}

func (l *limitedLoop) AddTimes(times []time.Duration) error {
	return l.batches[:l.used].AddTimes(times)
}

func (l *limitedLoop) Close() error { return l.batches.Close() }
