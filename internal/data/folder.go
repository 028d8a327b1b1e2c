package data

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/ir"
)

// keptPictures is the most bytes of pixels that are decoded once and kept.
// The pictures of a larger folder are decoded for each batch.
var keptPictures = 1 << 30

// maxFolderDepth bounds the search for pictures below a class's folder.
const maxFolderDepth = 8

// folder is a folder with a folder of pictures for each class.
type folder struct {
	paths   []string // sorted by class, then by name
	classes []string // for each path
	options format.ImageOptions
	shape   []int // of every picture
	// unreadable, unless it is nil, marks the pictures to leave out.
	unreadable []bool
	store      storage.Spill
}

// loadFolder gives class numbers to an integer input with items of one value, and pictures to any other.
func (f *feed) loadFolder() (err error) {
	f.kind = format.Picture
	if f.folder, err = listFolder(f.Source.File); err != nil {
		return err
	}
	if !f.DType.IsFloat() && len(squeeze(f.Shape)) == 0 {
		return f.loadClasses()
	}
	d := f.folder
	d.options = f.imageOptions()
	if f.Source.Missing == dropMissing {
		d.unreadable = make([]bool, len(d.paths))
	}
	first, err := d.first()
	if err != nil {
		return err
	}
	d.shape = first.Shape
	f.stored = array.Array{DType: first.DType, Shape: append([]int{len(d.paths)}, first.Shape...)}
	err = d.decodeAll(&f.stored)
	if deeper, ok := errors.AsType[deeperError](err); ok {
		f.stored.DType = deeper.dtype
		err = errors.Join(d.store.Close(), d.decodeAll(&f.stored))
	}
	for row, unreadable := range d.unreadable {
		if unreadable {
			f.dropped = append(f.dropped, row)
		}
	}
	f.mapped = d.store.Holds(f.stored.Data)
	return err
}

func (f *feed) loadClasses() error {
	if f.encoding.Labels == nil {
		f.encoding.Labels = slices.Compact(slices.Clone(f.folder.classes))
	}
	known := map[string]int32{}
	for number, name := range f.encoding.Labels {
		known[name] = int32(number)
	}
	numbers := make([]int32, len(f.folder.classes))
	for i, name := range f.folder.classes {
		var ok bool
		if numbers[i], ok = known[name]; !ok {
			return fmt.Errorf("%s: %q is none of the %d known classes%s", f.origin(), name, len(known), message.DidYouMean(name, f.encoding.Labels))
		}
	}
	f.stored = array.Of(numbers, len(numbers))
	return nil
}

func listFolder(root string) (*folder, error) {
	entries, err := visibleEntries(root)
	if err != nil {
		return nil, err
	}
	d := &folder{}
	for _, entry := range entries {
		path := filepath.Join(root, entry.Name())
		if info, err := os.Stat(path); err == nil && info.IsDir() { // A class may be a link.
			if err := d.addPictures(path, entry.Name(), maxFolderDepth); err != nil {
				return nil, err
			}
		}
	}
	if len(d.paths) == 0 {
		return nil, fmt.Errorf("%s: no pictures found: it needs a folder for each class, with pictures in it", root)
	}
	return d, nil
}

func (d *folder) addPictures(dir, class string, depth int) error {
	if depth == 0 {
		return fmt.Errorf("%s: folders are nested past the limit of %d", dir, maxFolderDepth)
	}
	entries, err := visibleEntries(dir)
	for i := 0; i < len(entries) && err == nil; i++ {
		path := filepath.Join(dir, entries[i].Name())
		if entries[i].IsDir() {
			err = d.addPictures(path, class, depth-1)
		} else if format.IsPicture(path) {
			d.paths, d.classes = append(d.paths, path), append(d.classes, class)
		}
	}
	return err
}

// visibleEntries leaves out what file managers and archivers scatter about.
func visibleEntries(dir string) ([]os.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	return slices.DeleteFunc(entries, func(e os.DirEntry) bool {
		return strings.HasPrefix(e.Name(), ".") || e.Name() == "__MACOSX"
	}), err
}

