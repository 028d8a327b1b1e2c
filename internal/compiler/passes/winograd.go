package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Convolution is a sum of products in which a square window slides, one
// element at a time, over two axes of a tensor. It is recognised by form, so it
// may be a layer's forward product or either of its backward ones.
type Convolution struct {
	Stage *ir.Stage
	Taps  int    // along each axis
	Size  [2]int // the positions of the window
	// The data is Batch images of Channels planes. Filters counts what only the other operand varies with.
	Batch, Channels, Filters int
	// Gradient says that the other operand is an image, and the result a filter.
	Gradient bool

	data, other   *ir.Expr
	position, tap [2]*ir.Var
	flipped       [2]bool
}

// Filter returns the tensor that holds the filters, or nil if they are the result.
func (c Convolution) Filter() *ir.Tensor {
	if c.Gradient {
		return nil
	}
	return c.other.Tensor()
}

// Winograd replaces each convolution for which tile returns a size above 1 by Winograd's algorithm for square
// tiles of that many results. Along one axis, with tiles of 2 and so 4 points, it has 4 products for 6:
//
//	y[f, i] = sum(c, k<3) x[c, i+k] * w[f, c, k]    =>    data[p<4, c, t] = choose(p: x[c, 2*t] - x[c, 2*t+2], ...)
//	                                                      filter[p<4, f, c] = choose(p: w[f, c, 0], ...)
//	                                                      products[p, f, t] = sum(c) data[p, c, t] * filter[p, f, c]
//	                                                      y[f, i] = choose(i%2: products[0, f, i/2] + ..., ...)
//
// size + Taps - 1 must be at most MaxWinogradPoints. A NaN or infinity spreads to its whole tile.
func Winograd(p *ir.Program, tile func(Convolution) int) {
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		c, ok := asConvolution(s)
		if !ok {
			return false
		}
		size := tile(c)
		if size > 1 {
			c.rewrite(b, size)
		}
		return size > 1
	})
}

func asConvolution(s *ir.Stage) (Convolution, bool) {
	factors := factorsIfReads(s.Body)
	if s.Kind != ir.Reduce || s.Reducer != ir.Sum || s.Loop != nil || factors == nil || !s.Body.DType().IsFloat() {
		return Convolution{}, false
	}
	for n, data := range factors {
		c := Convolution{Stage: s, data: data, other: factors[1-n]}
		if data.Number() == 0 && c.other.Number() == 0 && c.findWindow() && c.count() {
			return c, true
		}
	}
	return Convolution{}, false
}

// findWindow looks for two subscripts of the data that each add an axis and a summed variable.
// The shorter of the two is the tap, which may also be subtracted.
func (c *Convolution) findWindow() bool {
	var found []window
	for d := range c.data.Indices() {
		if w, ok := c.windowAt(d); ok {
			found = append(found, w)
		}
	}
	if len(found) != 2 || found[0].gradient != found[1].gradient || found[0].tap.Extent() != found[1].tap.Extent() {
		return false
	}
	for d, w := range found {
		c.position[d], c.tap[d], c.flipped[d] = w.position, w.tap, w.flipped
		c.Size[d], c.Taps, c.Gradient = w.position.Extent(), w.tap.Extent(), w.gradient
	}
	return c.Taps < MaxWinogradPoints
}

type window struct {
	position, tap     *ir.Var
	flipped, gradient bool
}

func (c *Convolution) windowAt(d int) (w window, ok bool) {
	i := c.data.Indices()[d]
	axes, summed := keep(c.Stage.Axes, i.Uses), keep(c.Stage.Over, i.Uses)
	if len(i.Terms()) != 2 || len(axes) != 1 || len(summed) != 1 || c.other.Uses(axes[0]) || !c.other.Uses(summed[0]) {
		return w, false
	}
	w = window{position: axes[0], tap: summed[0]}
	if w.position.Extent() < w.tap.Extent() {
		w = window{position: summed[0], tap: axes[0], gradient: true}
	}
	w.flipped = i.Scale(w.tap) == -1
	sharing := keep(c.data.Indices(), func(i ir.Index) bool { return i.Uses(w.position) || i.Uses(w.tap) })
	return w, len(sharing) == 1 && i.Scale(w.position) == 1 && (i.Scale(w.tap) == 1 || w.flipped)
}

