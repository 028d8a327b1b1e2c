package compiler

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/internal/plan"
)

// Emitter returns the code of a scheduled kernel. Compile fills in its Key, Schedule, FLOPs and Traffic.
type Emitter func(*kernel.Kernel) (plan.Kernel, error)

// typicalWork returns the FLOPs and the traffic of a launch in a typical call. A plan counts
// a loop's steps at their bound, so a launch in it has only its share of what those of the call do.
func typicalWork(u *kernel.Unit, k *kernel.Kernel) (flops, traffic int64) {
	steps := 1.0
	if k.Loop != nil && k.Loop.Step.IsLimited() {
		steps = float64(ir.Usual(k.Loop.Step)) / float64(k.Loop.Step.Extent())
	}
	return int64(float64(k.FLOPs()) * k.Share(ir.TypicalCall) * steps), int64(u.UsualTraffic(k) * steps)
}

// emitAll returns the code of each kernel. It emits equal kernels once, and different ones in parallel.
func emitAll(u *kernel.Unit, emit Emitter) ([]plan.Kernel, error) {
	results := make([]func() (plan.Kernel, error), len(u.Kernels))
	bySignature, cores := map[string]func() (plan.Kernel, error){}, make(chan struct{}, runtime.GOMAXPROCS(0))
	for n, k := range u.Kernels {
		description := k.String()
		signature := ir.RenumberCounts(description + u.Circumstances(k))
		if bySignature[signature] == nil {
			result := sync.OnceValues(func() (code plan.Kernel, err error) {
				defer func() {
					if cause := recover(); cause != nil { // Its trace would be lost on the way to another goroutine.
						err = message.Bug(cause)
					}
				}()
				code, err = emit(k)
				code.Key, code.Schedule = kernel.Digest(description), k.Schedule.String()
				code.FLOPs, code.Traffic = typicalWork(u, k)
				return code, err
			})
			bySignature[signature] = result
			cores <- struct{}{}
			go func() {
				_, _ = result() // The loop below gets it.
				<-cores
			}()
		}
		results[n] = bySignature[signature]
	}
	code := make([]plan.Kernel, len(u.Kernels))
	for n, result := range results {
		var err error
		if code[n], err = result(); err != nil {
			return nil, fmt.Errorf("layers %q: %w", u.Kernels[n].Layers, err)
		}
	}
	return code, nil
}
