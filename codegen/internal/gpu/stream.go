package gpu

import (
	"fmt"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

// streaming is what all schedules of a kernel.Stream choose. A group takes a panel of rows through
// their keys, a block at a time. A team of neighbouring threads shares out a few rows' keys, and their columns.
type streaming struct {
	kernel            *kernel.Kernel
	rows, block, team int
	resident          int
	cycles            float64
}

func (s *streaming) estimate() float64 { return s.cycles }
func (s *streaming) panels() ir.Index  { return s.kernel.Stream.Row.Size().CeilDiv(s.rows) }
func (s *streaming) tasks() ir.Index   { return volume(s.kernel.Stream.Groups...).Mul(s.panels()) }

// Streams reports whether the scores of an attention should be computed in blocks.
func (b *backend) Streams(a passes.Attention, choose kernel.Chooser) bool {
	const (
		launchesPerStream = 3    // over stored scores
		softmaxCycles     = 0.1  // of a multiprocessor, for a score
		streamedShare     = 0.6  // of the rate of a plain product
		fewestRows        = 32.0 // of a panel that reaches that share
	)
	processors, scores, streams := b.device.Multiprocessors, float64(a.Scores), float64(a.Streams)
	termsPerCycle := map[Precision]float64{Exact: 80, TF32: 700, BF16: 1400}[b.precision]
	each := a.Live * (float64(a.Streamed)/(streamedShare*termsPerCycle) + streams*softmaxCycles)
	streamed := streams*passCycles(0, processors) + each*max(scores/float64(processors), fewestRows*float64(a.Keys))
	stored := launchesPerStream*streams*passCycles(scores*float64(2*a.DType.Size()), processors) + scores*float64(a.Stored)/termsPerCycle/float64(processors)
	options := []passes.Streaming{streamed < stored, streamed >= stored}
	if a.Needed {
		options = []passes.Streaming{true}
	}
	describe := func() string { a.Layer = ""; return fmt.Sprint(b.device.Name, b.dialect.Template, b.precision, a) }
	return bool(kernel.Choose(choose, "attention", []string{a.Layer}, describe, options))
}

// tileStream gives a streamed kernel its schedule. Its results lie as its rows' operands do, but along the column, or else the row.
func (g *generation) tileStream(k *kernel.Kernel) {
	of := k.Stream
	order := append(slices.Clone(of.Groups), of.Row)
	for _, s := range k.Stores {
		if operands := k.RowOperands(); of.IsWide(s.Access()) && len(operands) > 0 {
			g.layOut(&kernel.Kernel{Stores: []kernel.Store{s}}, append(kernel.ByStride(order, g.unit.LeadingAddress(k, operands[0].Expr)), of.Column))
		} else {
			g.layOut(&kernel.Kernel{Stores: []kernel.Store{s}}, k.Axes)
		}
	}
	options := g.coreStreams(k)
	if options == nil {
		options = g.registerStreams(k)
	}
	k.Schedule = pick(g, "stream", k, options)
}

func bodiesOf(k *kernel.Kernel) (bodies []*ir.Expr) {
	for _, r := range k.Reductions {
		bodies = append(bodies, r.Body)
	}
	return bodies
}

// streamCycles estimates a schedule. Its costs are those of one block.
func (g *generation) streamCycles(s *streaming, busy, alone float64) float64 {
	of := s.kernel.Stream
	keys := float64(ir.Usual(of.Key))
	blocks := float64(kernel.CeilDiv(ir.Usual(of.Key), s.block))
	if of.Live < 1 { // a panel goes beyond each row's own keys, and then to the end of a block
		blocks = min(blocks, (of.Live*keys+float64(s.rows+s.block)/2)/float64(s.block))
	}
	blocks *= float64(ir.Usual(of.Outer...))
	each := kernel.CeilDiv(s.tasks().Usual(), g.device.Multiprocessors)
	return overlap(waitsExposed/2, float64(each)*blocks*busy, float64(kernel.CeilDiv(each, s.resident))*(blocks*alone+groupLatency))
}

// keysOfRow returns the range of keys of a row of the first group at the typical sizes, or none if that depends on data.
func keysOfRow(of *kernel.Stream, row int) (first, end int) {
	p := emit.With(at(ir.Index{}, of.Groups), of.Row, ir.Fixed(row))
	low, high := of.First.Substitute(p).Index().Typical(), of.End.Substitute(p).Index().Typical()
	if !low.IsFixed() || !high.IsFixed() {
		return 0, 0
	}
	return low.Offset(), high.Offset()
}

// panelOf returns a task's group and first row. Where rows differ in length the long ones come first, so that
// the short ones fill the gaps at the end. It does so within bands of groups whose keys stay in the L2 cache together.
func (s *streaming) panelOf(w *writer, task ir.Index) (group emit.Point, first ir.Index) {
	of, band := s.kernel.Stream, 1
	groups, keyBytes := volume(of.Groups...), 1
	for _, o := range s.kernel.KeyOperands() {
		keyBytes += ir.Usual(of.Outer...) * ir.Usual(of.Key, o.Along) * wordBytes
	}
	topFirst, topEnd := keysOfRow(of, 0)
	bottomFirst, bottomEnd := keysOfRow(of, ir.Usual(of.Row)-1)
	growth := bottomEnd - bottomFirst - (topEnd - topFirst)
	if growth != 0 {
		band = divisorNear(groups, max(1, 2*largeBytes/keyBytes))
	}
	digits := w.digits(task, groups.Div(band), s.panels(), ir.Fixed(band))
	if growth > 0 {
		digits[1] = s.panels().Plus(-1).Sub(digits[1])
	}
	return w.inside(digits[0].Times(band).Add(digits[2]), of.Groups), digits[1].Times(s.rows)
}

// isSameLine reports whether two operands differ only in the variable that they lie along, as a gradient's keys do in its two products.
func isSameLine(a, b kernel.Operand) bool {
	return a.Along.Size().Equal(b.Along.Size()) && a.Expr.Substitute(emit.Point{a.Along: b.Along.Index()}).Key() == b.Expr.Key()
}

// distinctLines returns one of each set of such operands.
func distinctLines(operands []kernel.Operand) (distinct []kernel.Operand) {
	for _, o := range operands {
		if lineAmong(distinct, o) < 0 {
			distinct = append(distinct, o)
		}
	}
	return distinct
}

func lineAmong(operands []kernel.Operand, o kernel.Operand) int {
	return slices.IndexFunc(operands, func(other kernel.Operand) bool { return isSameLine(o, other) })
}
