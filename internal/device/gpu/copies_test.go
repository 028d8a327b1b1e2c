package gpu_test

import (
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/ir"
)

func TestWeightsStayOnTheDevice(t *testing.T) {
	onGPUs(t, func(r *rig) {
		var l *learner
		r.copies("setup", 1, 0, func() { l = r.learner(large) })
		in := r.instance(l, map[int][]float32{l.x: filled(large, 1), l.y: filled(large, 0)})
		r.copies("a fetch before any step", 0, 0, func() { r.must(l.Fetch()) })
		r.copies("two steps", 2, 2, func() { r.step(in); r.step(in) })
		r.want("w before the fetch", l.w, 2)
		r.copies("two fetches", 0, 1, func() { r.must(l.Fetch()); r.must(l.Fetch()) })
		r.want("w", l.w, 4)
	})
}

func TestWeightsThatOnlyTheSetupReadsLeaveTheDevice(t *testing.T) {
	onGPUs(t, func(r *rig) {
		w, packed := r.buffer(plan.Param, "w", large), r.buffer(plan.Derived, "packed", large)
		r.launch(add, packed, w, w)
		r.plan.Setup = 1
		e := r.load(map[string][]byte{"w": array.Bytes(filled(large, 1))})
		if held := r.remote.Usage().Bytes; held != 4*large {
			r.Errorf("the device holds %d bytes, want %d", held, 4*large)
		}
		testenv.WantError(r, r.instance(e, nil).Run(plan.Range{End: 1}), "part of the setup")
	})
}

func TestSmallInputsShareOneCopyWhenTheyChange(t *testing.T) {
	onGPUs(t, func(r *rig) {
		a, b, sum := r.buffer(plan.Input, "a", small), r.buffer(plan.Input, "b", small), r.buffer(plan.Output, "sum", small)
		product := r.buffer(plan.Output, "product", small)
		r.launch(add, sum, a, b)
		r.launch(multiply, product, a, b)
		values := map[int][]float32{a: filled(small, 2), b: filled(small, 3), sum: filled(small, 0), product: filled(small, 0)}
		in := r.instance(r.load(nil), values)
		back := map[string]int64{"cuda": 0, "opencl": 1}[r.backend] // CUDA's kernels write to the host
		r.copies("the first step", 1, back, func() { r.step(in) })
		r.copies("the same again", 0, back, func() { r.step(in) })
		copy(values[b], filled(small, 5))
		r.copies("a new input", 1, back, func() { r.step(in) })
		r.want("sum", values[sum], 7)
		r.want("product", values[product], 10)
	})
}

func TestHeldDataIsNotCopied(t *testing.T) {
	onGPUs(t, func(r *rig) {
		l, y := r.learner(large), filled(large, 0)
		in := r.instance(l, map[int][]float32{l.x: filled(large, 1), l.y: y}).(plan.Remote)
		in.Hold(true)
		r.copies("three steps", 1, 0, func() { r.step(in); r.step(in); r.step(in) })
		r.must(in.Bind(l.x, array.Bytes(filled(large, 2))))
		r.copies("a step after binding", 1, 0, func() { r.step(in) })
		in.Hold(false)
		r.copies("an ordinary step", 1, 1, func() { r.step(in) })
		r.want("y", y, 14)
	})
}

func TestTheNextBatchIsCopiedAhead(t *testing.T) {
	onGPUs(t, func(r *rig) {
		e, x, y := r.squarer(large)
		batch, got := filled(large, 1), filled(large, 0)
		in := r.instance(e, map[int][]float32{x: batch, y: got}).(plan.Remote)
		refill := func() [][]byte {
			copy(batch, filled(large, batch[0]+1))
			return [][]byte{array.Bytes(batch)}
		}
		r.copies("the first step", 2, 1, func() { r.must(in.RunAhead(r.plan.Step(), refill)) })
		r.want("the first y", got, 2)
		r.copies("the second", 1, 1, func() { r.must(in.RunAhead(r.plan.Step(), refill)) })
		r.want("the second y", got, 6)
		r.copies("the last", 0, 1, func() { r.step(in) })
		r.want("the last y", got, 12)

		r.must(in.RunAhead(r.plan.Step(), refill))
		r.must(in.Bind(x, array.Bytes(filled(large, 10))))
		r.step(in)
		r.want("y from another batch than was promised", got, 110)

		same := array.Bytes(filled(large, 4))
		r.must(in.Bind(x, same))
		r.copies("two steps on one batch", 1, 2, func() {
			r.must(in.RunAhead(r.plan.Step(), func() [][]byte { return [][]byte{same[:0]} }))
			r.must(in.Bind(x, same))
			r.step(in)
		})
		r.want("y from the same batch", got, 20)
	})
}

