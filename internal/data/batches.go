package data

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/latte/latte/internal/data/array"
)

// Order says how a set is cut into batches. The batch of a step depends on nothing else.
type Order struct {
	// Batch is the number of rows in a step, over all ranks.
	Batch int
	// Shuffle draws a new order for each epoch from Seed. Without it, rows come in the files' order.
	Shuffle bool
	Seed    uint64
	// Start is the first step.
	Start int
	// Group, if set, makes the steps of an epoch of training a multiple of it.
	Group int
	// Part, if set, limits every batch to one rank's rows.
	Part *Part
	// Claim, if set, gives each step in place of counting from Start, or false if there is no other.
	Claim func() (step int, ok bool)
}

// Part is rows Lo to Hi-1 of a batch.
type Part struct{ Lo, Hi int }

// Batch is the data for one step.
type Batch struct {
	Step, Epoch int
	// Arrays holds the inputs in the order given to Open, each with the rows of a whole batch or part.
	Arrays []array.Array
	// Valid counts the rows that hold data. The rest are zeros.
	Valid int
	// Repeated says that the arrays are those of the batch before, untouched.
	Repeated bool

	err error
}

// Batches yields batches, which one goroutine gathers ahead into buffers that it reuses.
type Batches struct {
	ctx        context.Context
	stop       context.CancelFunc
	full, free chan *Batch
	fromDisk   bool // rows are likely to be scattered over a disk
	alike      bool // each batch is the whole set, in one order
	lent       *Batch
	err        error
}

// buffers is the number of batches: one in use, one ready and one being gathered.
const buffers = 3

// StepsPerEpoch returns the number of whole batches in the set.
func (s *Set) StepsPerEpoch(batch int) int { return s.len / batch }

// Train returns batches without end. Each epoch leaves out the rows that would make a short batch.
func (s *Set) Train(ctx context.Context, o Order) (*Batches, error) {
	if rows := o.Batch * max(o.Group, 1); rows > s.len {
		return nil, fmt.Errorf("%s: a batch is %d rows, but there are only %d: lower the batch size", s.feeds[0].origin(), rows, s.len)
	}
	return s.batches(ctx, o, true)
}

// Evaluate returns each row once. The last batch may be short.
func (s *Set) Evaluate(ctx context.Context, o Order) (*Batches, error) {
	return s.batches(ctx, o, false)
}

func (s *Set) batches(ctx context.Context, o Order, endless bool) (*Batches, error) {
	part := Part{0, o.Batch}
	if o.Part != nil {
		part = *o.Part
	}
	if o.Batch < 1 || o.Start < 0 || part.Lo < 0 || part.Lo > part.Hi || part.Hi > o.Batch {
		return nil, fmt.Errorf("cannot take rows %d up to %d of batches of %d, from step %d", part.Lo, part.Hi, o.Batch, o.Start)
	}
	b := &Batches{full: make(chan *Batch, buffers), free: make(chan *Batch, buffers)}
	b.ctx, b.stop = context.WithCancel(ctx)
	for range buffers {
		b.free <- &Batch{Arrays: s.newArrays(part.Hi - part.Lo)}
	}
	b.fromDisk = o.Shuffle && s.outgrowsMemory()
	b.alike = endless && o.Claim == nil && o.Batch == s.len && (!o.Shuffle || s.len == 1) && !s.isAugmented()
	go b.gatherAhead(&sampler{set: s, order: o, part: part, endless: endless, epoch: -1})
	return b, nil
}

func (b *Batches) gatherAhead(s *sampler) {
	defer close(b.full)
	for step, ok := s.next(s.order.Start); ok; step, ok = s.next(step + 1) {
		select {
		case <-b.ctx.Done():
			return
		case batch := <-b.free:
			rows := s.rowsOf(step)
			batch.Step, batch.Epoch, batch.Valid = step, s.epoch, len(rows)
			if b.fromDisk {
				s.set.prefetch(rows)
			}
			batch.err = s.set.gather(batch.Arrays, rows, s.draws(rows))
			b.full <- batch
		}
	}
}

// Next returns the next batch, which is valid until the next call. The error is
// io.EOF after the last, and the context's once that is cancelled or b is closed.
func (b *Batches) Next() (*Batch, error) {
	if b.err != nil {
		return nil, b.err
	}
	switch {
	case b.lent == nil:
		b.lent = <-b.full
	case b.alike:
		b.lent.Step, b.lent.Epoch, b.lent.Repeated = b.lent.Step+1, b.lent.Epoch+1, true
	default:
		b.free <- b.lent
		b.lent = <-b.full
	}
	switch {
	case b.ctx.Err() != nil:
		b.err = b.ctx.Err()
	case b.lent == nil:
		b.err = io.EOF
	case b.lent.err != nil:
		b.err = b.lent.err
	default:
		return b.lent, nil
	}
	return nil, b.err
}

// Close stops the goroutine, and waits until it no longer reads the set.
func (b *Batches) Close() {
	b.stop()
	for open := true; open; {
		_, open = <-b.full
	}
}

// sampler knows which rows make each step's batch.
type sampler struct {
	set     *Set
	order   Order
	part    Part
	endless bool

	epoch    int
	shuffled []int // the set's rows in this epoch's order
	rows     []int // of the files, for the latest step
}

// next returns the step to gather when counting has come to step, and whether there is one.
func (s *sampler) next(step int) (int, bool) {
	if s.order.Claim != nil {
		return s.order.Claim()
	}
	return step, s.endless || step*s.order.Batch < s.set.len
}

func (s *sampler) rowsOf(step int) []int {
	epoch := 0
	if s.endless {
		steps := s.set.StepsPerEpoch(s.order.Batch)
		steps -= steps % max(s.order.Group, 1)
		epoch, step = step/steps, step%steps
	}
	if epoch != s.epoch && s.order.Shuffle {
		s.shuffle(epoch)
	}
	s.epoch, s.rows = epoch, s.rows[:0]
	start := step * s.order.Batch
	for i := start + s.part.Lo; i < min(start+s.part.Hi, s.set.len); i++ {
		row := i
		if s.order.Shuffle {
			row = s.shuffled[i]
		}
		s.rows = append(s.rows, s.set.row(row))
	}
	return s.rows
}

func (s *sampler) shuffle(epoch int) {
	if s.shuffled == nil {
		s.shuffled = make([]int, s.set.len)
	}
	permute(s.shuffled, rand.NewPCG(s.order.Seed, uint64(epoch)))
}

func (s *Set) isAugmented() bool {
	return slices.ContainsFunc(s.feeds, func(f *feed) bool { return f.window != nil })
}

// draws returns nil unless the rows are for training, and some input is augmented.
func (s *sampler) draws(rows []int) (draws []*draw) {
	if !s.endless || !s.set.isAugmented() {
		return nil
	}
	for _, row := range rows {
		draws = append(draws, drawFor(s.order.Seed, s.epoch, row))
	}
	return draws
}
