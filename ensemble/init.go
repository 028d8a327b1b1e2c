package ensemble

import (
	"hash/fnv"
	"math"
	"math/rand/v2"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/ir"
)

// Init draws the first values of a parameter of the given shape: next is called
// once for each element, in row-major order. The generator depends only on the
// seed and the parameter's name. A nil Init gives zeros.
type Init func(shape []int, random *rand.Rand) (next func() float64)

// Constant sets every element to x.
func Constant(x float64) Init {
	return func([]int, *rand.Rand) func() float64 { return func() float64 { return x } }
}

// Uniform draws evenly from low up to high.
func Uniform(low, high float64) Init {
	return func(_ []int, random *rand.Rand) func() float64 {
		// The conversion rules out a fused multiply-add, which only some CPUs would use.
		return func() float64 { return low + float64((high-low)*random.Float64()) }
	}
}

// Normal draws from a normal distribution.
func Normal(mean, deviation float64) Init {
	return func(_ []int, random *rand.Rand) func() float64 {
		return func() float64 { return mean + float64(deviation*random.NormFloat64()) }
	}
}

// FanIn draws evenly from ±1/sqrt(inputs), as PyTorch does for a neuron with that many inputs.
func FanIn(inputs int) Init {
	bound := 1 / math.Sqrt(float64(max(inputs, 1)))
	return Uniform(-bound, bound)
}

// Xavier draws evenly from ±sqrt(6 / (fan in + fan out)), for weights of shape [out, in, kernel...].
func Xavier() Init { return FanMean.Xavier() }

// Kaiming draws normally with a variance of 2 / fan in, for weights of shape [out, in, kernel...].
func Kaiming() Init { return FanInputs.Kaiming() }

func fans(shape []int) (in, out float64) {
	in, out = 1, 1
	for d, size := range shape {
		if d != 0 {
			in *= float64(size)
		}
		if d != 1 {
			out *= float64(size)
		}
	}
	return in, out
}

// initial returns the function for graph.Param.Initial.
func (init Init) initial(t *ir.Tensor) func(seed uint64) (array.Array, error) {
	return func(seed uint64) (_ array.Array, err error) {
		defer recovered(&err, "drawing "+t.Name())
		values := array.New(t.DType(), t.Shape()...)
		if init == nil {
			return values, nil
		}
		name := fnv.New64a()
		_, _ = name.Write([]byte(t.Name())) // A hash takes every write.
		next := init(t.Shape(), rand.New(rand.NewPCG(seed, name.Sum64())))
		for i := range t.Len() {
			values.Set(i, next())
		}
		return values, nil
	}
}
