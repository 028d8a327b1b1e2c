package c

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// tileAndLayOut goes through the kernels in order. It gives each contraction its register tile, and lays out what
// each kernel stores with the axis that has the vectors innermost. A convolution has them along its filters:
//
//	y[n, f<16, h<8, w<8] = sum(c, r, s) x[n, c, h+r, w+s] * k[f, c, r, s]    =>    y has strides [1024 1 128 16]
//
// So images come to be channels-last, and the kernels that read them follow suit.
func (g *generation) tileAndLayOut() {
	g.traceTensors()
	g.readers = g.unit.Readers()
	products := map[*ir.Tensor][]*kernel.Kernel{}
	for _, k := range g.unit.Kernels {
		if k.IsProduct() {
			for _, factor := range k.Reductions[0].Body.Args() {
				products[factor.Tensor()] = append(products[factor.Tensor()], k)
			}
		}
	}
	g.unit.Rebuild(func(k *kernel.Kernel) (copies []*kernel.Kernel) {
		if k.Stream != nil {
			g.tileStream(k)
			return []*kernel.Kernel{k}
		}
		g.unit.RemoveDivisionsFor(k, g.lanes(k))
		if k.HasWords() {
			copies = g.unit.ReadWords(k)
		} else {
			copies = g.shareChannels(k, products)
		}
		g.tile(k)
		return append(copies, k)
	})
}

func (g *generation) tile(k *kernel.Kernel) {
	tilings := g.tilings(k)
	if len(tilings) == 0 {
		g.arrangeNest(k)
		return
	}
	t := kernel.Decide(g.decider, k, "tiling", tilings)
	g.layOut(k, t.Column, t.Groups)
	g.offerChannelBlocks(k, t.Column)
	k.Over = kernel.ByStride(k.Over, g.unit.LeadingAddress(k, t.Left...))
	k.Schedule = &gemm{kernel: k, tiling: t, lanes: g.lanes(k)}
}

// arrangeNest picks the variable that will have a nest's vectors, and lays out its stores to suit.
func (g *generation) arrangeNest(k *kernel.Kernel) {
	unrolled := k.AxesToUnroll()
	m, axes := g.modelNest(g.unit, k, true), kernel.Without(k.Axes, unrolled...)
	vector := m.agreedVector(axes)
	// A transform cannot join a short axis, such as a dilation's phase, to the next one, as a plain map can.
	if vector == nil || len(unrolled) > 0 && 2*vector.Extent() <= m.lanes {
		// Images keep their batch outermost, even if that takes a transposition here: the layers around them need it so.
		if s := k.Stores[0]; s.Tensor.Rank() > 3 && len(axes) > 1 && s.At[0].Equal(axes[0].Index()) && !g.weights[s.Tensor] {
			axes = axes[1:]
		}
		if !k.IsOrdered() {
			axes = slices.Concat(k.Over, axes)
		}
		vector, _ = m.bestVector(axes)
	}
	g.vectors[k] = vector
	if k.Kind == ir.Sweep { // a row comes back to its neighbours' lines only after all its steps
		unrolled = k.Over
	}
	g.layOut(k, vector, unrolled)
}

// layOut puts the vector's axis innermost in all that k stores. The slices
// along the variables in together are used at one time, and get different cache sets.
func (g *generation) layOut(k *kernel.Kernel, vector *ir.Var, together []*ir.Var) {
	for _, s := range k.Stores {
		a := kernel.Arrangement{Order: kernel.Innermost(s.Tensor, -1)}
		if vector != nil {
			a.Order = kernel.Innermost(s.Tensor, axisOf(s.Access(), vector))
		}
		for _, v := range together {
			if axis := slices.IndexFunc(s.At, func(i ir.Index) bool { return i.Equal(v.Index()) || k.Kind == ir.Sweep && i.Uses(v) }); axis >= 0 {
				a.Skewed = append(a.Skewed, axis)
			}
		}
		g.unit.SetLayout(s.Tensor, a)
		g.writers[s.Tensor] = k
	}
}

// channelBlock is how many channels of an image lie together: NCHW[v]c. 0 stands for all of them, NHWC.
type channelBlock int

func (v channelBlock) String() string {
	if v == 0 {
		return "channels last"
	}
	return fmt.Sprint("channels in blocks of ", int(v))
}

// offerChannelBlocks lets the tuner cut the channels of an image into blocks.
// The model never does: unblocked, a tap of the next layer is one long run.
func (g *generation) offerChannelBlocks(k *kernel.Kernel, column *ir.Var) {
	s, block := k.Stores[len(k.Stores)-1], 2*g.lanes(k)
	isImage := s.Tensor.Rank() == 4 && s.Tensor.DType().Size() >= ir.WordBytes && axisOf(s.Access(), column) == 1
	if !isImage || !g.unit.IsFree(s.Tensor) || column.Extent()%block != 0 || column.Extent() == block {
		return
	}
	if v := kernel.Decide(g.decider, k, "layout", []channelBlock{0, channelBlock(block)}); v > 0 {
		g.unit.SetLayout(s.Tensor, kernel.Arrangement{Order: kernel.Innermost(s.Tensor, -1), Blocked: 1, Block: int(v)})
	}
}
