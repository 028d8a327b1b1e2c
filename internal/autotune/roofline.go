package autotune

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/jit"
	"github.com/latte/latte/templates"
)

// Peak is billions of operations, and of bytes to and from main memory, a second.
type Peak struct{ GFLOPS, GBPerSecond float64 }

// Share returns how near some work, done in a given time, comes to the first limit that it would meet, and names that limit.
func (p Peak) Share(flops, bytes int64, took time.Duration) (share float64, bound string) {
	if p.GFLOPS == 0 {
		return 0, "unknown"
	}
	compute, memory := float64(flops)/p.GFLOPS, float64(bytes)/p.GBPerSecond // in nanoseconds
	if bound = "compute"; memory > compute {
		bound = "memory"
	}
	return max(compute, memory) / float64(max(took, 1)), bound
}

// Machine is what is measured.
type Machine struct {
	// Hardware is the key of its records.
	Hardware string
	Backend  compiler.Backend
	Device   plan.Device
	Float    ir.DType
	// Threads is 0 for any device but the host's cores.
	Threads int
}

// burstsFor is how long each limit is probed. The best burst counts, since other work can only slow one.
const burstsFor = 150 * time.Millisecond

// noise is the factor by which a measurement must beat the record to replace it, so that reports stay comparable.
const noise = 1.05

// Peak returns the best that the machine has ever been measured to do. It measures each time, since
// nothing tells for sure that a record was not made beside other work, or on a throttled processor.
func (m Machine) Peak(ctx context.Context) (Peak, error) {
	now, err := m.measure(ctx)
	if err != nil {
		return Peak{}, fmt.Errorf("measuring the machine's peak: %w", err)
	}
	return recordPeak(m.Hardware, now), nil
}

// recordPeak raises the hardware's record to each limit that now clearly beats, and returns it.
func recordPeak(hardware string, now Peak) Peak {
	const key = "gflops gb_per_second"
	table := Records{Kind: peaks, Hardware: hardware}
	var old Peak
	_, _ = fmt.Sscan(table.Read()[key], &old.GFLOPS, &old.GBPerSecond) // no record is one of zeros
	higher := func(old, now float64) float64 {
		if now > noise*old {
			return now
		}
		return old
	}
	p := Peak{higher(old.GFLOPS, now.GFLOPS), higher(old.GBPerSecond, now.GBPerSecond)}
	if p != old {
		_ = table.Update(map[string]string{key: fmt.Sprint(p.GFLOPS, p.GBPerSecond)}) // a read-only cache only forgets it
	}
	return p
}

func (m Machine) measure(ctx context.Context) (p Peak, err error) {
	switch {
	case m.Threads == 0:
		p.GFLOPS, err = m.product(ctx)
	case m.Float == ir.F64:
		p.GFLOPS, err = multiplyAdds[float64](ctx, m.Threads)
	default:
		p.GFLOPS, err = multiplyAdds[float32](ctx, m.Threads)
	}
	if err == nil {
		p.GBPerSecond, err = m.bandwidth(ctx)
	}
	return p, err
}

// best returns the highest rate of some bursts, in things a nanosecond.
func best(ctx context.Context, burst func() (float64, error)) (rate float64, err error) {
	for n, begin := 0, time.Now(); n < 3 || time.Since(begin) < burstsFor; n++ {
		latest, err := burst()
		rate = max(rate, latest)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return 0, err
		}
	}
	return rate, nil
}

