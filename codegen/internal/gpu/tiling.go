package gpu

import (
	"fmt"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/ir"
)

// tile is the part of a matrix that one group computes.
type tile struct {
	group, part ir.Index
	first       [2]ir.Index // row and column
}

// tiling is what all schedules of a matrix choose.
type tiling struct {
	*matrix
	size [2]int // rows and columns
	// slab is how many terms pass through shared memory at a time.
	slab int
	// The depth is cut into parts for a second launch to combine, and each part among the groups of a cluster.
	parts, cluster int
	part           *ir.Var
	cycles         float64
}

func (t *tiling) estimate() float64 { return t.cycles }

func (t *tiling) partsText() string {
	if t.parts > 1 {
		return fmt.Sprintf(", %d parts", t.parts)
	}
	return ""
}

func (t *tiling) tiled() *tiling { return t }

// counts returns how many tiles there are down and across.
func (t *tiling) counts() (down, across ir.Index) {
	return t.sides[0].line.Size().CeilDiv(t.size[0]), t.sides[1].line.Size().CeilDiv(t.size[1])
}

func (t *tiling) tasks() ir.Index {
	down, across := t.counts()
	return t.group.Size().Mul(down).Mul(across).Times(t.parts * t.cluster)
}

// slabs returns how many slabs one group goes through.
func (t *tiling) slabs() ir.Index { return t.depth.Size().CeilDiv(t.slab * t.parts * t.cluster) }

// bandRows is about the side of the square that the tiles which run at one time would make.
const bandRows = 2048

// tileOf goes through a wide matrix in bands of rows, so that those tiles share most of their operands.
func (t *tiling) tileOf(w *writer, task ir.Index) tile {
	down, across := t.counts()
	band := 1
	if t.columns() > bandRows {
		band = divisorNear(down, bandRows/t.size[0])
	}
	digits := w.digits(task.Div(t.cluster), t.group.Size(), ir.Fixed(t.parts), down.Div(band), across, ir.Fixed(band))
	row, column := digits[2].Times(band).Add(digits[4]), digits[3]
	return tile{group: digits[0], part: digits[1], first: [2]ir.Index{row.Times(t.size[0]), column.Times(t.size[1])}}
}

// finish returns the stores for one element of a tile.
func (t *tiling) finish(of tile, row, column ir.Index, result *ir.Expr) []emit.GuardedStore {
	row, column = of.first[0].Add(row), of.first[1].Add(column)
	p := emit.Point{t.group: of.group, t.part: of.part, t.sides[0].line: row, t.sides[1].line: column}
	return emit.Guarded(ir.Below(row, t.sides[0].line.Size()).And(emit.Below(column, t.sides[1].line.Size())), emit.Finish(t.kernel, p, result)...)
}

// pieces shares out a slab of so many lines among threads, in runs of width elements that lie
// across the lines or along the depth. It returns the line and the term at which each of one thread's runs starts.
func (t *tiling) pieces(w *writer, threads, lines, width int, across bool) (starts [][2]ir.Index) {
	for round := range lines * t.slab / width / threads {
		element := w.thread.Plus(round * threads).Times(width)
		if across {
			starts = append(starts, [2]ir.Index{element.Mod(lines), element.Div(lines)})
		} else {
			starts = append(starts, [2]ir.Index{element.Div(t.slab), element.Mod(t.slab)})
		}
	}
	return starts
}
