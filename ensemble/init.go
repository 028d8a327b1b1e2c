package ensemble

import (
	"hash/fnv"
	"math"
	"math/rand/v2"

	"github.com/latte/latte/internal/data/array"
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

// ByInputs draws evenly from ±1/sqrt(inputs), as PyTorch does for a neuron with that many inputs.
func ByInputs(inputs int) Init {
	bound := 1 / math.Sqrt(float64(max(inputs, 1)))
	return Uniform(-bound, bound)
}

// Sparse keeps only so many of the draws of init that each input of a weight
// [out, in...] reaches count outputs on average. The others are zeros.
func Sparse(init Init, count int) Init {
	return func(shape []int, random *rand.Rand) func() float64 {
		next, outputs := init(shape, random), 1
		if len(shape) > 0 {
			outputs = shape[0]
		}
		return func() float64 {
			if random.IntN(outputs) >= count {
				return 0
			}
			return next()
		}
	}
}

// Bilinear fills each kernel, the last two axes of a weight, with one that makes [ConvTranspose] interpolate linearly.
func Bilinear() Init {
	tent := func(at, size int) float64 {
		return 1 - math.Abs(float64(at)-float64(size-1)/2)/float64((size+1)/2)
	}
	return func(shape []int, _ *rand.Rand) func() float64 {
		padded := append([]int{1, 1}, shape...)
		height, width, i := padded[len(shape)], padded[len(shape)+1], -1
		return func() float64 {
			i++
			return tent(i/width%height, height) * tent(i%width, width)
		}
	}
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
