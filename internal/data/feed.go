package data

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/message"
)

// feed is the opened data of one input.
type feed struct {
	Input
	encoding Encoding

	kind    format.Kind
	file    *format.File // nil for a folder, or an array in memory
	folder  *folder
	stored  array.Array // every row; it has no Data if pictures are decoded on demand
	mapped  bool        // stored is read from a disk as it is used
	tokens  array.Array // the whole of a text, of which stored is a part
	rows    int
	itemLen int
	dropped []int

	scaling *scaling // nil if values are only converted
	window  *window  // nil unless pictures are augmented
}

func (f *feed) origin() string { return cmp.Or(f.Source.File, "the array") }

// place names a row as the user would look for it.
func (f *feed) place(row int) string {
	switch {
	case f.folder != nil:
		return f.folder.paths[row]
	case f.kind == format.Table:
		return fmt.Sprintf("%s:%d", f.origin(), f.file.Table.Line(row))
	}
	return fmt.Sprintf("%s: row %d", f.origin(), row)
}

func (f *feed) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("input %q: %w", f.Name, err)
}

func (f *feed) open(all []Input, earlier []*feed) error {
	if err := f.Source.check(f.DType); err != nil {
		return err
	}
	if f.encoding.Labels == nil && len(f.Source.Labels) > 0 {
		f.encoding.Labels = f.Source.Labels
	}
	info, err := os.Stat(f.Source.File)
	folder := err == nil && info.IsDir()
	if err := f.openWindow(folder); err != nil {
		return err
	}
	if err := f.load(all, earlier, folder); err != nil {
		return err
	}
	if f.kind == format.Picture {
		options := f.imageOptions()
		f.encoding.Resize, f.encoding.BGR = options.Resize, options.BGR
	}
	if err := cmp.Or(f.Source.checkKind(f.kind), f.fitShape()); err != nil {
		return fmt.Errorf("%s: %w", f.origin(), err)
	}
	if f.window != nil {
		return f.window.settle(f)
	}
	return nil
}

func (f *feed) load(all []Input, earlier []*feed, folder bool) (err error) {
	if a := f.Source.Array; a != nil {
		f.kind, f.stored = format.Plain, *a
		return storage.CheckSize(a.Shape, a.Len()*a.DType.Size(), len(a.Data))
	}
	if f.Source.Tokenizer != "" {
		return f.loadText(all, earlier)
	}
	if folder {
		return f.loadFolder()
	}
	if f.file, err = format.Open(f.Source.File, f.formatOptions(all)); err != nil {
		return err
	}
	f.kind, f.stored, f.mapped = f.file.Kind, f.file.Array, f.file.Mapped()
	if table := f.file.Table; table != nil {
		f.dropped, f.encoding.Columns = table.Dropped, table.Schema
		if first := table.Schema[0]; len(table.Schema) == 1 && first.Categories != nil && !first.OneHot {
			f.encoding.Labels = first.Categories
		}
	}
	return nil
}

func (f *feed) close() error {
	f.stored = array.Array{}
	switch {
	case f.file != nil:
		return f.file.Close()
	case f.folder != nil:
		return f.folder.store.Close()
	}
	return nil
}

// fitShape settles the shape of an item. Flat items fit any shape of their size, but
// axes are never silently reinterpreted, as from height x width x 3 to 3 x height x width.
func (f *feed) fitShape() error {
	if len(f.stored.Shape) == 0 || f.stored.Len() == 0 {
		return fmt.Errorf("it has no rows of data: its shape is %v", f.stored.Shape)
	}
	f.rows, f.itemLen = f.stored.Shape[0], f.stored.Len()/f.stored.Shape[0]
	have, want := f.stored.Shape[1:], f.Shape
	f.Shape = slices.Clone(want)
	for axis, size := range want {
		if from := axis + len(have) - len(want); size < 0 && from >= 0 {
			f.Shape[axis] = have[from]
		} else if size < 0 && len(have) == 2 && len(want) == 3 {
			f.Shape[axis] = 1 // Grey pictures are stored without their channel.
		}
	}
	size := array.Array{Shape: f.Shape}.Len()
	switch a, b := squeeze(have), squeeze(f.Shape); {
	case size != f.itemLen && f.kind == format.Table:
		return fmt.Errorf("each row gives %d values, but an item of shape %v needs %d: check `columns`%s", f.itemLen, want, size, f.oneHots())
	case size != f.itemLen || slices.ContainsFunc(f.Shape, func(n int) bool { return n < 0 }):
		return fmt.Errorf("its shape is %v, so an item is %v, but the input's is %v; the first axis counts rows", f.stored.Shape, have, want)
	case len(a) > 1 && len(b) > 1 && !slices.Equal(a, b):
		return fmt.Errorf("an item is %v, but the input's is %v: transpose or reshape the array", have, want)
	}
	return nil
}

