package array

import "math"

// noise is the size below which results count as zero: what is left when float32 terms near 1 cancel.
const noise = 1e-2

// Distance returns the largest difference between two arrays of one length,
// relative to the largest finite value wanted, and where it is. NaN and infinities must match in place.
func Distance(got, want []float64) (distance float64, at int) {
	scale := noise
	for n, w := range want {
		difference := math.Abs(got[n] - w)
		switch {
		case got[n] == w || math.IsNaN(w) && math.IsNaN(got[n]):
			difference = 0
		case math.IsNaN(difference):
			difference = math.Inf(1)
		}
		if difference > distance {
			distance, at = difference, n
		}
		if math.Abs(w) < math.MaxFloat64 {
			scale = max(scale, math.Abs(w))
		}
	}
	return distance / scale, at
}
