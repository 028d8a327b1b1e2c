package serve

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/ir"
)

// Weights sets up the plans of one model from files. No kernel reads a file, which another process could overwrite
// or cut short: each reads a copy. A copy that only the setup reads is made just before it is packed, and freed just
// after, so the plain and the packed weights are never both whole in memory.
//
//	launch      pack w1   pack w2   | conv   dense
//	copy of w1  =======
//	copy of w2            =======
//	copy of b   ================================== and later plans share it
//
// A plan that packs a weight as an earlier one did reads that one's result, and needs no copy.
type Weights struct {
	mu     sync.Mutex
	kept   map[string][]byte // by name and shape, since a drawn parameter's may follow an input's
	mapped []*host.Memory    // the large ones among those
	loaded []plan.Adopter
}

// Fill writes the values of a parameter to memory of its size.
type Fill func(b *plan.Buffer, to []byte) error

// stepwise is an executable that reads parameters in place, and reports each step of its setup before it takes it.
type stepwise interface {
	SetupInSteps(params map[string][]byte, before func(plan.Range) error) error
}

// slot is memory for copies that only the setup reads, one after another. Fresh pages cost more than the copying.
type slot struct {
	*host.Memory
	copies []passing // in the order of their use
}

// passing is a copy that is needed only while some launches run.
type passing struct {
	buffer *plan.Buffer
	reads  plan.Range // empty if none does
}

// largeWeight is the size from which a weight is worth the system calls of memory of its own.
const largeWeight = 1 << 18

// SetUp binds the weights to a plan that changes none of them.
func (w *Weights) SetUp(p *plan.Plan, executable plan.Executable, fill Fill) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var slots []*slot
	defer func() {
		for _, s := range slots {
			err = errors.Join(err, s.Free())
		}
	}()
	if adopter, is := executable.(plan.Adopter); is {
		w.loaded = slices.DeleteFunc(w.loaded, plan.Adopter.Closed)
		p, w.loaded = adopter.Adopt(w.loaded), append(w.loaded, adopter)
	}
	inSteps, inPlace := executable.(stepwise)
	params := map[string][]byte{}
	for _, c := range paramReads(p) {
		if !inPlace && c.reads.End > 0 {
			c.reads = plan.Range{End: 1} // A device takes them all at once, and then has its own.
		}
		if b := c.buffer; b.Bytes < largeWeight || w.kept[keyOf(b)] != nil || inPlace && c.reads.End > p.Setup {
			params[b.Name], err = w.keep(b, fill)
		} else {
			params[b.Name], err = place(&slots, c)
		}
		if err != nil {
			return err
		}
	}
	if inPlace {
		return inSteps.SetupInSteps(params, func(next plan.Range) error { return advance(slots, next, fill) })
	}
	if err := advance(slots, plan.Range{End: 1}, fill); err != nil {
		return err
	}
	return executable.Setup(params)
}

// paramReads returns the parameters in the order of their use, each with the launches from the first that reads it to the last.
func paramReads(p *plan.Plan) []passing {
	all := make([]passing, len(p.Buffers))
	for i := range all {
		all[i].buffer = &p.Buffers[i]
	}
	for i, launch := range p.Launches {
		step := plan.Range{First: i, End: i + 1}
		for _, loop := range p.Loops { // A loop is one step of the setup.
			if loop.First <= i && i < loop.End {
				step = plan.Range{First: min(step.First, loop.First), End: max(step.End, loop.End)}
			}
		}
		for _, arg := range launch.Args {
			if all[arg].reads.End == 0 {
				all[arg].reads.First = step.First
			}
			all[arg].reads.End = step.End
		}
	}
	all = slices.DeleteFunc(all, func(c passing) bool { return c.buffer.Space != plan.Param })
	slices.SortStableFunc(all, func(a, b passing) int { return a.reads.First - b.reads.First })
	return all
}

// place returns memory for c. That is the latest slot's, if its copies are done with by then and c fills at least
// half of it, so that no slot lies idle and adds to the peak.
func place(slots *[]*slot, c passing) ([]byte, error) {
	size := int(c.buffer.Bytes)
	if n := len(*slots); n > 0 {
		if s := (*slots)[n-1]; s.end() <= c.reads.First && size <= len(s.Bytes) && len(s.Bytes) <= 2*size {
			s.copies = append(s.copies, c)
			return s.Bytes[:size], nil
		}
	}
	memory, err := host.Allocate(c.buffer.Name, c.buffer.Bytes)
	if err != nil {
		return nil, err
	}
	*slots = append(*slots, &slot{memory, []passing{c}})
	return memory.Bytes, nil
}

func (s *slot) end() int { return s.copies[len(s.copies)-1].reads.End }

// advance frees the slots that the launches before next were the last to read, and then fills what those in it are the first to.
func advance(slots []*slot, next plan.Range, fill Fill) (err error) {
	for _, s := range slots {
		if s.end() <= next.First {
			err = errors.Join(err, s.Free())
		}
	}
	for _, s := range slots {
		for _, c := range s.copies {
			if err == nil && c.reads.End > 0 && next.First <= c.reads.First && c.reads.First < next.End {
				err = fill(c.buffer, s.Bytes[:c.buffer.Bytes])
			}
		}
	}
	return err
}

func keyOf(b *plan.Buffer) string { return fmt.Sprint(b.Shape, b.DType, b.Name) }

// keep returns a copy that lasts until Free.
func (w *Weights) keep(b *plan.Buffer, fill Fill) (values []byte, err error) {
	if values, kept := w.kept[keyOf(b)]; kept {
		return values, nil
	}
	if b.Bytes < largeWeight {
		values = array.New(ir.U8, int(b.Bytes)).Data
	} else if memory, err := host.Allocate(b.Name, b.Bytes); err != nil {
		return nil, err
	} else {
		w.mapped, values = append(w.mapped, memory), memory.Bytes
	}
	if err := fill(b, values); err != nil {
		return nil, err
	}
	if w.kept == nil {
		w.kept = map[string][]byte{}
	}
	w.kept[keyOf(b)] = values
	return values, nil
}

// Free gives back the copies, which no plan may use any more.
func (w *Weights) Free() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, memory := range w.mapped {
		err = errors.Join(err, memory.Free())
	}
	w.kept, w.mapped, w.loaded = nil, nil, nil
	return err
}
