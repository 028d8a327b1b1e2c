package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/plan"
)

// space is the memory of the Derived, the Arena or the Local buffers.
type space struct {
	blocks    []block
	addresses map[int]Address // by buffer
}

// window is a stretch of a space that is one allocation.
type window struct {
	start, size int64
	buffers     []int
}

// windows covers the buffers of a space with stretches of at most most bytes, since a device may
// allow less in one allocation than it has. With most = 6:
//
//	offset  0 1 2 3 4 5 6 7 8 9
//	        a a a a c c c d d d      a and b lie in the window from 0 to 5,
//	        b b b b b                c and d in the one from 4 to 10
//
// A buffer lies whole in one window, at its own place. Buffers overlap only to save memory, so
// it does no harm that b and c no longer do. One that is too large gets a window to itself.
func windows(p *plan.Plan, which plan.Space, most int64) (all []window) {
	var buffers []int
	for i, b := range p.Buffers {
		if b.Space == which {
			buffers = append(buffers, i)
		}
	}
	slices.SortStableFunc(buffers, func(i, j int) int { return cmp.Compare(p.Buffers[i].Offset, p.Buffers[j].Offset) })
	for _, i := range buffers {
		b := &p.Buffers[i]
		n := slices.IndexFunc(all, func(w window) bool { return b.Offset+b.Bytes-w.start <= most })
		if n < 0 {
			n, all = len(all), append(all, window{start: b.Offset})
		}
		w := &all[n]
		w.size, w.buffers = max(w.size, b.Offset+b.Bytes-w.start), append(w.buffers, i)
	}
	return all
}

func (d *Device) newSpace(p *plan.Plan, which plan.Space, name string) (space, error) {
	most := d.largestBlock()
	if d.options.Apart {
		most = -1
	}
	s := space{addresses: map[int]Address{}}
	for _, w := range windows(p, which, most) {
		if d.options.Apart {
			name = fmt.Sprintf("%q", p.Buffers[w.buffers[0]].Name)
		}
		added, err := d.allocate(name, w.size)
		if err != nil {
			return space{}, errors.Join(err, s.free())
		}
		s.blocks = append(s.blocks, added)
		for _, i := range w.buffers {
			s.addresses[i] = added.Add(p.Buffers[i].Offset - w.start)
		}
	}
	return s, nil
}

func (s *space) free() (err error) {
	for i := range s.blocks {
		err = errors.Join(err, s.blocks[i].free())
	}
	return err
}
