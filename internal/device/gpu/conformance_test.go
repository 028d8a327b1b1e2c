package gpu_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

func TestParametersLastFromStepToStep(t *testing.T) {
	conform(t, func(r *rig, n int) {
		l, x, y := r.learner(n), filled(n, 3), filled(n, 0)
		in := r.instance(l, map[int][]float32{l.x: x, l.y: y})
		r.step(in)
		r.want("first y", y, 6)
		copy(x, filled(n, 4))
		r.step(in)
		r.want("y after x changed in place", y, 20)
		r.must(l.Fetch())
		r.want("w", l.w, 9)

		other := filled(n, 10)
		r.must(l.Setup(map[string][]byte{"w": array.Bytes(other)}))
		r.must(in.Run(plan.Range{End: 1}))
		r.must(l.Fetch())
		r.want("y with new weights", y, 40)
		r.want("w with no update", other, 10)
	})
}

func TestSetupDerivesFromParametersAndConstants(t *testing.T) {
	conform(t, func(r *rig, n int) {
		w, c, temporary := r.buffer(plan.Param, "w", n), r.buffer(plan.Constant, "c", n), r.buffer(plan.Arena, "t", n)
		packed, y := r.buffer(plan.Derived, "packed", n), r.buffer(plan.Output, "y", n)
		r.plan.Buffers[c].Data, r.plan.Setup = array.Bytes(filled(n, 5)), 2
		r.launch(multiply, temporary, w, c)
		r.launch(add, packed, temporary, c)
		r.launch(add, y, packed, packed)
		got, e := filled(n, 0), r.load(map[string][]byte{"w": array.Bytes(filled(n, 2))})
		in := r.instance(e, map[int][]float32{y: got})
		r.step(in)
		r.want("y", got, 30)
		r.must(e.Setup(map[string][]byte{"w": array.Bytes(filled(n, 3))}))
		r.step(in)
		r.want("y after another setup", got, 40)
	})
}

func TestLoopsRunInOrder(t *testing.T) {
	onEach(t, everyBackend, gpu.Options{Guard: true}, func(r *rig) {
		sum, y := r.buffer(plan.Arena, "sum", small), r.buffer(plan.Output, "y", small)
		r.launch("a[i] = 0", sum)
		for range 3 {
			r.launch("a[i] = 10 * a[i] + step + 1", sum)
		}
		r.launch(add, y, sum, sum)
		r.plan.Loops = []plan.Loop{
			{Range: plan.Range{First: 1, End: 2}, Count: 3},
			{Range: plan.Range{First: 2, End: 3}, Count: 0},
			{Range: plan.Range{First: 3, End: 4}, Count: 3, Reverse: true},
		}
		got := filled(small, 0)
		in := r.instance(r.load(nil), map[int][]float32{y: got})
		for range 2 {
			r.step(in)
			r.want("y", got, 2*123321)
		}
	})
}

// tangle adds random launches over pairs of buffers that share memory, and returns what a serial run leaves in y.
func (r *rig) tangle(n, launches int, statement string) (y int, want float32) {
	const places = 12
	random, one := rand.New(rand.NewPCG(1, 2)), r.buffer(plan.Constant, "one", n)
	r.plan.Buffers[one].Data = array.Bytes(filled(n, 1))
	var names [places][2]int
	var values [places]float32
	for i := range names {
		names[i][0] = r.buffer(plan.Arena, "t", n)
		r.plan.Buffers = append(r.plan.Buffers, r.plan.Buffers[names[i][0]])
		names[i][1], values[i] = names[i][0]+1, 2
		r.launch(statement, names[i][0], one, one)
	}
	for range launches {
		a, b := random.IntN(places), random.IntN(places)
		r.launch(statement, names[a][random.IntN(2)], names[b][random.IntN(2)], one)
		values[a] = values[b] + 1
	}
	for i := 1; i < places; i++ {
		r.launch(statement, names[0][0], names[0][1], names[i][0])
		values[0] += values[i]
	}
	y = r.buffer(plan.Output, "y", n)
	r.launch(statement, y, names[0][1], one)
	return y, values[0] + 1
}

func TestBranchesGiveWhatASerialRunDoes(t *testing.T) {
	onEach(t, everyBackend, gpu.Options{Guard: true}, func(r *rig) {
		y, want := r.tangle(large, 60, add)
		got := filled(large, 0)
		in := r.instance(r.load(nil), map[int][]float32{y: got})
		for range 3 {
			r.step(in)
			r.want("y", got, want)
		}
	})
}

func TestProfileTimesEachLaunch(t *testing.T) {
	onEach(t, everyBackend, gpu.Options{}, func(r *rig) {
		e, x, y := r.squarer(large)
		got, times := filled(large, 0), make([]time.Duration, 2)
		in := r.instance(e, map[int][]float32{x: filled(large, 3), y: got})
		r.must(in.Profile(r.plan.Step(), times))
		first := [2]time.Duration(times)
		r.must(in.Profile(r.plan.Step(), times))
		if r.want("y", got, 12); first[0] <= 0 || first[1] <= 0 || times[0] <= first[0] || times[1] <= first[1] {
			r.Errorf("the times were %v and then %v", first, times)
		}
	})
}

func TestEmptyBuffersAndRanges(t *testing.T) {
	onEach(t, everyBackend, gpu.Options{}, func(r *rig) {
		e, x, y := r.squarer(0)
		in := r.instance(e, map[int][]float32{x: nil, y: nil})
		r.step(in)
		r.must(in.Run(plan.Range{}))
	})
}

func TestMisuseIsAnError(t *testing.T) {
	onEach(t, everyBackend, gpu.Options{}, func(r *rig) {
		l := r.learner(small)
		in := r.instance(l, nil)
		testenv.WantError(r, in.Run(r.plan.Step()), "no memory is bound")
		testenv.WantError(r, in.Bind(l.x, make([]byte, 8)), `"x"`, "28 bytes, not 8")
		testenv.WantError(r, in.Bind(2, nil), "neither an input nor an output")
		testenv.WantError(r, in.Run(plan.Range{End: 3}), "not among")
		testenv.WantError(r, in.Profile(r.plan.Step(), nil), "cannot keep the times")
		testenv.WantError(r, l.Setup(nil), `"w" has no value`)
		r.must(l.Close())
		testenv.WantError(r, in.Run(r.plan.Step()), "closed")
		testenv.WantError(r, l.Fetch(), "closed")
		r.must(in.Close())
	})
}

func TestGuardsCatchAStrayWrite(t *testing.T) {
	onEach(t, everyBackend, gpu.Options{Guard: true}, func(r *rig) {
		r.launch("a[i + 16] = 1", r.buffer(plan.Arena, "t", small))
		testenv.WantError(r, r.instance(r.load(nil), nil).Run(r.plan.Step()), "wrote past the end of the arena")
	})
}
