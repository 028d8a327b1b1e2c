package c

import (
	"errors"
	"sync"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
)

type preludeKey struct {
	isa, extension string
	lanes          int
}

var preludes sync.Map // from preludeKey to *cast.File

// prelude returns every helper that a kernel may call.
func prelude(cpu host.CPU, lanes int) (*cast.File, error) {
	isa, vectorBytes, key := cpu.Name, cpu.VectorBytes, preludeKey{cpu.Name, cpu.Extension, lanes}
	if file, ok := preludes.Load(key); ok {
		return file.(*cast.File), nil
	}
	var files []*cast.File
	var failed error
	add := func(path string, holes cast.Holes) {
		file, err := emit.Fill(path, holes)
		files, failed = append(files, file), errors.Join(failed, err)
	}
	add("cpu/scalar.c", nil)
	add("cpu/types.c", cast.Holes{"lanes": emit.Number(lanes)})
	for _, dtype := range []ir.DType{ir.F32, ir.F64, ir.I32, ir.I64, ir.U16, ir.U8} {
		add("cpu/vector.c", vectorHoles(isa, dtype, lanes, lanes*dtype.Size() == vectorBytes))
	}
	x86 := lanes*floatBytes == vectorBytes && (isa == "avx2" || isa == "avx512")
	add("cpu/math.c", cast.Holes{"avx512": cast.Bool(x86 && isa == "avx512")})
	add("cpu/bytes.c", cast.Holes{
		"lanes": emit.Number(lanes), "x86": cast.Bool(x86), "avx2": cast.Bool(x86 && isa == "avx2"), "avx512_bf16": cast.Bool(x86 && cpu.Has("avx512bf16")),
	})
	add("cpu/words.c", cast.Holes{"dp4a": cast.Bool(false)})
	if cpu.Has("amx") {
		add("cpu/matrix.c", nil)
	}
	add("cpu/random.c", randomHoles("uint32_t", "int32_t", ""))
	add("cpu/random.c", randomHoles("vu32_t", "vi32_t", "_vector"))
	add("cpu/dots.c", cast.Holes{"lanes": emit.Number(lanes)})
	if failed != nil {
		return nil, failed
	}
	dots := len(files) - 1
	files[dots] = files[dots].Prune(multiplications(cpu, lanes)...)
	file := cast.Join(files...)
	preludes.Store(key, file)
	return file, nil
}

func randomHoles(unsigned, signed cast.Type, suffix string) cast.Holes {
	return cast.Holes{
		"unsigned": unsigned, "signed": signed, "mix": cast.Name("mix" + suffix), "random_bits": cast.Name("random_bits" + suffix),
	}
}

var vectorHelpers = []string{
	"splat", "select", "load", "store", "load_part", "store_part", "load_clipped", "at_least", "at_most", "or_nan", "abs", "sqrt",
}

// vectorHoles fills the vector template for one type. native says that such a vector is exactly one register.
func vectorHoles(isa string, dtype ir.DType, lanes int, native bool) cast.Holes {
	bits, precision := emit.BitsType(dtype), map[ir.DType]string{ir.F32: "ps", ir.F64: "pd"}[dtype]
	numbers := make([]cast.Expr, lanes)
	for l := range numbers {
		numbers[l] = emit.Number(l)
	}
	avx2, avx512 := native && dtype.IsFloat() && isa == "avx2", native && dtype.IsFloat() && isa == "avx512"
	holes := cast.Holes{
		"element": emit.ScalarType(dtype), "vector": emit.VectorType(dtype), "bit": emit.ScalarType(bits), "bits": emit.VectorType(bits),
		"lanes": emit.Number(lanes), "lane_numbers": cast.Literal(emit.VectorType(bits), numbers...),
		"avx2": cast.Bool(avx2), "avx512": cast.Bool(avx512), "avx512_single": cast.Bool(avx512 && dtype == ir.F32),
		"real": cast.Bool(dtype.IsFloat()), "x86_integer": cast.Bool(native && dtype == ir.I32 && (isa == "avx2" || isa == "avx512")),
		"x86_single": cast.Bool((avx2 || avx512) && dtype == ir.F32), "x86_double": cast.Bool((avx2 || avx512) && dtype == ir.F64),
		"scalar_sqrt":  cast.Name(emit.MathFunction("sqrt", dtype)),
		"native_max":   cast.Name("__builtin_ia32_max" + precision + "256"),
		"native_min":   cast.Name("__builtin_ia32_min" + precision + "256"),
		"masked_load":  cast.Name("__builtin_ia32_maskload" + precision + "256"),
		"masked_store": cast.Name("__builtin_ia32_storeu" + precision + "512_mask"),
	}
	if avx512 {
		holes["masked_load"] = cast.Name("__builtin_ia32_loadu" + precision + "512_mask")
	}
	for _, name := range vectorHelpers {
		holes[name] = cast.Name(emit.HelperName(name, dtype))
	}
	return holes
}
