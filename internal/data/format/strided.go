package format

import (
	"fmt"

	"github.com/latte/latte/internal/data/storage"
)

// A view that repeats elements may have maxRepeated, or as many as are stored if that is more.
const maxRepeated = 1 << 24

// view picks an array out of stored elements. The offset and the strides count elements.
type view struct {
	offset         int
	shape, strides []int
}

// rowMajor returns the elements of a view in row-major order. It shares data's memory if they are stored so.
func rowMajor(store *storage.Spill, data []byte, t storage.Scalar, v view) ([]byte, error) {
	total, err := t.Bytes(v.shape)
	if err != nil || total == 0 {
		return nil, err
	}
	size := t.Size()
	if err := v.check(len(data)/size, total/size); err != nil {
		return nil, err
	}
	// The last axes, as far as they are contiguous, are copied as one run.
	outer, run := len(v.shape), 1
	for outer > 0 && (v.shape[outer-1] == 1 || v.strides[outer-1] == run) {
		outer, run = outer-1, run*v.shape[outer-1]
	}
	if outer == 0 {
		return data[v.offset*size:][:total], nil
	}
	w, index := store.Create(total), make([]int, outer)
	for to, from := 0, v.offset; to < total && w.Err() == nil; to += run * size {
		_, _ = w.Write(data[from*size:][:run*size])
		for axis := outer - 1; axis >= 0; axis-- {
			index[axis]++
			from += v.strides[axis]
			if index[axis] < v.shape[axis] {
				break
			}
			from -= index[axis] * v.strides[axis]
			index[axis] = 0
		}
	}
	return w.Finish()
}

// check makes sure that a view of count elements, at least one, stays within those that are stored.
func (v view) check(stored, count int) error {
	if limit := max(stored, maxRepeated); count > limit {
		return fmt.Errorf("its shape %v has more than the limit of %d elements for a storage of %d", v.shape, limit, stored)
	}
	room, fits := stored-1-v.offset, 0 <= v.offset && v.offset < stored && len(v.strides) == len(v.shape)
	for axis := 0; fits && axis < len(v.shape); axis++ {
		if steps, stride := v.shape[axis]-1, v.strides[axis]; steps > 0 {
			room, fits = room-steps*stride, 0 <= stride && stride <= room/steps
		}
	}
	if !fits {
		return fmt.Errorf("truncated or damaged: shape %v with strides %v from element %d does not fit a storage of %d", v.shape, v.strides, v.offset, stored)
	}
	return nil
}
