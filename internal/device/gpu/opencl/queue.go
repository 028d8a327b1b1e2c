package opencl

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/host"
)

// queue implements gpu.Queue. It runs calls in order, which satisfies every After.
type queue struct {
	device *device
	handle uintptr
}

const (
	queueProfiling = 1 << 1
	profilingStart = 0x1282
	profilingEnd   = 0x1283
)

func (d *device) newQueue(properties uintptr) (queue, error) {
	handle, err := clCreateCommandQueue.create(d.context, d.id, properties)
	return queue{d, handle}, err
}

func (d *device) NewQueue() (gpu.Queue, error) {
	q, err := d.newQueue(0)
	if err != nil {
		return nil, err
	}
	return q, nil
}

func (q queue) Upload(to gpu.Address, from []byte) error {
	return clEnqueueWriteBuffer.quick(q.handle, to.Base, 0, uintptr(to.Offset), uintptr(len(from)), host.Address(from), 0, 0, 0)
}

func (q queue) Download(to []byte, from gpu.Address) error {
	return clEnqueueReadBuffer.quick(q.handle, from.Base, 0, uintptr(from.Offset), uintptr(len(to)), host.Address(to), 0, 0, 0)
}

func (q queue) Copy(to, from gpu.Address, bytes int64) error {
	return clEnqueueCopyBuffer.quick(q.handle, from.Base, to.Base, uintptr(from.Offset), uintptr(to.Offset), uintptr(bytes), 0, 0, 0)
}

func (q queue) Fill(to gpu.Address, bytes int64, value byte) error {
	return clEnqueueFillBuffer.call(q.handle, to.Base, uintptr(unsafe.Pointer(&value)), 1, uintptr(to.Offset), uintptr(bytes), 0, 0, 0)
}

func (q queue) Wait() error { return clFinish.quick(q.handle) }

func (q queue) Close() error { return errors.Join(q.Wait(), clReleaseCommandQueue.call(q.handle)) }

// recording implements gpu.Recording. OpenCL 1.2 has no graphs, so it queues each call.
type recording struct {
	// Profiling slows a queue, so a timed recording runs on a queue of its own, while its owner's is idle.
	owner, queue queue
	kernels      map[int]uintptr // by launch, with every argument set
	commands     []command
	timed        bool
}

type command struct {
	*gpu.Call
	kernel        uintptr
	global, local uintptr
	repeated      bool // the kernel has other commands, with other steps
	event         uintptr
}

func (q queue) Record(calls []gpu.Call, timed bool) (gpu.Recording, error) {
	r, uses := &recording{owner: q, queue: q, kernels: map[int]uintptr{}, timed: timed}, map[int]int{}
	if timed {
		var err error
		if r.queue, err = q.device.newQueue(queueProfiling); err != nil {
			return nil, err
		}
	}
	for _, call := range calls {
		uses[call.Launch]++
	}
	for i := range calls {
		call, k := &calls[i], calls[i].Kernel
		if r.kernels[call.Launch] == 0 {
			if err := r.prepare(call); err != nil {
				return nil, errors.Join(fmt.Errorf("launching kernel %s: %w", k.Symbol, err), r.Close())
			}
		}
		r.commands = append(r.commands, command{
			Call: call, kernel: r.kernels[call.Launch], global: uintptr(k.Tasks * k.Threads), local: uintptr(k.Threads), repeated: uses[call.Launch] > 1,
		})
	}
	return r, nil
}

func (r *recording) prepare(call *gpu.Call) error {
	kernel, err := newKernel(call.Function, call.Kernel.Symbol)
	if err != nil {
		return err
	}
	r.kernels[call.Launch] = kernel
	var values []uintptr
	for _, address := range call.Args {
		values = append(values, address.Base, uintptr(address.Offset))
	}
	for i, value := range append(values, uintptr(call.Step)) {
		if err := clSetKernelArg.call(kernel, uintptr(i), word, uintptr(unsafe.Pointer(&value))); err != nil {
			return err
		}
	}
	return nil
}

func (r *recording) Start() error {
	if r.timed {
		return errors.Join(r.owner.Wait(), r.enqueueAll(), r.queue.Wait())
	}
	return r.enqueueAll()
}

func (r *recording) enqueueAll() error {
	for i := range r.commands {
		if err := r.enqueue(&r.commands[i]); err != nil {
			return fmt.Errorf("launching kernel %s: %w", r.commands[i].Kernel.Symbol, err)
		}
	}
	return clFlush.quick(r.queue.handle)
}

func (r *recording) enqueue(c *command) error {
	if c.repeated {
		if err := clSetKernelArg.quick(c.kernel, uintptr(2*len(c.Args)), word, uintptr(unsafe.Pointer(&c.Step))); err != nil {
			return err
		}
	}
	var event uintptr
	if r.timed {
		if err := c.releaseEvent(); err != nil {
			return err
		}
		event = uintptr(unsafe.Pointer(&c.event))
	}
	return clEnqueueNDRangeKernel.quick(r.queue.handle, c.kernel, 1, 0, uintptr(unsafe.Pointer(&c.global)), uintptr(unsafe.Pointer(&c.local)), 0, 0, event)
}

func (c *command) releaseEvent() error {
	event := c.event
	if c.event = 0; event == 0 {
		return nil
	}
	return clReleaseEvent.quick(event)
}

func (r *recording) AddTimes(times []time.Duration) error {
	var start, end time.Duration
	for _, c := range r.commands {
		err := errors.Join(
			clGetEventProfilingInfo.call(c.event, profilingStart, word, uintptr(unsafe.Pointer(&start)), 0),
			clGetEventProfilingInfo.call(c.event, profilingEnd, word, uintptr(unsafe.Pointer(&end)), 0))
		if err != nil {
			return err
		}
		times[c.Launch] += end - start
	}
	return nil
}

func (r *recording) Close() (err error) {
	if r.timed {
		err = r.queue.Close()
	}
	for i := range r.commands {
		err = errors.Join(err, r.commands[i].releaseEvent())
	}
	for _, kernel := range r.kernels {
		err = errors.Join(err, clReleaseKernel.call(kernel))
	}
	return err
}
