package serve

import (
	"errors"
	"fmt"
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
type Weights struct {
	mu     sync.Mutex
	kept   map[string][]byte // by name and shape, since a drawn parameter's may follow an input's
	mapped []*host.Memory    // the large ones among those
}

// Fill writes the values of a parameter to memory of its size.
type Fill func(b *plan.Buffer, to []byte) error

// stepwise is an executable that reads parameters in place, and reports each step of its setup before it takes it.
type stepwise interface {
	SetupInSteps(params map[string][]byte, before func(plan.Range) error) error
}

// passing is a copy that is needed only while some launches of the setup run.
type passing struct {
	buffer *plan.Buffer
	reads  plan.Range
	memory *host.Memory
}

// largeWeight is the size from which a weight is worth the system calls of memory of its own.
const largeWeight = 1 << 18

// SetUp binds the weights to a plan that changes none of them.
func (w *Weights) SetUp(p *plan.Plan, executable plan.Executable, fill Fill) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var copies []passing
	defer func() {
		for _, c := range copies {
			err = errors.Join(err, c.memory.Free())
		}
	}()
	inSteps, inPlace := executable.(stepwise)
	params := map[string][]byte{}
	for i, reads := range readSpans(p) {
		b := &p.Buffers[i]
		switch {
		case b.Space != plan.Param:
		case b.Bytes < largeWeight || w.kept[keyOf(b)] != nil || inPlace && reads.End > p.Setup:
			params[b.Name], err = w.keep(b, fill)
		default:
			c := passing{buffer: b, reads: reads}
			if c.memory, err = host.Allocate(b.Name, b.Bytes); err == nil {
				copies, params[b.Name] = append(copies, c), c.memory.Bytes
			}
		}
		if err != nil {
			return err
		}
	}
	if inPlace {
		return inSteps.SetupInSteps(params, func(next plan.Range) error { return advance(copies, next, fill) })
	}
	// A device takes them all at once, and then has its own.
	if err := advance(copies, plan.Range{End: len(p.Launches)}, fill); err != nil {
		return err
	}
	return executable.Setup(params)
}

// readSpans returns, for each buffer, the launches from the first that reads it to the last.
func readSpans(p *plan.Plan) []plan.Range {
	spans := make([]plan.Range, len(p.Buffers))
	for i, launch := range p.Launches {
		for _, arg := range launch.Args {
			if spans[arg].End == 0 {
				spans[arg].First = i
			}
			spans[arg].End = i + 1
		}
	}
	return spans
}

// advance frees what the launches before next were the last to read, and then fills what those in it are the first to.
func advance(copies []passing, next plan.Range, fill Fill) (err error) {
	for _, c := range copies {
		if 0 < c.reads.End && c.reads.End <= next.First {
			err = errors.Join(err, c.memory.Free())
		}
	}
	for _, c := range copies {
		if err == nil && next.First <= c.reads.First && c.reads.First < next.End {
			err = fill(c.buffer, c.memory.Bytes)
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
	w.kept, w.mapped = nil, nil
	return err
}
