package cuda

import (
	"errors"
	"fmt"
	"structs"
	"time"
	"unsafe"

	"github.com/latte/latte/internal/device/gpu"
)

// graph implements gpu.Recording: all its calls are one launch.
type graph struct {
	stream     *stream
	executable uintptr
	// A timed graph has an event after each call, and three before the first to show what an event itself takes.
	events   []uintptr
	launches []int // of a timed graph's calls
}

// kernelNode and edge mirror CUDA_KERNEL_NODE_PARAMS_v2 and CUgraphEdgeData.
type (
	kernelNode struct {
		_           structs.HostLayout
		function    uintptr
		grid, block [3]uint32
		sharedBytes uint32
		arguments   **uintptr
		_           [3]uintptr
	}
	edge struct {
		_                      structs.HostLayout
		fromPort, toPort, kind uint8
		_                      [5]uint8
	}
)

func (s *stream) Record(calls []gpu.Call, timed bool) (gpu.Recording, error) {
	g, add := &graph{stream: s}, (*graph).addBranches
	if timed {
		add = (*graph).addTimed
	}
	err := s.card.do(func() (err error) {
		var draft uintptr
		if err := cuGraphCreate.call(uintptr(unsafe.Pointer(&draft)), 0); err != nil {
			return err
		}
		if err = add(g, draft, calls); err == nil {
			err = cuGraphInstantiate.call(uintptr(unsafe.Pointer(&g.executable)), draft, 0)
		}
		return errors.Join(err, cuGraphDestroy.call(draft))
	})
	if err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

func (g *graph) addBranches(draft uintptr, calls []gpu.Call) (err error) {
	nodes := make([]uintptr, len(calls))
	canStartEarly := g.stream.card.gpu.Capability >= 90 && cuGraphAddDependencies.Found()
	for i := range calls {
		var after, overlapped []uintptr
		for _, earlier := range calls[i].After {
			after = append(after, nodes[earlier])
		}
		if canStartEarly && calls[i].Kernel.Early {
			after, overlapped = nil, after
		}
		if nodes[i], err = addKernel(draft, &calls[i], after...); err != nil {
			return err
		}
		for _, node := range overlapped {
			programmatic := edge{fromPort: 1, kind: 1}
			err := cuGraphAddDependencies.call(draft, uintptr(unsafe.Pointer(&node)), uintptr(unsafe.Pointer(&nodes[i])), uintptr(unsafe.Pointer(&programmatic)), 1)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

const leadingEvents = 3

func (g *graph) addTimed(draft uintptr, calls []gpu.Call) error {
	node, err := g.addEvent(draft)
	for i := 1; i < leadingEvents && err == nil; i++ {
		node, err = g.addEvent(draft, node)
	}
	for i := 0; i < len(calls) && err == nil; i++ {
		g.launches = append(g.launches, calls[i].Launch)
		if node, err = addKernel(draft, &calls[i], node); err == nil {
			node, err = g.addEvent(draft, node)
		}
	}
	return err
}

func addKernel(draft uintptr, call *gpu.Call, after ...uintptr) (node uintptr, err error) {
	var arguments []*uintptr
	for _, address := range call.Args {
		arguments = append(arguments, new(pointer(address)))
	}
	arguments = append(arguments, new(uintptr(call.Step)))
	k := call.Kernel
	params := kernelNode{
		function: call.Function, grid: [3]uint32{uint32(k.Tasks), 1, 1}, block: [3]uint32{uint32(k.Threads), 1, 1},
		sharedBytes: uint32(k.Scratch), arguments: &arguments[0],
	}
	err = cuGraphAddKernelNode.call(uintptr(unsafe.Pointer(&node)), draft,
		uintptr(unsafe.Pointer(unsafe.SliceData(after))), uintptr(len(after)), uintptr(unsafe.Pointer(&params)))
	if err != nil {
		return 0, fmt.Errorf("launching kernel %s: %w", k.Symbol, err)
	}
	return node, nil
}

func (g *graph) addEvent(draft uintptr, after ...uintptr) (node uintptr, err error) {
	var event uintptr
	if err := cuEventCreate.call(uintptr(unsafe.Pointer(&event)), 0); err != nil {
		return 0, err
	}
	g.events = append(g.events, event)
	err = cuGraphAddEventRecordNode.call(uintptr(unsafe.Pointer(&node)), draft, uintptr(unsafe.Pointer(unsafe.SliceData(after))), uintptr(len(after)), event)
	return node, err
}

func (g *graph) Start() error {
	return g.stream.card.call(cuGraphLaunch, g.executable, g.stream.handle)
}

func (g *graph) AddTimes(times []time.Duration) error {
	return g.stream.card.do(func() error {
		idle, err := g.timeBefore(leadingEvents - 1)
		for i := 0; i < len(g.launches) && err == nil; i++ {
			var busy time.Duration
			busy, err = g.timeBefore(leadingEvents + i)
			times[g.launches[i]] += max(busy-idle, time.Nanosecond)
		}
		return err
	})
}

func (g *graph) timeBefore(event int) (time.Duration, error) {
	var milliseconds float32
	err := cuEventElapsedTime.call(uintptr(unsafe.Pointer(&milliseconds)), g.events[event-1], g.events[event])
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}

func (g *graph) Close() (err error) {
	if g.executable != 0 {
		err = g.stream.card.call(cuGraphExecDestroy, g.executable)
	}
	for _, event := range g.events {
		err = errors.Join(err, g.stream.card.call(cuEventDestroy, event))
	}
	return err
}