// count sorts the other variables, and fails if both operands use an axis, as those of a grouped convolution do.
func (c *Convolution) count() bool {
	c.Batch, c.Channels, c.Filters = 1, 1, 1
	for _, v := range c.Stage.Vars() {
		inData, inOther, summed := c.data.Uses(v), c.other.Uses(v), slices.Contains(c.Stage.Over, v)
		switch {
		case v.Extent() == 1 || slices.Contains(c.position[:], v) || slices.Contains(c.tap[:], v):
		case summed != (inData && inOther):
			return false
		case !inData:
			c.Filters *= v.Extent()
		case summed == c.Gradient:
			c.Batch *= v.Extent()
		default:
			c.Channels *= v.Extent()
		}
	}
	return true
}

// rewrite adds four stages: the transforms of both operands, their products at each point, and the transform back.
func (c *Convolution) rewrite(b *ir.Builder, size int) {
	s, m := c.Stage, winogradMatrices(size, c.Taps)
	points := ir.NewVars("point", ir.Dims(len(m.data), len(m.data)))
	tiles := ir.NewVars("tile", ir.Dims((c.Size[0] + size - 1) / size, (c.Size[1] + size - 1) / size))
	// tiled returns vars with the tiles for the positions, and without the taps.
	tiled := func(vars []*ir.Var) []*ir.Var {
		vars = keep(vars, func(v *ir.Var) bool { return v.Extent() > 1 && !slices.Contains(c.tap[:], v) })
		for d, position := range c.position {
			if at := slices.Index(vars, position); at >= 0 {
				vars[at] = tiles[d]
			}
		}
		return vars
	}
	transformed := func(name string, read *ir.Expr, matrix matrix, element func(offsets [2]int) *ir.Expr) *ir.Expr {
		var vars []*ir.Var // in the order of the subscripts, so that equal transforms are equal stages
		for _, i := range read.Indices() {
			vars = append(vars, keep(i.Vars(), func(v *ir.Var) bool { return !slices.Contains(vars, v) })...)
		}
		axes := append(slices.Clone(points), tiled(vars)...)
		body := ir.Choose(ir.Flatten(ir.Indices(points), ir.Extents(points)), matrix.sandwich(element)...)
		return b.Add(s.Out.Name()+"."+name, ir.ShapeOf(axes), ir.Stage{Axes: axes, Body: body}).At(ir.Indices(axes)...)
	}
	inTile := func(offsets [2]int) map[*ir.Var]ir.Index {
		values := c.atTaps([2]int{})
		for d, position := range c.position {
			values[position] = tiles[d].Index().Times(size).Plus(offsets[d])
		}
		return values
	}
	var other *ir.Expr
	if c.Gradient {
		other = transformed("image", c.other, m.result.transposed(), func(offsets [2]int) *ir.Expr {
			at := inTile(offsets)
			return guarded(ir.Inside([]ir.Index{at[c.position[0]], at[c.position[1]]}, c.Size[:]), c.other.Substitute(at))
		})
	} else {
		other = transformed("filter", c.other, m.filter, func(offsets [2]int) *ir.Expr { return c.other.Substitute(c.atTaps(offsets)) })
	}
	data := transformed("data", c.data, m.data, func(offsets [2]int) *ir.Expr { return c.data.Substitute(inTile(offsets)) })
	products := partial(b, s, "products", append(slices.Clone(points), tiled(s.Axes)...), tiled(s.Over), data.Mul(other))

	back, within, values := m.result, make([]ir.Index, 2), map[*ir.Var]ir.Index{}
	for d := range within {
		within[d], values[tiles[d]] = c.position[d].Index().Mod(size), c.position[d].Index().Div(size)
		if c.Gradient {
			back, within[d] = m.filter.transposed(), c.tap[d].Index()
			if c.flipped[d] {
				within[d] = ir.Fixed(c.Taps - 1).Sub(within[d])
			}
		}
	}
	results := back.sandwich(func(point [2]int) *ir.Expr {
		values[points[0]], values[points[1]] = ir.Fixed(point[0]), ir.Fixed(point[1])
		return products.Substitute(values)
	})
	b.Add("", nil, asMap(s, ir.Choose(ir.Flatten(within, []int{len(back), len(back)}), results...)))
}

// atTaps gives the taps the values at which the window reads at the offsets from its start.
func (c *Convolution) atTaps(offsets [2]int) map[*ir.Var]ir.Index {
	values := map[*ir.Var]ir.Index{}
	for d, tap := range c.tap {
		if values[tap] = ir.Fixed(offsets[d]); c.flipped[d] {
			values[tap] = ir.Fixed(c.Taps - 1 - offsets[d])
		}
	}
	return values
}
