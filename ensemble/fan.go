package ensemble

import (
	"math"
	"math/rand/v2"
)

// Fan says which connections of a weight of shape [out, in, kernel...] its variance is scaled by.
type Fan int

// The fans.
const (
	// FanIn counts what one neuron reads.
	FanIn Fan = iota
	// FanOut counts the neurons that read one input.
	FanOut
	// FanMean is the mean of the two.
	FanMean
)

func (f Fan) of(shape []int) float64 {
	in, out := fans(shape)
	switch f {
	case FanIn:
		return in
	case FanOut:
		return out
	}
	return (in + out) / 2
}

// Xavier draws evenly, with a variance of 1 / fan. Glorot and Bengio use [FanMean].
func Xavier(fan Fan) Init {
	return func(shape []int, random *rand.Rand) func() float64 {
		bound := math.Sqrt(3 / fan.of(shape))
		return Uniform(-bound, bound)(shape, random)
	}
}

// Kaiming draws normally, with a variance of 2 / fan. He and others use [FanIn].
func Kaiming(fan Fan) Init {
	return func(shape []int, random *rand.Rand) func() float64 {
		return Normal(0, math.Sqrt(2/fan.of(shape)))(shape, random)
	}
}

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
