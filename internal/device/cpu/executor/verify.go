package executor

import (
	"fmt"
	"math"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/ir"
)

// maxBytes is beyond any machine, yet sums and multiples of it cannot overflow.
const maxBytes = 1 << 52

// Verify checks what C takes on trust: that indices are in range, that buffers
// lie within their spaces, and that loops do not overlap.
func Verify(p *plan.Plan) error {
	for _, check := range []func(*plan.Plan) error{verifySizes, verifyBuffers, verifyLoops, verifyLaunches} {
		if err := check(p); err != nil {
			return fmt.Errorf("invalid plan: %w", err)
		}
	}
	return nil
}

func verifySizes(p *plan.Plan) error {
	for _, size := range []int64{p.DerivedBytes, p.ArenaBytes, p.LocalBytes, p.ScratchBytes()} {
		if size < 0 || size > maxBytes {
			return fmt.Errorf("no machine has %d bytes of memory", size)
		}
	}
	for _, k := range p.Kernels {
		if k.Tasks < 0 || k.Tasks > maxTasks {
			return fmt.Errorf("kernel %s has %d tasks", k.Symbol, k.Tasks)
		}
	}
	return nil
}

func verifyBuffers(p *plan.Plan) error {
	spaces := map[plan.Space]int64{plan.Derived: p.DerivedBytes, plan.Arena: p.ArenaBytes, plan.Local: p.LocalBytes}
	for _, b := range p.Buffers {
		room, placed := spaces[b.Space]
		switch {
		case b.Space > plan.State || b.Bytes < 0 || b.DType > ir.Bool:
			return fmt.Errorf("buffer %q has a bad space, type or size", b.Name)
		case placed && (b.Offset < 0 || b.Offset%plan.Align != 0 || b.Bytes > room-b.Offset):
			return fmt.Errorf("buffer %q, of %d bytes at %d, is unaligned or outside its space of %d", b.Name, b.Bytes, b.Offset, room)
		case b.Space == plan.Constant && int64(len(b.Data)) != b.Bytes:
			return fmt.Errorf("constant %q has %d bytes, not %d", b.Name, len(b.Data), b.Bytes)
		}
	}
	return nil
}

func verifyLoops(p *plan.Plan) error {
	inLoop := make([]bool, len(p.Launches))
	for _, loop := range p.Loops {
		if loop.Limit != nil && (*loop.Limit < 0 || *loop.Limit >= len(p.Buffers) || p.Buffers[*loop.Limit].Space != plan.Arena || p.Buffers[*loop.Limit].Bytes != 8) {
			return fmt.Errorf("buffer %d cannot hold the limit of a loop", *loop.Limit)
		}
		if loop.First < 0 || loop.End < loop.First || loop.End > len(p.Launches) || loop.Count < 0 || loop.Count > maxTasks {
			return fmt.Errorf("a loop of %d steps over launches %d to %d is out of range", loop.Count, loop.First, loop.End)
		}
		for i := loop.First; i < loop.End; i++ {
			if inLoop[i] {
				return fmt.Errorf("launch %d is in two loops", i)
			}
			inLoop[i] = true
		}
	}
	return CheckRange(p, plan.Range{End: p.Setup})
}

func verifyLaunches(p *plan.Plan) error {
	parallel := make([]bool, len(p.Launches))
	for _, loop := range p.Loops {
		for i := loop.First; i < loop.End; i++ {
			parallel[i] = loop.Parallel
		}
	}
	for i, launch := range p.Launches {
		if launch.Kernel < 0 || launch.Kernel >= len(p.Kernels) {
			return fmt.Errorf("launch %d calls kernel %d of %d", i, launch.Kernel, len(p.Kernels))
		}
		for _, arg := range launch.Args {
			if arg < 0 || arg >= len(p.Buffers) {
				return fmt.Errorf("launch %d takes buffer %d of %d", i, arg, len(p.Buffers))
			}
			if p.Buffers[arg].Space == plan.Local && !parallel[i] {
				return fmt.Errorf("launch %d takes the local buffer %q outside a parallel loop", i, p.Buffers[arg].Name)
			}
		}
	}
	return nil
}

// CheckRange returns an error unless r lies within the plan and cuts no loop.
func CheckRange(p *plan.Plan, r plan.Range) error {
	if r.First < 0 || r.End < r.First || r.End > len(p.Launches) {
		return fmt.Errorf("launches %d to %d are not among the plan's %d", r.First, r.End, len(p.Launches))
	}
	for _, loop := range p.Loops {
		if loop.First < r.First && r.First < loop.End || loop.First < r.End && r.End < loop.End {
			return fmt.Errorf("launches %d to %d cut the loop from %d to %d", r.First, r.End, loop.First, loop.End)
		}
	}
	return nil
}

// Footprint returns the bytes that one run needs, counting the buffers that the caller is to provide.
func Footprint(p *plan.Plan, threads int) float64 {
	total := float64(p.DerivedBytes) + float64(p.ArenaBytes) + float64(threads)*(float64(p.LocalBytes)+float64(p.ScratchBytes()))
	for _, b := range p.Buffers {
		if b.Space <= plan.Constant {
			total += float64(b.Bytes)
		}
	}
	return total
}

// CheckMemory refuses a plan that cannot run once in the memory that is available.
func CheckMemory(p *plan.Plan, threads int) error {
	total := Footprint(p, threads)
	if total < smallPlan {
		return nil
	}
	if err := host.CheckMemory("the model", int64(min(total, math.MaxInt64/2))); err != nil {
		return fmt.Errorf("%w%s", err, LargestTensors(p))
	}
	return nil
}

// smallPlan is the size in bytes below which CheckMemory does not trouble the system.
const smallPlan = 1 << 20
