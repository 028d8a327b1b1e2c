package data

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func openTraining(t *testing.T, holdOut float64, a Augmentation, inputs ...Input) *Set {
	t.Helper()
	s, err := OpenTraining(inputs, holdOut, a)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// variants returns the distinct items of the first input in many epochs of a set of one row.
func variants(t *testing.T, s *Set, check func(*Batch)) []string {
	t.Helper()
	batches, seen := start(t, s.Train, Order{Batch: 1}), map[string]bool{}
	for range 400 {
		batch, err := batches.Next()
		if err != nil {
			t.Fatal(err)
		}
		check(batch)
		seen[fmt.Sprint(batch.Arrays[0].Floats())] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func TestCropsAndFlips(t *testing.T) {
	const height, width, channels = 2, 5, 3
	for _, last := range []bool{false, true} {
		shape, at := []int{channels, height, width}, func(c, y, x int) int { return (c*height+y)*width + x }
		if last {
			shape, at = []int{height, width, channels}, func(c, y, x int) int { return (y*width+x)*channels + c }
		}
		pixels, mask := make([]uint8, channels*height*width), make([]int32, height*width)
		for i := range pixels {
			c, y, x := i/(height*width), i/width%height, i%width
			pixels[at(c, y, x)], mask[y*width+x] = uint8(100*c+10*y+x+1), int32(10*y+x+1)
		}
		var want []string
		for choice := range 3 * 3 * 2 {
			item := slices.Repeat([]float64{-1}, len(pixels)) // Black, less the mean.
			for i := range item {
				c, y, x := i/(height*width), i/width%height, i%width
				fromY, fromX := y+choice%3-1, []int{x, width - 1 - x}[choice/9]+choice/3%3-1
				if fromY >= 0 && fromY < height && fromX >= 0 && fromX < width {
					item[at(c, y, x)] += float64(pixels[at(c, fromY, fromX)])
				}
			}
			want = append(want, fmt.Sprint(item))
		}
		picture := inMemory(pixels, append([]int{1}, shape...)...)
		picture.Mean = []float64{1}
		s := openTraining(t, 0, Augmentation{new(1), true}, Input{"x", shape, ir.F32, picture}, Input{"mask", []int{height, width}, ir.I64, inMemory(mask, 1, height, width)})
		got := variants(t, s, func(b *Batch) {
			for i, label := range b.Arrays[1].Floats() {
				if b.Arrays[0].At(at(0, i/width, i%width)) != label-1 {
					t.Fatalf("the mask %v is out of line with %v", b.Arrays[1].Floats(), b.Arrays[0].Floats())
				}
			}
		})
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("shape %v: got %q, want %q", shape, got, want)
		}
		if scored, err := start(t, s.Evaluate, Order{Batch: 1}).Next(); err != nil || scored.Arrays[1].At(0) != 1 || scored.Arrays[1].At(9) != 15 {
			t.Errorf("evaluation got %v, %v", scored, err)
		}
	}
}

func TestCropsOfAResizedFolder(t *testing.T) {
	dir, picture := t.TempDir(), image.NewGray(image.Rect(0, 0, 3, 3))
	copy(picture.Pix, []uint8{1, 2, 3, 4, 5, 6, 7, 8, 9})
	var encoded bytes.Buffer
	if err := errors.Join(png.Encode(&encoded, picture), os.Mkdir(filepath.Join(dir, "cat"), 0o777)); err != nil {
		t.Fatal(err)
	}
	testenv.Write(t, dir, "cat/a.png", encoded.Bytes())
	s := openTraining(t, 0, Augmentation{RandomCrop: new(0)}, Input{"x", []int{1, 2, 2}, ir.F32, Source{File: dir, Resize: 3}})
	if got, want := variants(t, s, func(*Batch) {}), []string{"[1 2 4 5]", "[2 3 5 6]", "[4 5 7 8]", "[5 6 8 9]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUselessCrops(t *testing.T) {
	for padding, want := range map[int]string{-1: "cannot be negative", 0: "no larger than the input", 2: "could leave nothing"} {
		_, err := OpenTraining([]Input{{"x", []int{2, 2}, ir.F32, inMemory(make([]float32, 4), 1, 2, 2)}}, 0, Augmentation{RandomCrop: &padding})
		testenv.WantError(t, err, `input "x"`, want)
	}
}

func TestHeldOutRowsTeachNothing(t *testing.T) {
	values := []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}
	x := inMemory(values, 10)
	x.Standardize = true
	s := openTraining(t, 0.3, Augmentation{}, Input{"x", nil, ir.F32, x}, Input{"y", nil, ir.I64, inMemory(values, 10)})
	kept, _ := s.All()
	held, _ := s.HeldOut().All()
	// Checkpoints rely on these rows.
	if got := fmt.Sprint(kept[1].Floats(), held[1].Floats()); got != "[0 1 2 6 7 8 9] [3 4 5]" {
		t.Errorf("the rows are %s", got)
	}
	var sum float64
	for _, v := range kept[0].Floats() {
		sum += v
	}
	if math.Abs(sum) > 1e-6 {
		t.Errorf("the training rows are not centred: %v", kept[0].Floats())
	}
	testenv.WantError(t, s.CheckRange("y", 0, 9), "row 9")
}
