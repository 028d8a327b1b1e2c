package gpu

import (
	"fmt"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

const (
	// lineBytes is the size of one line of a slab.
	lineBytes = 128
	// rowPadding keeps rows in shared memory in different banks.
	rowPadding = 8
	// epilogueQuads is how many quads of results a thread loads for before it stores any.
	epilogueQuads = 4
)

// coreTiles is the schedule of a sum of products on tensor cores. Its slabs are copied, without
// passing through registers, into a ring of slots in shared memory. With three slots:
//
//	y[i, j] = relu(sum(k) x[i, k] * w[j, k])    =>    for each tile, a group:
//	                                                    start to copy slabs 0 and 1
//	                                                    for each slab s:
//	                                                      wait for s; start to copy s+2 over s-1; sums += its products
//	                                                    put the sums in shared memory; y = relu(sums), in quads
type coreTiles struct {
	tiling
	feeds [2]feed
	// warpGroups picks wgmma over mma.sync, and narrow bf16 over TF32.
	warpGroups, narrow bool
	warpSize           [2]int
	slots, resident    int
}

func (c *coreTiles) threads() int {
	return c.size[0] * c.size[1] / (c.warpSize[0] * c.warpSize[1]) * warp
}

// ahead returns how many slabs are being copied. wgmma runs best with a slot to spare.
func (c *coreTiles) ahead() int {
	if c.warpGroups && c.slots > 3 && c.slots <= c.slabs().Extent() {
		return c.slots - 2
	}
	return c.slots - 1
}

// pitch returns the elements from term to term of a slot that has padded rows, or else 0.
func (c *coreTiles) pitch(side int) int {
	if c.feeds[side].across && !c.warpGroups {
		return c.size[side] + rowPadding
	}
	return 0
}

func (c *coreTiles) sideBytes(side int) int { return max(c.size[side], c.pitch(side)) * lineBytes }

func (c *coreTiles) slotBytes() int { return c.sideBytes(0) + c.sideBytes(1) }

func (c *coreTiles) sharedBytes() int {
	return max(min(c.slots, c.slabs().Extent())*c.slotBytes(), c.size[0]*(c.size[1]+rowPadding)*4)
}

func (c *coreTiles) form() string {
	if c.warpGroups {
		return "wgmma"
	}
	return "mma"
}

// String says "stages" for the slots, since stored tuning records name their options so.
func (c *coreTiles) String() string {
	text := fmt.Sprintf("%s tiles of %dx%dx%d, %d threads, %d stages", c.form(), c.size[0], c.size[1], c.slab, c.threads(), c.slots)
	if c.cluster > 1 {
		text += fmt.Sprintf(", clusters of %d", c.cluster)
	}
	return text + c.partsText()
}

func (c *coreTiles) geometry() Geometry {
	return Geometry{Tasks: c.tasks(), Threads: c.threads(), Resident: c.resident, Cluster: c.cluster}
}

func (c *coreTiles) prepare(g *generation) (copies []*kernel.Kernel) {
	for side, f := range c.feeds {
		switch {
		case f.copy == inPlace, f.copy == ofTensor && g.unit.Encoding(c.sides[side].operands[0].Tensor()) == kernel.BF16:
		case f.copy == ofTensor && c.kernel.Loop == nil:
			copies = append(copies, g.copyTensor(c.matrix, side)...)
		default: // in a loop, each step copies only its own part
			c.feeds[side] = denseCopy
			copies = append(copies, g.copyOperand(c.matrix, side, 0))
			copied := c.sides[side].operands[0].Tensor()
			if g.unit.Encode(copied, copied, kernel.TF32); c.narrow {
				g.unit.Encode(copied, copied, kernel.BF16)
			}
		}
	}
	return copies
}

func (c *coreTiles) emit(w *writer, task ir.Index) {
	of, rank := c.tileOf(w, task), task.Mod(c.cluster)
	copyAt := func(counter string, sides []int) cast.Stmt {
		return w.Open(func() {
			c.copySlab(w, sides, of, of.part.Times(c.cluster).Add(rank), w.Counter(counter, c.slabs().Extent()))
		})
	}
	var constant, varying []int
	for n, s := range c.sides {
		if w.startsEarly() && w.unit.IsConstantRead(c.kernel, s.operands[0]) && !w.unit.IsSetup(c.kernel) {
			constant = append(constant, n)
		} else {
			varying = append(varying, n)
		}
	}
	await := w.Sealed(w.await)
	if len(kernel.ReadsOf(c.term.Body)) > len(c.sides) { // the addresses need reads, which come before the template
		w.await()
		await = cast.Seq()
	}
	holes := cast.Holes{
		"copy_constant": copyAt("first", constant), "copy_early": copyAt("early", varying), "copy_next": copyAt("next", []int{0, 1}),
		"has_constant": cast.Bool(constant != nil), "await": await, "slabs": w.Index(c.slabs()).Expr, "warp_groups": cast.Bool(c.warpGroups), "bf16": cast.Bool(c.narrow),
		"left_across": cast.Bool(c.feeds[0].across), "right_across": cast.Bool(c.feeds[1].across),
	}
	for name, value := range map[string]int{
		"warp_rows": c.warpSize[0], "warp_columns": c.warpSize[1], "warps_across": c.size[1] / c.warpSize[1],
		"slots": c.slots, "ahead": c.ahead(), "slot_bytes": c.slotBytes(), "left_bytes": c.sideBytes(0),
		"left_pitch": c.pitch(0), "right_pitch": c.pitch(1), "pitch": c.size[1] + rowPadding,
	} {
		holes[name] = emit.Number(value)
	}
	multiply := "multiply_by_warps"
	if c.warpGroups {
		multiply, w.templates = "multiply_by_warp_groups", []string{"gpu/wgmma.c"}
	}
	holes["multiply"] = w.Sealed(func() { w.Fragment("gpu/product.c", multiply, holes) })
	w.Fragment("gpu/product.c", "product", holes)
	w.Scratch = c.sharedBytes()
	w.Statement(w.Sealed(func() { c.epilogue(w, of, rank) }))
}

// copySlab starts a thread's copies of one of the slabs in a share of the depth.
func (c *coreTiles) copySlab(w *writer, sides []int, of tile, share, slab ir.Index) {
	elementBytes := lineBytes / c.slab
	for _, n := range sides {
		s, function, width := c.sides[n], "copy_word", 1
		if c.feeds[n].quads {
			function, width = "copy_quad", quadBytes/elementBytes
		}
		depthLimit := c.depth.Size()
		if c.feeds[n].copy == ofOperand {
			depthLimit = c.paddedDepth()
		}
		slot := slab.Mod(c.slots).Times(c.slotBytes()).Plus(n * c.sideBytes(0))
		for _, start := range c.pieces(w, c.threads(), c.size[n], width, c.feeds[n].across) {
			line, depth := of.first[n].Add(start[0]), share.Mul(c.slabs()).Add(slab).Times(c.slab).Add(start[1])
			from := kernel.Store{Tensor: s.operands[0].Tensor(), At: s.operands[0].Indices(), Value: always}.
				Substitute(emit.Point{c.group: of.group, s.line: line, c.depth: depth}).Access()
			inside := ir.Below(line, s.line.Size()).And(from.Inside()).And(ir.Below(depth, depthLimit))
			to := cast.Binary("+", cast.Call("shared_address", cast.Name("scratch")), c.offset(w, n, slot, start[0], start[1]))
			w.Statement(cast.Do(cast.Call(function, to, w.Pointer(from), w.Value(inside).Expr)))
		}
	}
}

// offset returns the byte in shared memory of an element of a side's slot. templates/gpu/cores.c describes the layouts.
func (c *coreTiles) offset(w *writer, side int, slot, line, term ir.Index) cast.Expr {
	elementBytes := lineBytes / c.slab
	if pitch := c.pitch(side); pitch > 0 {
		return w.Index(slot.Add(term.Times(pitch).Add(line).Times(elementBytes))).Expr
	}
	row, element := line, term
	if c.feeds[side].across {
		row, element = line.Div(c.slab).Times(c.slab).Add(term), line.Mod(c.slab)
	}
	within := cast.Call("swizzle", w.Index(row.Mod(8)).Expr, w.Index(element.Times(elementBytes)).Expr)
	return cast.Binary("+", within, w.Index(slot.Add(row.Times(lineBytes))).Expr)
}

// epilogue takes the sums from shared memory through the kernel's stores.
// In a cluster each group adds up all groups' sums for its own share of the rows.
func (c *coreTiles) epilogue(w *writer, of tile, rank ir.Index) {
	own, _ := w.shared(0, ir.F32, c.size[0], c.size[1]+rowPadding)
	sums, wait := []*ir.Tensor{own}, cast.Do(cast.Call("synchronise"))
	if c.cluster > 1 {
		sums, wait = nil, cast.Do(cast.Call("synchronise_cluster"))
		for other := range c.cluster {
			pointer := cast.Call("peer", cast.Cast("float *", cast.Name("scratch")), emit.Number(other))
			sums = append(sums, w.Private(w.Declared(pointer), ir.F32, own.Shape()...))
		}
	}
	w.Statement(wait)
	rows := c.size[0] / c.cluster
	quads := rows * c.size[1] / emit.Quad
	rounds := kernel.CeilDiv(quads, c.threads())
	together := min(rounds, epilogueQuads)
	w.within(w.thread, quads, func(thread ir.Index) {
		w.repeat(rounds/together, 1, func(batch ir.Index) {
			var stores []emit.GuardedStore
			for n := range together * emit.Quad {
				element := batch.Times(together).Plus(n / emit.Quad).Times(c.threads()).Add(thread).Times(emit.Quad).Plus(n % emit.Quad)
				row, column := rank.Times(rows).Add(element.Div(c.size[1])), element.Mod(c.size[1])
				total := sums[0].At(row, column)
				for _, other := range sums[1:] {
					total = total.Add(other.At(row, column))
				}
				stores = append(stores, c.finish(of, row, column, total)...)
			}
			w.StoreQuads(stores)
		})
	})
	if c.cluster > 1 {
		w.Statement(wait) // no group may leave while others read its memory
	}
}