// oneHots lists the categories that widen a row, among which a misspelt one shows.
func (f *feed) oneHots() (list string) {
	for _, c := range f.encoding.Columns {
		if c.OneHot {
			list += fmt.Sprintf("; %s gives %d: %s", cmp.Or(c.Name, "a column"), len(c.Categories), message.List(c.Categories))
		}
	}
	return list
}

func squeeze(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 })
}

// prepare does what needs to know which rows are used.
func (f *feed) prepare(s *Set) error {
	if f.DType.IsFloat() {
		if err := f.prepareScaling(s); err != nil || f.kind != format.Table || !f.mayOverflow() {
			return err
		}
		// A table has just been read whole, so its mistakes need not wait for their batch.
		scratch := array.New(f.DType, f.itemLen)
		return f.checkItems(s, func(row int, item array.Array) error { return f.put(scratch, 0, item, row) })
	}
	if f.stored.DType == f.DType {
		return nil
	}
	return f.checkRange(s, integerRanges[f.DType][0], integerRanges[f.DType][1])
}

// item returns one row in its stored type. Its Shape is not set.
func (f *feed) item(row int) (array.Array, error) {
	if f.stored.Data == nil {
		return f.folder.picture(row)
	}
	return array.Array{DType: f.stored.DType, Data: f.storedRow(row)}, nil
}

func (f *feed) storedRow(row int) []byte {
	size := f.itemLen * f.stored.DType.Size()
	return f.stored.Data[row*size:][:size]
}

// prefetch asks the disk for all of rows at once.
func (f *feed) prefetch(rows []int) {
	if !f.mapped {
		return
	}
	for _, row := range rows {
		storage.Prefetch(f.storedRow(row))
	}
}

// guard calls read, which may read stored, and fails if the file has changed under that.
func (f *feed) guard(read func() error) error {
	if f.file == nil {
		return read()
	}
	return f.file.Guard(read)
}

// checkItems is eachItem for the rows that are held out too.
func (f *feed) checkItems(s *Set, check func(row int, item array.Array) error) error {
	if err := f.eachItem(s, check); err != nil || s.held == nil {
		return err
	}
	return f.eachItem(s.held, check)
}

func (f *feed) eachItem(s *Set, visit func(row int, item array.Array) error) error {
	return f.guard(func() error {
		for i := range s.len {
			item, err := f.item(s.row(i))
			if err == nil {
				err = visit(s.row(i), item)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *feed) gather(to array.Array, rows []int) error {
	if f.stored.Data == nil {
		return f.gatherPictures(to, rows)
	}
	return f.guard(func() error {
		for i, row := range rows {
			if err := f.put(to, i, array.Array{DType: f.stored.DType, Data: f.storedRow(row)}, row); err != nil {
				return err
			}
		}
		return nil
	})
}

// put makes item, which is that row of the file, the ith of a batch.
func (f *feed) put(batch array.Array, i int, item array.Array, row int) error {
	size := f.itemLen * f.DType.Size()
	to := array.Array{DType: f.DType, Data: batch.Data[i*size:][:size]}
	convert(to, item, f.scaling)
	if f.mayOverflow() {
		return f.checkOverflow(to, item, row)
	}
	return nil
}
