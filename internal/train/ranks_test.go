package train

import (
	"slices"
	"testing"

	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/train/distribute"
)

func TestBucketsLeaveAsSoonAsNoLoopIsCut(t *testing.T) {
	s := slots{spans: map[string]distribute.Span{"a": {Lo: 2, Hi: 4}, "b": {Lo: 4, Hi: 6}, "c": {Lo: 6, Hi: 8}, "d": {Lo: 8, Hi: 9}}}
	p := &plan.Plan{Setup: 1, Phases: []int{1, 8}, Loops: []plan.Loop{{Range: plan.Range{First: 3, End: 6}}}}
	for i, name := range []string{"packed", "d", "c", "other", "b", "other", "a", "$loss", "update"} {
		p.Buffers = append(p.Buffers, plan.Buffer{Name: name, Space: plan.Output})
		p.Launches = append(p.Launches, plan.Launch{Args: []int{i}, Writes: 1})
	}
	legs, update := s.legs(p, []distribute.Span{{Lo: 6, Hi: 9}, {Lo: 4, Hi: 6}, {Hi: 4}})
	var ends []int
	for _, l := range legs {
		ends = append(ends, l.launches.First, l.launches.End)
	}
	if ends = append(ends, update.First, update.End); !slices.Equal(ends, []int{1, 3, 3, 6, 6, 8, 8, 9}) {
		t.Errorf("the ranges are %v", ends)
	}
}
