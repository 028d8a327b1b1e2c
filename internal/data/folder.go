package data

import (
	"cmp"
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

var pictureExtensions = []string{".png", ".jpg", ".jpeg"}

// folder is a folder with a folder of pictures for each class.
type folder struct {
	paths   []string // sorted by class, then by name
	classes []string // for each path
	options format.ImageOptions
	shape   []int // of every picture
	store   storage.Spill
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
	f.folder.options = f.imageOptions()
	first, err := f.folder.picture(0)
	if err != nil {
		return err
	}
	f.folder.shape = first.Shape
	f.stored = array.Array{DType: ir.U8, Shape: append([]int{len(f.folder.paths)}, first.Shape...)}
	if f.stored.Len() > keptPictures {
		return nil
	}
	f.stored.Data, err = f.folder.decodeAll(len(first.Data))
	f.mapped = f.folder.store.Holds(f.stored.Data)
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
		return nil, fmt.Errorf("%s: no pictures found: it needs a folder for each class, with .png or .jpg files in it", root)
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
		} else if slices.Contains(pictureExtensions, strings.ToLower(filepath.Ext(path))) {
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

func (d *folder) picture(row int) (array.Array, error) {
	file, err := storage.MapFile(d.paths[row])
	if err != nil {
		return array.Array{}, err
	}
	defer func() { _ = file.Close() }()
	pixels, err := format.DecodeImage(file.Bytes(), d.options)
	if err != nil {
		return array.Array{}, fmt.Errorf("%s: %w", d.paths[row], err)
	}
	if d.shape != nil && !slices.Equal(pixels.Shape, d.shape) {
		return array.Array{}, fmt.Errorf("%s: the picture is %v, but the first is %v: give the input a shape of [channels, height, width]",
			d.paths[row], pixels.Shape, d.shape)
	}
	return pixels, nil
}

// decodeAll returns the pixels of every picture, each of which has size bytes.
func (d *folder) decodeAll(size int) ([]byte, error) {
	const chunkSize = 16 << 20
	w := d.store.Create(len(d.paths) * size)
	perChunk := min(len(d.paths), max(chunkSize/size, runtime.GOMAXPROCS(0)))
	chunk := make([]byte, perChunk*size)
	for start := 0; start < len(d.paths) && w.Err() == nil; start += perChunk {
		count := min(perChunk, len(d.paths)-start)
		err := inParallel(count, func(i int) error {
			picture, err := d.picture(start + i)
			copy(chunk[i*size:], picture.Data)
			return err
		})
		if err != nil {
			return nil, err
		}
		_, _ = w.Write(chunk[:count*size])
	}
	return w.Finish()
}

// gatherPictures is gather for pictures that are not kept.
func (f *feed) gatherPictures(to array.Array, rows []int) error {
	return inParallel(len(rows), func(i int) error {
		picture, err := f.folder.picture(rows[i])
		if err == nil {
			f.put(to, i, picture)
		}
		return err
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
