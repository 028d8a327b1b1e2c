package c

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// stream is the schedule of a kernel.Stream. Its rows lie across the lanes, so a softmax needs no sums across
// them, and keys and values are read an element at a time, as they lie. With 3 vectors of 8 lanes, and tiles of 4:
//
//	for each panel of 24 rows, a task:        its queries are packed as [d][row]
//	  for each block of 64 keys:
//	    for each 4 keys, for d:                s[key][row ...] += q[d][row ...] * k[key, d]
//	    for each key:                          e[key][row ...] = exp(s[key][row ...] - top[row ...])
//	    for each 4 columns, for each key:      y[c][row ...] += e[key][row ...] * v[key, c]
type stream struct {
	kernel               *kernel.Kernel
	lanes, vectors, tile int
	block                int // keys
	registers            int
}

func (s *stream) form() string { return "stream" }
func (s *stream) rows() int    { return min(s.vectors*s.lanes, s.kernel.Stream.Row.Extent()) }

func (s *stream) panels() ir.Index { return s.kernel.Stream.Row.Size().CeilDiv(s.rows()) }

// tasks returns one for each panel, or if the panels add to one sum, for each part of that.
func (s *stream) tasks() ir.Index {
	of := s.kernel.Stream
	if of.Part != nil {
		return ir.ShapeOf(of.Groups).Len().Times(of.Part.Extent())
	}
	return ir.ShapeOf(of.Groups).Len().Mul(s.panels())
}

func (s *stream) String() string {
	return fmt.Sprintf("tile %dx%d, blocks of %d keys", s.tile, s.vectors, s.block)
}

// tileStream gives a streamed kernel its schedule, and lays out its stores along the column, or else the row.
func (g *generation) tileStream(k *kernel.Kernel) {
	// A block of keys and values, with its scores and weights, about fills L1.
	blocks, of := []int{48, 96, 24}, k.Stream
	columns := cmp.Or(of.Column, of.Key).Extent()
	var options []*stream
	for _, block := range blocks {
		for vectors := 1; vectors <= min(maxNestVectors, kernel.CeilDiv(of.Row.Extent(), g.lanes(k))); vectors++ {
			tile := min(sumsInFlight, (g.cpu.Registers-vectors-1)/vectors)
			options = append(options, &stream{k, g.lanes(k), vectors, tile, block / tile * tile, g.cpu.Registers})
		}
	}
	// A tile takes a cycle for two of its sums or of its loads. The last panel repeats rows, and a narrow last tile saves little.
	cycles := func(s *stream) float64 {
		each := max(float64(max(s.tile*s.vectors, s.tile+s.vectors))/vectorPipes, addLatency) + 1
		return each * float64(s.panels().Usual()*kernel.CeilDiv(columns, s.tile))
	}
	slices.SortStableFunc(options, func(a, b *stream) int { return cmp.Compare(cycles(a), cycles(b)) })
	k.Schedule = kernel.Decide(g.decider, k, "stream", options)
	for _, s := range k.Stores {
		along := of.Row
		if of.IsWide(s.Access()) {
			along = of.Column
		}
		g.unit.SetLayout(s.Tensor, kernel.Arrangement{Order: kernel.Innermost(s.Tensor, axisOf(s.Access(), along))})
	}
}

// crossing is into how many parts a stream's rows are dealt when it does the sum of another; see kernel.Unit.CrossStreams.
type crossing int

func (c crossing) String() string {
	if c == 0 {
		return "apart"
	}
	return fmt.Sprint("crossed, parts ", int(c))
}

// crossedParts weighs the scores that two streams would both compute against the fewer tasks of one, and the parts' sums.
func (g *generation) crossedParts(host, guest *kernel.Kernel) int {
	const maxParts = 16 // each takes as much memory as the result
	of, threads := host.Stream, float64(g.threads)
	cycles := func(flops float64) float64 { return flops / float64(2*vectorPipes*g.lanes(host)) }
	terms := of.Live * float64(ir.Volume(guest.Axes)*of.Row.Extent())
	work, groups := cycles(float64(host.FLOPs())+2*terms), ir.Volume(of.Groups)
	estimate := func(parts crossing) float64 {
		if parts == 0 {
			return cycles(float64(host.FLOPs()+guest.FLOPs())) / threads
		}
		// One thread is always slower, and another can take over only whole tasks.
		tasks, bytes := groups*int(parts), float64(int(parts)*ir.Volume(guest.Axes)*floatBytes)
		return work/float64(tasks)*(float64(kernel.CeilDiv(tasks, g.threads))+min(threads-1, 1)*g.Straggling) + 2*bytes/g.MemoryBytesPerCycle/threads
	}
	options := []crossing{0}
	for parts := 1; parts <= min(maxParts, kernel.CeilDiv(of.Row.Extent(), dealtVectors*g.lanes(host))); parts *= 2 {
		options = append(options, crossing(parts))
	}
	slices.SortStableFunc(options, func(a, b crossing) int { return cmp.Compare(estimate(a), estimate(b)) })
	describe := func() string { return g.decider.Describe(host) + guest.String() }
	return int(kernel.Choose(kernel.Noting(g.decider.Choose, host, guest), "crossing", host.Layers, describe, options))
}

// packKeys gives a stream dense copies of its keys and values, where they lie apart, as among those of other heads, or are computed.
//
//	s = sum(d) q[i, d] * qkv[j, 256+64*h+d]    =>    copy[h, j, d] = qkv[j, 256+64*h+d]
//	                                                 s = sum(d) q[i, d] * copy[h, j, d]
func (g *generation) packKeys(s *stream) (kernels []*kernel.Kernel) {
	k, of := s.kernel, s.kernel.Stream
	for _, operand := range k.KeyOperands() {
		address := ir.Index{}
		if operand.Expr.Op() == ir.OpRead && kernel.AccessOf(operand.Expr).Inside().Is(1) {
			address = g.unit.Address(kernel.AccessOf(operand.Expr))
		}
		if !kernel.Contiguous(address, operand.Along) || address.Scale(of.Key) != operand.Along.Extent() {
			kernels = append(kernels, g.unit.CopyOperand(k, operand)...)
		}
	}
	for _, inner := range of.Inner { // along a diagonal, each lane has a key of its own
		for _, read := range kernel.ReadsOf(inner.Body) {
			if read.Uses(of.Row) && read.Uses(of.Key) && axisOf(kernel.AccessOf(read), of.Row) >= 0 {
				kernels = append(kernels, g.reorder(k, of.Row, read))
			}
		}
	}
	return append(kernels, k)
}
