package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/latte/latte/internal/frontend"
)

// A kernel is a bottleneck if its launches take largeShare of the step, at less than farBelow of their roof.
// But any kernel is far below its roof if it runs for less than leastTime, since starting it is then much of its cost.
const (
	largeShare = 0.1
	farBelow   = 0.25
	leastTime  = 50 * time.Microsecond
)

// Bottleneck is a kernel that takes a large share of the step, far below its roof.
type Bottleneck struct {
	Kernel string
	// Launch is the Number of its slowest launch, and Layer the one that does most in that.
	Launch int
	Layer  frontend.Layer
	// Share is of the step's time, and OfRoof of the limit that Bound names.
	Share, OfRoof float64
	Bound         string
}

func (b Bottleneck) String() string {
	text := fmt.Sprintf("%s takes %.0f%% of the step, at %.2g%% of its %s roof", b.Kernel, 100*b.Share, 100*b.OfRoof, b.Bound)
	if b.Layer.Name != "" {
		text += fmt.Sprintf(": layer %q", b.Layer.Name)
	}
	if b.Layer.Position != "" {
		text += " at " + b.Layer.Position
	}
	if b.Layer.Neuron != "" {
		text += ", whose neuron is at " + b.Layer.Neuron
	}
	return text
}

// Bottlenecks returns the step's bottlenecks, the slowest first. Without a Roof there are none.
func (r *Report) Bottlenecks() (found []Bottleneck) {
	if r.Roof.GFLOPS == 0 {
		return nil
	}
	byKernel := make([][]*launch, len(r.Plan.Kernels))
	for _, l := range describeLaunches(r)[r.Plan.Setup:] {
		byKernel[l.KernelIndex] = append(byKernel[l.KernelIndex], l)
	}
	for _, launches := range byKernel {
		var all launch
		for _, l := range launches {
			all.Time, all.Share, all.FLOPs, all.Bytes = all.Time+l.Time, all.Share+l.Share, all.FLOPs+l.FLOPs, all.Bytes+l.Bytes
		}
		if ofRoof, bound := r.Roof.Share(all.FLOPs, all.Bytes, all.Time); all.Share >= largeShare && ofRoof < farBelow && all.Time >= leastTime {
			slowest := slices.MaxFunc(launches, func(a, b *launch) int { return cmp.Compare(a.Time, b.Time) })
			found = append(found, Bottleneck{slowest.Kernel.Symbol, slowest.Number, r.mainLayer(slowest), all.Share, ofRoof, bound})
		}
	}
	slices.SortStableFunc(found, func(a, b Bottleneck) int { return cmp.Compare(b.Share, a.Share) })
	return found
}

// mainLayer returns the launch's layer with the most arithmetic. A neuron comes first, since its code is the user's to change.
func (r *Report) mainLayer(l *launch) (main frontend.Layer) {
	main.Name = cmp.Or(l.Layers...)
	most := int64(-1)
	for _, layer := range r.Graph.Layers {
		own, was := layer.Neuron != "", main.Neuron != ""
		if slices.Contains(l.Layers, layer.Name) && (own && !was || own == was && r.FLOPs[layer.Name] > most) {
			main, most = layer, r.FLOPs[layer.Name]
		}
	}
	return main
}
