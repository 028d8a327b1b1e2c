package ensemble

import (
	"math"
	"math/rand/v2"
)

// Fan says which connections of a weight of shape [out, in, kernel...] its variance is scaled by.
type Fan int

// The fans.
const (
	// FanInputs counts what one neuron reads.
	FanInputs Fan = iota
	// FanOutputs counts the neurons that read one input.
	FanOutputs
	// FanMean is the mean of the two.
	FanMean
)

func (f Fan) of(shape []int) float64 {
	in, out := fans(shape)
	switch f {
	case FanInputs:
		return in
	case FanOutputs:
		return out
	}
	return (in + out) / 2
}

// Xavier draws evenly, with a variance of 1 / fan.
func (f Fan) Xavier() Init {
	return func(shape []int, random *rand.Rand) func() float64 {
		bound := math.Sqrt(3 / f.of(shape))
		return Uniform(-bound, bound)(shape, random)
	}
}

// Kaiming draws normally, with a variance of 2 / fan.
func (f Fan) Kaiming() Init {
	return func(shape []int, random *rand.Rand) func() float64 {
		return Normal(0, math.Sqrt(2/f.of(shape)))(shape, random)
	}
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
