package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Convolution is a sum of products in which a window slides, one element at a time, along one or two axes
// of a tensor. It is recognised by form, so it may be a layer's forward product or either of its backward ones.
type Convolution struct {
	Stage *ir.Stage
	Taps  int   // along each axis
	Size  []int // the positions of the window
	// The data is Batch images of Channels planes. Filters counts what only the other operand varies with.
	Batch, Channels, Filters int
	// Gradient says that the other operand is an image, and the result a filter.
	Gradient bool

	data, other *ir.Expr
	windows     []window
	images      []*ir.Var
}

// window is a subscript position + dilation*tap, or position - dilation*tap if it is flipped.
type window struct {
	position, tap     *ir.Var
	dilation          int
	flipped, gradient bool
}

// MaxTile returns the most results that a tile may have along each axis. Below 2 there is only the plain sum.
func (c Convolution) MaxTile() int {
	most := maxPoints[len(c.windows)] + 1 - c.Taps
	for _, w := range c.windows {
		if w.dilation > 1 {
			most = min(most, ir.Usual(w.position)/w.dilation)
		}
	}
	return most
}

// Tiles returns how many tiles of a size cover the images of a call, and how many points each has.
func (c Convolution) Tiles(size int, call ir.Sample) (tiles, points int) {
	if tiles, points = call.Volume(c.images...), 1; size == 1 {
		for _, w := range c.windows {
			tiles, points = tiles*call.Volume(w.position), points*c.Taps
		}
		return tiles, points
	}
	for _, w := range c.windows {
		tiles, points = tiles*call.Volume(w.tiles(size)...), points*(size+c.Taps-1)
	}
	return tiles, points
}

// tiles returns variables for the tiles along a window. A tile's results lie as far apart as the taps, so that many tiles interleave.
func (w window) tiles(size int) []*ir.Var {
	span := size * w.dilation
	return []*ir.Var{ir.NewVarBelow("tile", w.position.Size().Plus(span-1).Div(span)), ir.NewVar("offset", w.dilation)}
}

// Filter returns the tensor that holds the filters, or nil if they are the result.
func (c Convolution) Filter() *ir.Tensor {
	if c.Gradient {
		return nil
	}
	return c.other.Tensor()
}

// Winograd replaces each convolution for which tile returns a size above 1 by Winograd's algorithm for tiles
// of that many results along each axis. With one axis, and tiles of 2 and so 4 points, it has 4 products for 6:
//
//	y[f, i] = sum(c, k<3) x[c, i+k] * w[f, c, k]    =>    data[p<4, c, t] = choose(p: x[c, 2*t] - x[c, 2*t+2], ...)
//	                                                      filter[p<4, f, c] = choose(p: w[f, c, 0], ...)
//	                                                      products[p, f, t] = sum(c) data[p, c, t] * filter[p, f, c]
//	                                                      y[f, i] = choose(i%2: products[0, f, i/2] + ..., ...)
//
// The size must be at most MaxTile. A NaN or infinity spreads to its whole tile.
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
		if data.Number() == 0 && c.other.Number() == 0 && c.findWindows() && c.count() {
			return c, true
		}
	}
	return Convolution{}, false
}

// findWindows takes the last subscript of the data that is a window, and the one before if that is of the same kind.
// Any other counts as part of the batch and the channels.
func (c *Convolution) findWindows() bool {
	for d := range slices.Backward(c.data.Indices()) {
		w, ok := c.windowAt(d)
		if ok && w.tap.Size().IsFixed() && (c.windows == nil || len(c.windows) == 1 && w.gradient == c.Gradient && w.tap.Extent() == c.Taps && c.Taps < maxPoints[2]) {
			c.windows, c.Size = slices.Insert(c.windows, 0, w), slices.Insert(c.Size, 0, ir.Usual(w.position))
			c.Taps, c.Gradient = w.tap.Extent(), w.gradient
		}
	}
	return c.windows != nil && c.MaxTile() > 1
}

// windowAt matches a subscript that adds an axis and a summed variable. The shorter of the two is the tap.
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
	w.flipped, w.dilation = i.Scale(w.tap) < 0, max(i.Scale(w.tap), -i.Scale(w.tap))
	sharing := keep(c.data.Indices(), func(i ir.Index) bool { return i.Uses(w.position) || i.Uses(w.tap) })
	return w, len(sharing) == 1 && i.Scale(w.position) == 1 && w.dilation > 0
}

// slides reports whether v is the position or the tap of a window.
func (c *Convolution) slides(v *ir.Var) bool {
	return slices.ContainsFunc(c.windows, func(w window) bool { return v == w.position || v == w.tap })
}

