package data

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/latte/latte/internal/data/array"
)

// Augmentation says how a picture differs each time that it is trained on.
type Augmentation struct {
	// RandomCrop, if set, is the padding on each side of a picture from which the input's size is cut at random.
	RandomCrop *int `yaml:"random_crop,omitempty" option:"min=0"`
	// RandomFlip mirrors half of the pictures from left to right.
	RandomFlip bool `yaml:"random_flip,omitempty"`
}

func (a Augmentation) or(other Augmentation) Augmentation {
	return Augmentation{cmp.Or(a.RandomCrop, other.RandomCrop), a.RandomFlip || other.RandomFlip}
}

func isPictureShape(item []int) bool { return len(item) == 2 || len(item) == 3 }

// window cuts an input's items out of pictures. With a picture that is 4 wide, a padding of 2 and an item that is 4 wide,
// left is from -2 to 2:
//
//	picture  . . a b c d . .
//	left -1    . a b c          flipped: c b a .
type window struct {
	Augmentation
	shape         []int // of an item
	height, width int   // the axes of the picture's and the item's shapes
}

// openWindow gives a feed that is augmented its window. A folder that is resized
// is then read as whole squares, since their centres alone would leave no room to crop.
func (f *feed) openWindow(folder bool) error {
	a := f.Source.Augmentation
	switch {
	case a == Augmentation{}:
		return nil
	case !isPictureShape(f.Shape):
		return fmt.Errorf("random_crop and random_flip are for pictures, whose items have two or three axes, and these have the shape %v", f.Shape)
	case a.RandomCrop != nil && *a.RandomCrop < 0:
		return fmt.Errorf("random_crop is %d, but padding cannot be negative", *a.RandomCrop)
	}
	f.window = &window{Augmentation: a, shape: f.Shape}
	height, width := f.pictureAxes()
	if side := f.Source.Resize; folder && a.RandomCrop != nil && min(f.Shape[height], f.Shape[width]) > 0 && side >= max(f.Shape[height], f.Shape[width]) {
		f.Shape = slices.Clone(f.Shape)
		f.Shape[height], f.Shape[width] = side, side
	}
	return nil
}

func (f *feed) pictureAxes() (height, width int) {
	if len(f.Shape) == 2 || f.imageOptions().ChannelsLast {
		return 0, 1
	}
	return 1, 2
}

// settle takes the sizes that the net left open from the pictures' shape.
func (w *window) settle(f *feed) error {
	w.shape = slices.Clone(w.shape)
	for axis, size := range w.shape {
		if size < 0 {
			w.shape[axis] = f.Shape[axis]
		}
	}
	w.height, w.width = f.pictureAxes()
	switch longer := max(w.shape[w.height], w.shape[w.width]); {
	case w.RandomCrop == nil:
	case *w.RandomCrop >= longer:
		return fmt.Errorf("random_crop is the padding on each side, and %d could leave nothing of a picture of %v: try %d", *w.RandomCrop, w.shape, max(longer/8, 1))
	case *w.RandomCrop == 0 && slices.Equal(w.shape, f.Shape):
		return errors.New("random_crop is 0, and the pictures are no larger than the input: give it a padding, or a folder a larger `resize`")
	}
	return nil
}

// draw holds the random numbers for one use of a row. All inputs share it, so a picture and its mask stay in line.
type draw struct {
	top, left float64 // from 0 up to 1
	flip      bool
}

// drawFor depends on no earlier draw, so it is the same after a checkpoint and for any number of ranks.
func drawFor(seed uint64, epoch, row int) *draw {
	const bits = 24
	x := rand.NewPCG(^seed, uint64(epoch)<<40^uint64(row)).Uint64()
	fraction := func(x uint64) float64 { return float64(x%(1<<bits)) / (1 << bits) }
	return &draw{fraction(x), fraction(x >> bits), x>>63 == 1}
}

// start returns where the window starts along an axis with so many pixels to spare. Without a draw it is centred.
func (w *window) start(spare int, at float64, random bool) int {
	if !random || w.RandomCrop == nil {
		return spare / 2
	}
	return int(at*float64(spare+2**w.RandomCrop+1)) - *w.RandomCrop
}

// cut fills an item from a whole picture, and from black, another one, where it reaches the padding.
func (w *window) cut(item, picture, black []byte, from []int, elementSize int, d *draw) {
	random := d != nil
	if !random {
		d = &draw{}
	}
	height, width, fromHeight, fromWidth := w.shape[w.height], w.shape[w.width], from[w.height], from[w.width]
	top, left := w.start(fromHeight-height, d.top, random), w.start(fromWidth-width, d.left, random)
	pixel := array.Array{Shape: from[w.width+1:]}.Len() * elementSize
	first, end := min(max(-left, 0), width), max(min(fromWidth-left, width), 0)
	for line := range len(item) / (width * pixel) {
		plane, y := line/height, line%height+top
		to := item[line*width*pixel:][:width*pixel]
		copy(to, black[plane*fromHeight*fromWidth*pixel:])
		if y >= 0 && y < fromHeight && first < end {
			copy(to[first*pixel:end*pixel], picture[((plane*fromHeight+y)*fromWidth+left+first)*pixel:])
		}
		if d.flip && w.RandomFlip {
			slices.Reverse(to)
			for bytes := range slices.Chunk(to, pixel) {
				slices.Reverse(bytes)
			}
		}
	}
}

// gatherWindows is gather for a feed with a window. draws may be nil.
func (f *feed) gatherWindows(to array.Array, rows []int, draws []*draw) error {
	size, itemSize := f.itemLen*f.DType.Size(), array.Array{Shape: f.window.shape}.Len()*f.DType.Size()
	black := array.New(f.DType, f.itemLen)
	convert(black, array.New(f.stored.DType, f.itemLen), f.scaling)
	const atOnce = 32 // enough to decode in parallel, and few enough to stay in cache
	pictures := array.New(f.DType, min(atOnce, len(rows)), f.itemLen)
	for i := range rows {
		if i%atOnce == 0 {
			if err := f.gather(pictures, rows[i:min(i+atOnce, len(rows))]); err != nil {
				return err
			}
		}
		var d *draw
		if draws != nil {
			d = draws[i]
		}
		f.window.cut(to.Data[i*itemSize:][:itemSize], pictures.Data[i%atOnce*size:][:size], black.Data, f.Shape, f.DType.Size(), d)
	}
	return nil
}

// itemShape returns that of the input, which a window may make smaller than the feed's.
func (f *feed) itemShape() []int {
	if f.window != nil {
		return f.window.shape
	}
	return f.Shape
}
