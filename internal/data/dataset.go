// Package data feeds a net's inputs from files, a batch at a time.
//
// Values stay in the type that their file has, mapped or spilled to disk if they are many,
// and are converted and scaled as each batch is gathered.
package data

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/ir"
)

// Input is one input of a net, and where its values come from.
type Input struct {
	Name string
	// Shape is that of one item. A negative size is taken from the data.
	Shape  []int
	DType  ir.DType
	Source Source
}

// Set is the rows of data for some inputs. It may be read by several goroutines.
type Set struct {
	feeds   []*feed
	len     int
	dropped []int // the rows of the files that are left out, in order

	holdOut  float64
	held     *Set  // the rows for validation
	chosen   []int // the rows of the files that are this set's, if they have been split
	borrowed bool  // the feeds are another set's
}

// Open opens and checks the data of every input. For training data learned is nil;
// for other data it is the training set's, and inputs that it lacks are learned afresh.
func Open(inputs []Input, learned Learned) (*Set, error) {
	s := &Set{}
	if err := s.open(inputs, learned); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Set) open(inputs []Input, learned Learned) error {
	if len(inputs) == 0 {
		return errors.New("no input has data")
	}
	for _, in := range inputs {
		f := &feed{Input: in, encoding: learned[in.Name]}
		s.feeds = append(s.feeds, f)
		if err := f.open(inputs, s.feeds); err != nil {
			return f.blame(err)
		}
	}
	if err := s.chooseRows(); err != nil {
		return err
	}
	if err := s.split(); err != nil {
		return err
	}
	for _, f := range s.feeds {
		if err := f.prepare(s); err != nil {
			return f.blame(err)
		}
	}
	return nil
}

// chooseRows leaves out, for every input, the rows that any input dropped.
func (s *Set) chooseRows() error {
	first := s.feeds[0]
	var dropped []int
	for _, f := range s.feeds {
		if f.rows != first.rows {
			return fmt.Errorf("input %q has %d rows in %s, but input %q has %d in %s",
				first.Name, first.rows, first.origin(), f.Name, f.rows, f.origin())
		}
		dropped = append(dropped, f.dropped...)
	}
	slices.Sort(dropped)
	s.dropped = slices.Compact(dropped)
	s.len = first.rows - len(s.dropped)
	if s.len == 0 {
		return fmt.Errorf("%s: this row and every other lacks a value, so none is left", s.FirstDropped())
	}
	return nil
}

// row returns the row of the files that is the set's ith.
func (s *Set) row(i int) int {
	if s.chosen != nil {
		return s.chosen[i]
	}
	// dropped[k]-k rows are kept before dropped[k].
	return i + sort.Search(len(s.dropped), func(k int) bool { return s.dropped[k]-k > i })
}

// outgrowsMemory reports whether the mapped data is too large to count on its staying in memory.
func (s *Set) outgrowsMemory() bool {
	size := 0
	for _, f := range s.feeds {
		if f.mapped {
			size += len(f.stored.Data)
		}
	}
	return size > 0 && int64(size) > host.AvailableMemory()/2
}

// Len returns the number of rows.
func (s *Set) Len() int { return s.len }

// ItemShape returns the shape of an item of the ith input, with its open sizes settled.
func (s *Set) ItemShape(i int) []int { return s.feeds[i].itemShape() }

// Dropped returns the number of rows left out for lack of a value.
func (s *Set) Dropped() int { return len(s.dropped) }

// FirstDropped names the file and line of the first row that was left out. There must be one.
func (s *Set) FirstDropped() string { return s.firstToDrop().place(s.dropped[0]) }

func (s *Set) firstToDrop() *feed {
	lacksIt := func(f *feed) bool { return len(f.dropped) > 0 && f.dropped[0] == s.dropped[0] }
	return s.feeds[slices.IndexFunc(s.feeds, lacksIt)]
}