func TestAStepInPartsCopiesEachInputOnce(t *testing.T) {
	onGPUs(t, func(r *rig) {
		e, x, y := r.squarer(large)
		batch, got := filled(large, 0), filled(large, 0)
		in := r.instance(e, map[int][]float32{x: batch, y: got})
		for _, value := range []float32{2, 3} {
			copy(batch, filled(large, value))
			r.copies("the first part", 1, 0, func() { r.must(in.Run(plan.Range{End: 1})) })
			r.copies("the second", 0, 1, func() { r.must(in.Run(plan.Range{First: 1, End: 2})) })
			r.want("y", got, value*value+value)
		}
	})
}

func (r *rig) host(b *gpu.Buffer, access gpu.Access) []float32 {
	r.Helper()
	memory, err := b.Host(access)
	r.must(err)
	return array.View[float32](memory)
}

func (r *rig) newBuffer(n int) *gpu.Buffer {
	b, err := r.remote.NewBuffer(ir.F32, n)
	r.must(err)
	r.Cleanup(func() { r.must(b.Close()) })
	return b
}

func TestBuffersCopyOnlyWhenTheyMust(t *testing.T) {
	onGPUs(t, func(r *rig) {
		b := r.newBuffer(small)
		device := func(access gpu.Access) {
			_, err := b.Device(access)
			r.must(err)
		}
		copy(r.host(b, gpu.Write), filled(small, 3))
		if b.Residence() != gpu.OnHost || r.remote.Usage().Bytes != 0 {
			r.Errorf("a buffer that only the host has used: residence %d, usage %+v", b.Residence(), r.remote.Usage())
		}
		r.copies("reading on both sides", 1, 0, func() { device(gpu.Read); device(gpu.Read); r.host(b, gpu.Read) })
		r.copies("changing it on the device", 0, 1, func() { device(gpu.Read | gpu.Write); r.want("b", r.host(b, gpu.Read), 3) })
		r.copies("overwriting", 0, 0, func() { device(gpu.Write); r.host(b, gpu.Write); device(gpu.Write) })

		b = r.newBuffer(small)
		r.copies("zeros", 0, 1, func() { device(gpu.Read); r.want("a new buffer", r.host(b, gpu.Read), 0) })
		r.must(b.Close())
		_, err := b.Host(gpu.Read)
		testenv.WantError(r, err, "closed")
	})
}

func TestBuffersPassFromRunToRunOnTheDevice(t *testing.T) {
	for _, n := range []int{small, large} {
		onGPUs(t, func(r *rig) {
			e, x, y := r.squarer(n)
			in, value := r.instance(e, nil).(gpu.Instance), r.newBuffer(n)
			copy(r.host(value, gpu.Write), filled(n, 1))
			r.must(in.BindBuffer(x, value))
			r.must(in.BindBuffer(y, value))
			r.copies("three steps", 1, 0, func() { r.step(in); r.step(in); r.step(in) })
			r.want("the result", r.host(value, gpu.Read), 42)
			testenv.WantError(r, in.BindBuffer(x, r.newBuffer(n+1)), `"x"`, "but its buffer is")

			r.must(in.Bind(x, array.Bytes(filled(n, 0))))
			r.step(in)
			r.want("the result of zeros from the host", r.host(value, gpu.Read), 0)
		})
	}
}
