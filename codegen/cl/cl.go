// Package cl is the OpenCL C 1.2 dialect of the GPU kernel generator.
package cl

import (
	"fmt"

	"github.com/latte/latte/codegen/internal/gpu"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/device/host"
)

// Backend returns the code generator for a device. Like all of codegen, it is outside the promise of compatibility.
func Backend(device host.GPU) compiler.Backend {
	d := dialect
	if device.F64 {
		d.Prelude = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable"
	}
	return gpu.Backend(device, d, gpu.Exact)
}

var dialect = gpu.Dialect{
	Template:     "gpu/opencl.c",
	Int64:        "long",
	Words:        map[string]string{"GLOBAL": "__global", "LOCAL": "__local", "inline": ""},
	Constructors: map[cast.Type]string{"float4": "(float4)", "int4": "(int4)"},
	Qualifiers: func(g gpu.Geometry) string {
		return fmt.Sprintf("__kernel __attribute__((reqd_work_group_size(%d, 1, 1)))", g.Threads)
	},
	Buffer: func(name string, pointer cast.Type) ([]cast.Parameter, cast.Stmt) {
		base, offset := name+"_base", name+"_offset"
		start := cast.Cast(pointer, cast.Binary("+", cast.Name(base), cast.Name(offset)))
		return []cast.Parameter{{Name: base, Type: "GLOBAL char *"}, {Name: offset, Type: "int64_t"}}, cast.Declare(pointer, name, start)
	},
}
