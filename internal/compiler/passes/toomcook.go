package passes

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// interpolationPoints are where Winograd's algorithm evaluates its polynomials, besides infinity.
var interpolationPoints = []float64{0, 1, -1, 2, -2, 0.5, -0.5}

// maxPoints is the widest tile of data that is transformed along one axis, and along two.
// More points would lose too many of float32's digits, and each axis multiplies the loss.
var maxPoints = [...]int{1: 8, 2: 6}

type matrix [][]float64

// transforms gives a correlation as result * ((filter * taps) . (data * inputs)), by the Toom-Cook construction.
type transforms struct{ data, filter, result matrix }

func winogradMatrices(results, taps int) transforms {
	points := interpolationPoints[:results+taps-2]
	// powers evaluates a polynomial of n coefficients at each point, and at infinity.
	powers := func(n int) (m matrix) {
		for _, point := range points {
			row := make([]float64, n)
			for k := range row {
				row[k] = math.Pow(point, float64(k))
			}
			m = append(m, row)
		}
		return append(m, append(make([]float64, n-1), 1))
	}
	t := transforms{filter: powers(taps), result: powers(results).transposed()}
	for j, point := range points {
		others := slices.Delete(slices.Clone(points), j, j+1)
		t.data = append(t.data, append(withRoots(others), 0))
		for _, other := range others {
			for k := range t.filter[j] {
				t.filter[j][k] /= point - other
			}
		}
	}
	t.data = append(t.data, withRoots(points))
	return t
}

// withRoots returns the coefficients of the monic polynomial with these roots, lowest first.
func withRoots(roots []float64) []float64 {
	coefficients := []float64{1}
	for _, root := range roots {
		coefficients = append([]float64{0}, coefficients...)
		for k := range len(coefficients) - 1 {
			coefficients[k] -= root * coefficients[k+1]
		}
	}
	return coefficients
}

func (m matrix) transposed() matrix {
	t := make(matrix, len(m[0]))
	for _, row := range m {
		for k, x := range row {
			t[k] = append(t[k], x)
		}
	}
	return t
}

// along multiplies each axis of an array by m, and returns the result in row-major order. For a matrix X that is m * X * m'.
func (m matrix) along(rank int, element func(at []int) *ir.Expr) []*ir.Expr {
	if rank == 0 {
		return []*ir.Expr{element(nil)}
	}
	var columns [][]*ir.Expr
	for i := range m[0] {
		row := m.along(rank-1, func(rest []int) *ir.Expr { return element(append([]int{i}, rest...)) })
		if columns == nil {
			columns = make([][]*ir.Expr, len(row))
		}
		for j, x := range row {
			columns[j] = append(columns[j], x)
		}
	}
	product := make([]*ir.Expr, len(m)*len(columns))
	for j, column := range columns {
		for i, x := range m.times(column) {
			product[i*len(columns)+j] = x
		}
	}
	return product
}

// times returns m * x. Opposite points give rows, or columns, that differ only
// in every other sign. Such pairs are written so as to share their sums.
func (m matrix) times(x []*ir.Expr) []*ir.Expr {
	y, byColumn := make([]*ir.Expr, len(m)), m.transposed()
	for i, row := range m {
		halves := [2]*ir.Expr{ir.Const(x[0].DType(), 0), ir.Const(x[0].DType(), 0)}
		reference, sign := row, 1.0
		if i > 0 && mirrors(m[i-1], row) {
			reference, sign = m[i-1], -1
		}
		paired := sign < 0 || i+1 < len(m) && mirrors(row, m[i+1])
		for j := 0; j < len(x); j++ {
			term, weight, half := x[j], reference[j], 0
			if paired {
				half = j % 2
			} else if j+1 < len(x) && mirrors(byColumn[j], byColumn[j+1]) {
				term, j = addMultiple(term, x[j+1], float64(1-2*(i%2))), j+1
			}
			halves[half] = addMultiple(halves[half], term, weight)
		}
		y[i] = addMultiple(halves[0], halves[1], sign)
	}
	return y
}

// mirrors reports whether b is a with the signs of its odd elements turned.
func mirrors(a, b []float64) bool {
	for k := range a {
		if math.Abs(b[k]-a[k]*float64(1-2*(k%2))) > 1e-12 {
			return false
		}
	}
	return true
}

func addMultiple(sum, x *ir.Expr, weight float64) *ir.Expr {
	if weight == 0 || x.Is(0) {
		return sum
	}
	return sum.Add(x.Mul(ir.Num(weight)))
}
