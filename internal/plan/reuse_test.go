package plan

import (
	"maps"
	"slices"
	"testing"
)

// packing has the setup t = k0(v), r = k1(t), and s, u = k1(w), and a step that reads r, s and u.
func packing(first string) *Plan {
	p := &Plan{Setup: 3, Kernels: []Kernel{{Source: first}, {Source: "pack"}}, Launches: []Launch{
		{Args: []int{2, 0}, Writes: 1}, {Kernel: 1, Args: []int{3, 2}, Writes: 1}, {Kernel: 1, Args: []int{4, 5, 1}, Writes: 2}, {Args: []int{3, 4, 5}},
	}}
	for i, space := range []Space{Param, Param, Arena, Derived, Derived, Derived} {
		p.Buffers = append(p.Buffers, Buffer{Name: "vwtrsu"[i : i+1], Space: space, Bytes: 100})
	}
	return p
}

func TestDigestsFollowAllThatABufferIsMadeOf(t *testing.T) {
	renamed := packing("cast")
	renamed.Buffers[1].Name = "other"
	want := packing("cast").Digests()
	for changed, got := range map[string]map[int]Digest{"": packing("cast").Digests(), "r": packing("scale").Digests(), "su": renamed.Digests()} {
		differ := ""
		for i := 3; i < 6; i++ {
			if got[i] != want[i] {
				differ += "vwtrsu"[i : i+1]
			}
		}
		if differ != changed || len(got) != 3 || got[4] == got[5] {
			t.Errorf("%q differ, want %q, among %x", differ, changed, got)
		}
	}
}

func TestRemainderWritesNothingThatIsHeld(t *testing.T) {
	for _, c := range []struct {
		held, stays []int
		steps       []Range
		bytes       int64
	}{
		{[]int{3}, []int{3}, []Range{{2, 3}}, 256},
		{[]int{4, 5}, []int{4, 5}, []Range{{0, 1}, {1, 2}}, 128},
		{[]int{3, 4}, []int{3}, []Range{{2, 3}}, 256},
		{[]int{3, 4, 5}, []int{3, 4, 5}, nil, 0},
	} {
		held := map[int]bool{}
		for _, buffer := range c.held {
			held[buffer] = true
		}
		rest := Remainder(packing("cast"), held)
		stays, steps := slices.Sorted(maps.Keys(held)), slices.Collect(rest.SetupSteps())
		if !slices.Equal(stays, c.stays) || !slices.Equal(steps, c.steps) || rest.DerivedBytes != c.bytes {
			t.Errorf("holding %v keeps %v, runs %v and needs %d bytes", c.held, stays, steps, rest.DerivedBytes)
		}
	}
}
