package explain

import (
	"cmp"
	"strings"
	"time"

	"github.com/latte/latte/internal/plan"
)

// launch is one call of a kernel, or all its calls in a loop.
type launch struct {
	// Number counts the step's launches from 1, and then those of the setup.
	Number int
	Setup  bool
	// Form is the kind of code, such as "gemm", and Colour the class that draws it.
	Form, Colour string
	KernelIndex  int
	Kernel       *plan.Kernel
	Layers       []string
	Results      []string // the names of what it writes
	Arguments    []argument
	Calls        int64
	FLOPs, Bytes int64
	Time         time.Duration
	// Share is of the time of all launches, and Bar in percent of the longest's. Start is where it begins, in percent of the step.
	Share, Bar, Start, Width float64
}

type argument struct {
	*plan.Buffer
	Place   string
	Written bool
}

var places = map[plan.Space]string{
	plan.Input: "input", plan.Output: "output", plan.Param: "parameter", plan.Constant: "constant",
	plan.Derived: "packed", plan.Arena: "arena", plan.Local: "per thread", plan.State: "state",
}

// colours has a class for the commonest forms. The rest share one.
var colours = map[string]string{"gemm": "product", "conv": "product", "reduce": "reduce", "map": "map"}

// describeLaunches returns the plan's launches, in its order.
func describeLaunches(r *Report) []*launch {
	p := r.Plan
	launches := make([]*launch, len(p.Launches))
	total, longest := time.Duration(1), time.Duration(1)
	for _, t := range r.Times {
		total, longest = total+t, max(longest, t)
	}
	start := 0.0
	for i := range launches {
		l := describeLaunch(p, i)
		l.Time = r.Times[i]
		l.Share, l.Bar = float64(l.Time)/float64(total), 100*float64(l.Time)/float64(longest)
		l.Start, l.Width = start, 100*l.Share
		launches[i], start = l, start+l.Width
	}
	return launches
}

func describeLaunch(p *plan.Plan, i int) *launch {
	call, calls := p.Launches[i], int64(p.LoopOf(i).Count)
	k := &p.Kernels[call.Kernel]
	l := &launch{
		Number: launchNumber(p, i), Setup: i < p.Setup, KernelIndex: call.Kernel, Kernel: k, Layers: call.Layers,
		Calls: calls, FLOPs: calls * k.FLOPs, Bytes: calls * k.Traffic,
	}
	family, _, _ := strings.Cut(k.Symbol, "_")
	l.Form, l.Colour = k.Symbol[:max(len(family), strings.LastIndex(k.Symbol, "_"))], cmp.Or(colours[family], "other")
	for n, arg := range call.Args {
		l.Arguments = append(l.Arguments, argument{&p.Buffers[arg], places[p.Buffers[arg].Space], n < call.Writes})
		if n < call.Writes {
			l.Results = append(l.Results, p.Buffers[arg].Name)
		}
	}
	return l
}

// launchNumber returns the Number of the plan's i'th launch.
func launchNumber(p *plan.Plan, i int) int {
	if i < p.Setup {
		return len(p.Launches) - p.Setup + i + 1
	}
	return i - p.Setup + 1
}
