package emit

import (
	"maps"

	"github.com/latte/latte/internal/ir"
)

// Point gives variables their values.
type Point = map[*ir.Var]ir.Index

// With returns a copy of p in which v has the value.
func With(p Point, v *ir.Var, value ir.Index) Point {
	p = maps.Clone(p)
	p[v] = value
	return p
}

// SpreadOver returns each point with each of the values for v.
func SpreadOver(points []Point, v *ir.Var, values []ir.Index) []Point {
	var all []Point
	for _, p := range points {
		for _, value := range values {
			all = append(all, With(p, v, value))
		}
	}
	return all
}

// Unroll returns each point with all values of the variables.
func Unroll(points []Point, vars ...*ir.Var) []Point {
	for _, v := range vars {
		points = SpreadOver(points, v, FixedIndices(v.Extent()))
	}
	return points
}

// FixedIndices returns the constants from 0 up to count.
func FixedIndices(count int) []ir.Index {
	values := make([]ir.Index, count)
	for n := range values {
		values[n] = ir.Fixed(n)
	}
	return values
}

// VectorsFrom covers width elements from start with vectors.
func (e *Emitter) VectorsFrom(start ir.Index, width int) []ir.Index {
	var vectors []ir.Index
	for done := 0; done < width; done += e.Lanes {
		vectors = append(vectors, start.Plus(done).Add(e.Lane(min(e.Lanes, width-done))))
	}
	return vectors
}

// VectorsUpTo is VectorsFrom for at most so many elements, of which only those before a limit count.
func (e *Emitter) VectorsUpTo(start ir.Index, width int, count ir.Index) []ir.Index {
	if count.IsFixed() {
		return e.VectorsFrom(start, min(width, count.Offset()))
	}
	var vectors []ir.Index
	for done := 0; done < width; done += e.Lanes {
		vectors = append(vectors, start.Plus(done).Add(e.LaneBelow(count.Plus(-done))))
	}
	return vectors
}

// LaneOf returns the lanes in an index, or 0.
func (e *Emitter) LaneOf(i ir.Index) ir.Index {
	if lane := e.LaneAmong(i.Vars()); lane != nil {
		return lane.Index()
	}
	return ir.Index{}
}

// Join returns one point with the values of all.
func Join(points ...Point) Point {
	joined := Point{}
	for _, p := range points {
		maps.Copy(joined, p)
	}
	return joined
}
