package explain

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/plan"
)

// slowStep takes 100 ms, on a machine whose roof is a million FLOPs or bytes in a millisecond.
func slowStep() *Report {
	r := &Report{
		Plan: &plan.Plan{}, Roof: autotune.Peak{GFLOPS: 1, GBPerSecond: 1}, FLOPs: map[string]int64{"dense": 9, "<own>": 1, "pool": 2},
		Graph: &frontend.Graph{Layers: []frontend.Layer{{Name: "dense"}, {Name: "<own>", Position: "net.yaml:7", Neuron: "neurons.py:3"}, {Name: "relu"}, {Name: "pool"}}},
	}
	add := func(symbol string, flops, bytes int64, milliseconds []int, layers ...string) {
		for _, ms := range milliseconds {
			r.Plan.Launches, r.Times = append(r.Plan.Launches, plan.Launch{Kernel: len(r.Plan.Kernels), Layers: layers}), append(r.Times, time.Duration(ms)*time.Millisecond)
		}
		r.Plan.Kernels = append(r.Plan.Kernels, plan.Kernel{Symbol: symbol, FLOPs: flops, Traffic: bytes})
	}
	add("near_roof", 25e6, 0, []int{30}, "dense")
	add("streaming", 0, 10e6, []int{20}, "relu")
	add("small", 1, 1, []int{5}, "relu")
	add("repeated", 0, 0.5e6, []int{4, 6, 5}, "relu", "pool")
	add("slow", 0.6e6, 0, []int{30}, "dense", "<own>")
	return r
}

func TestBottlenecksAreLargeAndFarBelowTheirRoofs(t *testing.T) {
	r := slowStep()
	found := r.Bottlenecks()
	want := `[slow takes 30% of the step, at 2% of its compute roof: layer "<own>" at net.yaml:7, whose neuron is at neurons.py:3` +
		` repeated takes 15% of the step, at 10% of its memory roof: layer "pool"]`
	if got := fmt.Sprint(found); got != want || found[1].Launch != 5 {
		t.Errorf("got %s, launch %d", got, found[1].Launch)
	}
	var page strings.Builder
	if err := Write(&page, r); err != nil || !strings.Contains(page.String(), "layer &#34;&lt;own&gt;&#34; at net.yaml:7, whose neuron is at neurons.py:3") {
		t.Errorf("the page does not point out the neuron: %v", err)
	}
	for n := range r.Times {
		r.Times[n] /= 1000
	}
	if r.Roof = (autotune.Peak{GFLOPS: 1000, GBPerSecond: 1000}); r.Bottlenecks() != nil {
		t.Error("a step of 0.1 ms has bottlenecks")
	}
}