// multiplyAdds keeps every thread's vector units busy, with no memory traffic.
func multiplyAdds[T jit.Float](ctx context.Context, threads int) (float64, error) {
	const path, rounds = "jit/peak.c", 1 << 20
	source, err := templates.FS.ReadFile(path)
	if err != nil {
		return 0, err
	}
	kernel, err := jit.Parse(path, string(source))
	if err == nil {
		kernel, err = kernel.With(jit.Holes{"chains": host.OwnCPU().Registers * 3 / 4})
	}
	if err == nil {
		err = kernel.Compile(ctx, []T{0}, 1, rounds)
	}
	if err != nil {
		return 0, err
	}
	return best(ctx, func() (float64, error) {
		var running sync.WaitGroup
		start, operations := time.Now(), 0.0
		counts, failures := make([]T, threads), make([]error, threads)
		for n := range threads {
			running.Go(func() { failures[n] = kernel.Call(counts[n:n+1], 1, rounds) })
		}
		running.Wait()
		for _, count := range counts {
			operations += 2 * float64(count)
		}
		return operations / float64(time.Since(start)), errors.Join(failures...)
	})
}

// product takes a large matrix product for a device's peak, since that is what reaches its tensor cores.
// It grows until it is long enough to time.
func (m Machine) product(ctx context.Context) (rate float64, err error) {
	const largest, longEnough = 4096, 2 * time.Millisecond
	for size := 256; ; size *= 4 {
		a, b := ir.NewTensor(ir.Input, "a", m.Float, size, size), ir.NewTensor(ir.Input, "b", m.Float, size, size)
		builder, operations := ir.NewBuilder(&ir.Program{}, m.Float), 2*float64(size)*float64(size*size)
		c := builder.Reduce("c", ir.Sum, a.Lengths(), ir.Dims(size), func(i, k []ir.Index) *ir.Expr { return a.At(i[0], k[0]).Mul(b.At(i[1], k[0])) })
		if rate, err = m.rate(ctx, builder.Program(), c, operations); err != nil || size == largest || operations/rate > float64(longEnough) {
			return rate, err
		}
	}
}

// bandwidth sums four arrays, which together are far larger than the caches, into a fifth. Kernels too read more than they write.
func (m Machine) bandwidth(ctx context.Context) (float64, error) {
	const bytes, terms = 64 << 20, 4
	length := bytes / m.Float.Size()
	a, builder := ir.NewTensor(ir.Input, "a", m.Float, terms, length), ir.NewBuilder(&ir.Program{}, m.Float)
	sum := builder.Map("sum", ir.Dims(length), func(i []ir.Index) *ir.Expr {
		sum := a.At(ir.Fixed(0), i[0])
		for n := 1; n < terms; n++ {
			sum = sum.Add(a.At(ir.Fixed(n), i[0]))
		}
		return sum
	})
	return m.rate(ctx, builder.Program(), sum, (terms+1)*bytes)
}

// rate runs a program that does so many things to compute its result.
func (m Machine) rate(ctx context.Context, p *ir.Program, result *ir.Tensor, things float64) (_ float64, err error) {
	p.Outputs = []ir.Output{{Name: result.Name(), Tensor: result}}
	planned, err := compiler.Compile(p, m.Backend, compiler.Options{})
	if err != nil {
		return 0, err
	}
	executable, err := m.Device.Load(ctx, planned)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, executable.Close()) }()
	if err := executable.Setup(nil); err != nil {
		return 0, err
	}
	instance, err := executable.NewInstance()
	if err != nil {
		return 0, err
	}
	if remote, is := instance.(plan.Remote); is {
		remote.Hold(true)
	}
	for n, b := range planned.Buffers {
		if b.Space == plan.Input || b.Space == plan.Output {
			err = errors.Join(err, instance.Bind(n, ones(b)))
		}
	}
	if err != nil {
		return 0, err
	}
	return best(ctx, func() (float64, error) {
		// Only the longest launch counts: any others prepare its operands.
		times := make([]time.Duration, len(planned.Launches))
		err := instance.Profile(planned.Step(), times)
		return things / float64(slices.Max(times)), err
	})
}

// ones fills a buffer's memory, since pages that were never written are all one page.
func ones(b plan.Buffer) []byte {
	a := array.New(b.DType, b.Shape...)
	a.Set(0, 1)
	for filled := b.DType.Size(); filled < len(a.Data); filled *= 2 {
		copy(a.Data[filled:], a.Data[:filled])
	}
	return a.Data
}