// unreadableError is about a picture's file, and not about what the net asks of it.
type unreadableError struct{ error }

// deeperError says that a picture has more bits than those before it, and so needs another type.
type deeperError struct {
	error
	dtype ir.DType
}

// first returns the first picture that is not left out.
func (d *folder) first() (array.Array, error) {
	for row := range d.paths {
		if picture, err := d.try(row); err != nil || picture.Data != nil {
			return picture, err
		}
	}
	_, err := d.picture(0)
	return array.Array{}, fmt.Errorf("%w; no other picture can be read either", err)
}

// try is picture while the set is being opened. A picture that is left out has no Data.
func (d *folder) try(row int) (array.Array, error) {
	picture, err := d.picture(row)
	if _, unreadable := errors.AsType[unreadableError](err); unreadable && d.unreadable != nil {
		d.unreadable[row], err = true, nil
	}
	return picture, err
}

func (d *folder) picture(row int) (array.Array, error) {
	var decoded *format.Image
	file, err := storage.ReadMapped(d.paths[row], func(content []byte) (err error) {
		decoded, err = format.DecodeImage(content)
		return err
	})
	if err = errors.Join(err, file.Close()); err != nil && d.unreadable == nil {
		return array.Array{}, fmt.Errorf("%w; `missing: drop` leaves such pictures out", err)
	} else if err != nil {
		return array.Array{}, unreadableError{err}
	}
	pixels, err := decoded.Array(d.options)
	if err != nil {
		return array.Array{}, fmt.Errorf("%s: %w", d.paths[row], err)
	}
	if d.shape != nil && !slices.Equal(pixels.Shape, d.shape) {
		return array.Array{}, fmt.Errorf("%s: the picture is %v, but the first is %v: give the input a shape of [channels, height, width]",
			d.paths[row], pixels.Shape, d.shape)
	}
	return pixels, nil
}

// decodeAll gives all, whose type and shape are set, the pixels of every picture, unless they are too many to keep.
// Even then it has to try each one if some may be left out, since the rows of a step depend on which.
func (d *folder) decodeAll(all *array.Array) (err error) {
	const chunkSize = 16 << 20
	size := all.Len() / len(d.paths) * all.DType.Size()
	if len(d.paths)*size > keptPictures {
		return inParallel(len(d.unreadable), func(row int) error { _, err := d.try(row); return err })
	}
	w := d.store.Create(len(d.paths) * size)
	perChunk := min(len(d.paths), max(chunkSize/size, runtime.GOMAXPROCS(0)))
	chunk := make([]byte, perChunk*size)
	for start := 0; start < len(d.paths) && w.Err() == nil; start += perChunk {
		count := min(perChunk, len(d.paths)-start)
		err := inParallel(count, func(i int) error {
			picture, err := d.try(start + i)
			switch {
			case picture.Data == nil:
			case picture.DType.Size() > all.DType.Size():
				return deeperError{errors.New("the pictures differ in depth"), picture.DType}
			default:
				copy(chunk[i*size:], picture.Convert(all.DType).Data)
			}
			return err
		})
		if err != nil {
			return err
		}
		_, _ = w.Write(chunk[:count*size])
	}
	all.Data, err = w.Finish()
	return err
}

// gatherPictures is gather for pictures that are not kept.
func (f *feed) gatherPictures(to array.Array, rows []int) error {
	return inParallel(len(rows), func(i int) error {
		picture, err := f.folder.picture(rows[i])
		if err != nil {
			return err
		}
		return f.put(to, i, picture, rows[i])
	})
}

// inParallel calls work for 0 to count-1, and returns the error of the least that failed.
func inParallel(count int, work func(i int) error) error {
	errs := make([]error, runtime.GOMAXPROCS(0))
	var workers sync.WaitGroup
	for w := range errs {
		workers.Go(func() {
			for i := w * count / len(errs); i < (w+1)*count/len(errs) && errs[w] == nil; i++ {
				errs[w] = work(i)
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}
