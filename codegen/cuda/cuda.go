// Package cuda is the CUDA dialect of the GPU kernel generator. Its kernels need no header.
package cuda

import (
	"fmt"

	"github.com/latte/latte/codegen/internal/gpu"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/device/host"
)

// Backend returns the code generator for a card. Like all of codegen, it is outside the promise of compatibility.
// With any precision but "fp32" and "fp64", sums of float32 products may use tensor cores.
func Backend(card host.GPU, precision string) compiler.Backend {
	return gpu.Backend(card, dialect, map[string]gpu.Precision{"tf32": gpu.TF32, "bf16": gpu.BF16, "int8": gpu.TF32, "int4": gpu.TF32}[precision])
}

var dialect = gpu.Dialect{
	Template: "gpu/cuda.c",
	Int64:    "long long",
	Words: map[string]string{
		"GLOBAL": "", "LOCAL": "", "SHARED": "__shared__ __align__(1024)", "restrict": "__restrict__",
		"inline": "__device__ __forceinline__", "unsigned_long_long_t": "unsigned long long",
		"INFINITY": "__int_as_float(0x7f800000)", "NAN": "__int_as_float(0x7fffffff)",
	},
	Constructors: map[cast.Type]string{"float4": "make_float4", "int4": "make_int4"},
	FloatSuffix:  "f",
	Shuffle: func(x cast.Expr, distance int) cast.Expr {
		return cast.Call("__shfl_xor_sync", cast.Int(0xffffffff), x, cast.Int(int64(distance)))
	},
	Qualifiers: func(g gpu.Geometry) string {
		qualifiers := fmt.Sprintf(`extern "C" __global__ __launch_bounds__(%d, %d)`, g.Threads, max(g.Resident, 1))
		if g.Cluster > 1 {
			qualifiers += fmt.Sprintf(" __cluster_dims__(%d)", g.Cluster)
		}
		return qualifiers
	},
	Buffer: func(name string, pointer cast.Type) ([]cast.Parameter, cast.Stmt) {
		return []cast.Parameter{{Name: name, Type: pointer}}, nil
	},
}
