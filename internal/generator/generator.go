// Package generator holds the entry points of the code generators. They take and return the compiler's own types, so
// the packages under codegen, which any program may import, export none. Each sets its own here when it is imported:
//
//	import _ "github.com/latte/latte/codegen/cuda"
package generator

import (
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/device/host"
)

// Package codegen/c sets these.
var (
	// C returns the code generator for a CPU.
	C func(cpu host.CPU, threads int) compiler.Backend
	// PipelinedC is C for the pipeline strategy: it takes blocks of so many images
	// through as many layers as it can, and not only where that is sure to pay.
	PipelinedC func(cpu host.CPU, threads, images int) compiler.Backend
)

// CUDA returns the code generator for a card. Package codegen/cuda sets it.
// With the precision "tf32" or "bf16", sums of float32 products may use tensor cores.
var CUDA func(card host.GPU, precision string) compiler.Backend

// OpenCL returns the code generator for a device. Package codegen/cl sets it.
var OpenCL func(device host.GPU) compiler.Backend