// count sorts the other variables, and fails if both operands use an axis, as those of a grouped convolution do.
func (c *Convolution) count() bool {
	c.Batch, c.Channels, c.Filters, c.images = 1, 1, 1, nil
	for _, v := range c.Stage.Vars() {
		inData, inOther, summed := c.data.Uses(v), c.other.Uses(v), slices.Contains(c.Stage.Over, v)
		switch {
		case v.Extent() == 1 || c.slides(v):
		case summed != (inData && inOther):
			return false
		case !inData:
			c.Filters *= v.Extent()
		case summed == c.Gradient:
			c.Batch, c.images = c.Batch*ir.Usual(v), append(c.images, v)
		default:
			c.Channels *= v.Extent()
		}
	}
	return true
}

// rewrite adds four stages: the transforms of both operands, their products at each point, and the transform back.
func (c *Convolution) rewrite(b *ir.Builder, size int) {
	s, m := c.Stage, winogradMatrices(size, c.Taps)
	rank := len(c.windows)
	points, tiles := ir.NewVars("point", ir.Dims(slices.Repeat([]int{len(m.data)}, rank)...)), map[*ir.Var][]*ir.Var{}
	for _, w := range c.windows {
		tiles[w.position] = w.tiles(size)
	}
	// tiled returns vars with the tiles for the positions, and without the taps.
	tiled := func(vars []*ir.Var) (all []*ir.Var) {
		for _, v := range vars {
			if all = append(all, tiles[v]...); !c.slides(v) {
				all = append(all, v)
			}
		}
		return loops(all)
	}
	transformed := func(name string, read *ir.Expr, matrix matrix, element func(offsets []int) *ir.Expr) *ir.Expr {
		var vars []*ir.Var // in the order of the subscripts, so that equal transforms are equal stages
		for _, i := range read.Indices() {
			vars = append(vars, keep(i.Vars(), func(v *ir.Var) bool { return !slices.Contains(vars, v) })...)
		}
		axes := append(slices.Clone(points), tiled(vars)...)
		body := ir.Choose(ir.Flatten(ir.Indices(points), ir.Extents(points)), matrix.along(rank, element)...)
		return b.Add(s.Out.Name()+"."+name, ir.ShapeOf(axes), ir.Stage{Axes: axes, Body: body}).At(ir.Indices(axes)...)
	}
	inTile := func(offsets []int) (values map[*ir.Var]ir.Index, inside *ir.Expr) {
		values, inside = c.atTaps(make([]int, rank)), always
		for d, w := range c.windows {
			tile, offset := tiles[w.position][0].Index(), tiles[w.position][1].Index()
			values[w.position] = tile.Times(size).Plus(offsets[d]).Times(w.dilation).Add(offset)
			inside = inside.And(ir.Below(values[w.position], w.position.Size()))
		}
		return values, inside
	}
	var other *ir.Expr
	if c.Gradient {
		other = transformed("image", c.other, m.result.transposed(), func(offsets []int) *ir.Expr {
			values, inside := inTile(offsets)
			return guarded(inside, c.other.Substitute(values))
		})
	} else {
		other = transformed("filter", c.other, m.filter, func(offsets []int) *ir.Expr { return c.other.Substitute(c.atTaps(offsets)) })
	}
	data := transformed("data", c.data, m.data, func(offsets []int) *ir.Expr {
		values, _ := inTile(offsets)
		return c.data.Substitute(values)
	})
	products := partial(b, s, "products", append(slices.Clone(points), tiled(s.Axes)...), tiled(s.Over), data.Mul(other))

	back, within, values := m.result, make([]ir.Index, rank), map[*ir.Var]ir.Index{}
	for d, w := range c.windows {
		at, tile := w.position.Index(), tiles[w.position]
		within[d], values[tile[0]], values[tile[1]] = at.Div(w.dilation).Mod(size), at.Div(w.dilation*size), at.Mod(w.dilation)
		if c.Gradient {
			back, within[d] = m.filter.transposed(), w.tap.Index()
			if w.flipped {
				within[d] = ir.Fixed(c.Taps - 1).Sub(within[d])
			}
		}
	}
	results := back.along(rank, func(point []int) *ir.Expr {
		for d, v := range points {
			values[v] = ir.Fixed(point[d])
		}
		return products.Substitute(values)
	})
	b.Add("", nil, asMap(s, ir.Choose(ir.Flatten(within, slices.Repeat([]int{len(back)}, rank)), results...)))
}

// atTaps gives the taps the values at which the window reads at the offsets from its start.
func (c *Convolution) atTaps(offsets []int) map[*ir.Var]ir.Index {
	values := map[*ir.Var]ir.Index{}
	for d, w := range c.windows {
		if values[w.tap] = ir.Fixed(offsets[d]); w.flipped {
			values[w.tap] = ir.Fixed(c.Taps - 1 - offsets[d])
		}
	}
	return values
}
