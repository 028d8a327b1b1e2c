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
				code.Key, code.Schedule, code.FLOPs, code.Traffic = kernel.Digest(description), k.Schedule.String(), k.FLOPs(), u.Traffic(k)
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