// DescribeDropped says how many rows were left out, and why. There must be one.
func (s *Set) DescribeDropped() string {
	why := "rows lack a value"
	if s.firstToDrop().folder != nil {
		why = "pictures cannot be read"
	}
	return fmt.Sprintf("%d of %d %s, and are left out; the first is %s", s.Dropped(), s.feeds[0].rows, why, s.FirstDropped())
}

// Learned returns the label names, columns and scaling in use.
func (s *Set) Learned() Learned {
	learned := Learned{}
	for _, f := range s.feeds {
		if !f.encoding.isEmpty() {
			learned[f.Name] = f.encoding
		}
	}
	return learned
}

// Warnings says where data was not prepared as the user might expect.
func (s *Set) Warnings() (warnings []string) {
	for _, f := range s.feeds {
		if f.DType.IsFloat() && f.encoding.Scales() && f.scaling == nil {
			warnings = append(warnings, fmt.Sprintf("%s holds floats, so input %q takes it as it is, without the scaling of the training data", f.origin(), f.Name))
		}
	}
	return warnings
}

// CheckRange returns an error, naming the file, row and value, unless
// every value of the named input, held out or not, is a whole number from lo to hi-1.
func (s *Set) CheckRange(input string, lo, hi int) error {
	i := slices.IndexFunc(s.feeds, func(f *feed) bool { return f.Name == input })
	if i < 0 {
		return fmt.Errorf("input %q has no data", input)
	}
	return s.feeds[i].blame(s.feeds[i].checkRange(s, float64(lo), float64(hi)))
}

// All returns every row of each input, in the order given to Open. The arrays outlive the set.
func (s *Set) All() ([]array.Array, error) {
	rows := make([]int, s.len)
	for i := range rows {
		rows[i] = s.row(i)
	}
	arrays := s.newArrays(s.len)
	return arrays, s.gather(arrays, rows, nil)
}

// Aligned is All with an item for every row of the files: one that was left out is NaN throughout.
func (s *Set) Aligned() ([]array.Array, error) {
	kept, err := s.All()
	if err != nil || s.Dropped() == 0 {
		return kept, err
	}
	arrays := s.newArrays(s.len + s.Dropped())
	for i, f := range s.feeds {
		if !f.DType.IsFloat() {
			return nil, f.blame(fmt.Errorf("%s: the row lacks a value, and integers have no NaN to stand for it", s.FirstDropped()))
		}
		for element := range arrays[i].Len() {
			arrays[i].Set(element, math.NaN())
		}
		size := f.itemLen * f.DType.Size()
		for from := range s.len {
			copy(arrays[i].Data[s.row(from)*size:], kept[i].Data[from*size:][:size])
		}
	}
	return arrays, nil
}

func (s *Set) newArrays(rows int) []array.Array {
	arrays := make([]array.Array, len(s.feeds))
	for i, f := range s.feeds {
		arrays[i] = array.New(f.DType, append([]int{rows}, f.itemShape()...)...)
	}
	return arrays
}

func (s *Set) prefetch(rows []int) {
	for _, f := range s.feeds {
		f.prefetch(rows)
	}
}

// gather fills the start of each array with the given rows of the files, and the rest with zeros.
// Pictures are augmented only if there are draws, one for each row.
func (s *Set) gather(arrays []array.Array, rows []int, draws []*draw) (err error) {
	for i, f := range s.feeds {
		if f.window != nil {
			err = f.gatherWindows(arrays[i], rows, draws)
		} else {
			err = f.gather(arrays[i], rows)
		}
		if err != nil {
			return f.blame(err)
		}
		clear(arrays[i].Data[len(rows)*array.Array{Shape: f.itemShape()}.Len()*f.DType.Size():])
	}
	return nil
}

// Close releases the files. Every Batches of the set must be closed first.
func (s *Set) Close() error {
	if s.borrowed {
		return nil
	}
	var err error
	for _, f := range s.feeds {
		err = errors.Join(err, f.close())
	}
	return err
}
