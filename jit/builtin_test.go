package jit_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/jit"
)

// integers returns small whole numbers, with which arithmetic is exact.
func integers[T jit.Float](random *rand.Rand, n int) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(random.IntN(17) - 8)
	}
	return values
}

func inBothTypes(t *testing.T, single, double func(*testing.T, *rand.Rand)) {
	t.Run("float32", func(t *testing.T) { single(t, rand.New(rand.NewPCG(1, 2))) })
	t.Run("float64", func(t *testing.T) { double(t, rand.New(rand.NewPCG(3, 4))) })
}

func TestSGDUpdate(t *testing.T) { inBothTypes(t, sgdUpdate[float32], sgdUpdate[float64]) }

func sgdUpdate[T jit.Float](t *testing.T, random *rand.Rand) {
	for _, n := range []int{0, 1, 17, 1031} {
		w, g, v := integers[T](random, n), integers[T](random, n), integers[T](random, n)
		wantW, wantV := slices.Clone(w), slices.Clone(v)
		for i := range n {
			wantV[i] = 0.5*v[i] + 0.25*(g[i]+0.125*w[i])
			wantW[i] -= wantV[i]
		}
		check(t, jit.SGDUpdate(w, g, v, 0.25, 0.5, 0.125))
		if !slices.Equal(w, wantW) || !slices.Equal(v, wantV) {
			t.Errorf("wrong for %d weights", n)
		}
	}
}

func TestIm2col(t *testing.T) { inBothTypes(t, im2col[float32], im2col[float64]) }

func im2col[T jit.Float](t *testing.T, random *rand.Rand) {
	pair := func(least, most int) [2]int {
		return [2]int{least + random.IntN(most-least+1), least + random.IntN(most-least+1)}
	}
	for range 6 {
		w := jit.Windows{Channels: 2, Height: 7, Width: 7 + random.IntN(30), Kernel: pair(1, 4), Stride: pair(1, 3), Dilation: pair(1, 2), Pad: pair(0, 9)}
		height, width := w.Output()
		image := integers[T](random, w.Channels*w.Height*w.Width)
		columns := integers[T](random, w.Channels*w.Kernel[0]*w.Kernel[1]*height*width)
		check(t, jit.Im2col(columns, image, w))
		for i, got := range columns {
			tap := i / (height * width)
			y := i/width%height*w.Stride[0] + tap/w.Kernel[1]%w.Kernel[0]*w.Dilation[0] - w.Pad[0]
			x := i%width*w.Stride[1] + tap%w.Kernel[1]*w.Dilation[1] - w.Pad[1]
			var want T
			if y >= 0 && y < w.Height && x >= 0 && x < w.Width {
				want = image[(tap/(w.Kernel[0]*w.Kernel[1])*w.Height+y)*w.Width+x]
			}
			if got != want {
				t.Fatalf("%+v: element %d is %v, want %v", w, i, got, want)
			}
		}
	}
}

func TestReorder4D5D(t *testing.T) { inBothTypes(t, reorder[float32], reorder[float64]) }

func reorder[T jit.Float](t *testing.T, random *rand.Rand) {
	const batch, height, width, pixels = 2, 5, 7, 35
	for channels, block := range map[int]int{3: 8, 16: 8, 17: 16, 7: 3} {
		blocks := (channels + block - 1) / block
		plain, blocked := integers[T](random, batch*channels*pixels), integers[T](random, batch*blocks*pixels*block)
		check(t, jit.Reorder4D5D(blocked, plain, [4]int{batch, channels, height, width}, block))
		for i, got := range blocked {
			plane := i / (block * pixels)
			var want T
			if c := plane%blocks*block + i%block; c < channels {
				want = plain[(plane/blocks*channels+c)*pixels+i/block%pixels]
			}
			if got != want {
				t.Fatalf("%d channels by %d: element %d is %v, want %v", channels, block, i, got, want)
			}
		}
	}
}

func TestBuiltinsCheckTheirArguments(t *testing.T) {
	a, b, c := make([]float32, 4), make([]float32, 4), make([]float32, 4)
	square := func(kernel int) jit.Windows {
		return jit.Windows{Channels: 1, Height: 2, Width: 2, Kernel: [2]int{kernel, kernel}}
	}
	testenv.WantError(t, jit.SGDUpdate(a, b, c[:3], 1, 0, 0), "velocity", "3 elements")
	testenv.WantError(t, jit.SGDUpdate(a, b, a, 1, 0, 0), "overlaps weights")
	testenv.WantError(t, jit.Im2col(a[:3], b, square(2)), "columns", "[1 2 2 1 1]")
	testenv.WantError(t, jit.Im2col(a, b, square(3)), "larger than the padded image")
	testenv.WantError(t, jit.Im2col(a, b, square(0)), "out of range")
	testenv.WantError(t, jit.Reorder4D5D(a, b, [4]int{1, 1, 2, 2}, 4), "blocked", "[1 1 4 4]")
	testenv.WantError(t, jit.Reorder4D5D(a, b, [4]int{1, 1, 2, 2}, 0), "out of range")
}
