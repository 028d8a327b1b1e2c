package jit

import (
	"context"
	"maps"
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/host"
)

// variant is a kernel with all its holes filled.
type variant struct {
	file       *cast.File // until it is loaded
	function   string
	parameters []parameter
	disjoint   [][2]int // the pairs of arguments that restrict keeps apart
	entry      uintptr
}

// specialise fills the holes for these arguments, and checks their types.
func (k *Kernel) specialise(args []argument) (*variant, error) {
	holes, err := k.infer(args)
	if err != nil {
		return nil, err
	}
	v := &variant{}
	if v.file, err = k.template.Fill(holes); err != nil {
		return nil, err
	}
	signature := v.file.Signatures()[0]
	if v.parameters, err = readSignature(signature); err != nil {
		return nil, err
	}
	v.function = signature.Name
	for i := range v.parameters {
		p := &v.parameters[i]
		if !p.takes(&args[i]) {
			return nil, p.errorf("cannot take %s", args[i].describe())
		}
		for _, axis := range p.axes {
			if _, constant := cast.IntValue(axis.size); !constant && axis.parameter < 0 {
				return nil, p.errorf("has the size %s, which cannot be checked: use integers and holes, or one integer parameter",
					cast.String(axis.size))
			}
		}
		for j, q := range v.parameters[:i] {
			if p.isPointer && q.isPointer && (p.isRestrict || q.isRestrict) && (!p.isConst || !q.isConst) {
				v.disjoint = append(v.disjoint, [2]int{i, j})
			}
		}
	}
	return v, nil
}

// infer gives each open hole of the signature the type or size of the first
// argument that it describes. Slices come before numbers, which convert.
func (k *Kernel) infer(args []argument) (cast.Holes, error) {
	holes := maps.Clone(k.holes)
	offer := func(hole string, value cast.Node) {
		if hole != "" && holes[hole] == nil {
			holes[hole] = value
		}
	}
	for i, p := range k.parameters {
		a := &args[i]
		if !a.isSlice {
			continue
		}
		offer(p.typeHole, cast.Type(a.kind.cName))
		shape := a.shape[:a.rank]
		if a.rank == 0 {
			shape = []int{a.length}
		}
		if len(shape) != len(p.axes) {
			if a.rank > 0 && len(p.axes) > 0 {
				return nil, p.errorf("has %d axes, but its argument has the shape %v", len(p.axes), shape)
			}
			continue
		}
		for axis, size := range p.axes {
			offer(size.hole, cast.Int(int64(shape[axis])))
		}
	}
	for i, p := range k.parameters {
		offer(p.typeHole, cast.Type(args[i].kind.cName))
		for _, size := range p.axes {
			if size.hole != "" && holes[size.hole] == nil {
				return nil, p.errorf("needs a value for $%s: pass a jit.Shaped array, or use With", size.hole)
			}
		}
	}
	cpu, err := host.DefaultCPU()
	offer("vector_bytes", cast.Int(int64(cpu.VectorBytes)))
	return holes, err
}

// check makes sure of what may differ from call to call, and sets the frame's words.
func (v *variant) check(f *frame) error {
	for i := range v.parameters {
		p, a := &v.parameters[i], &f.args[i]
		switch {
		case p.isPointer:
			if err := p.checkShape(f.args); err != nil {
				return err
			}
			f.words[i] = uint64(uintptr(a.data))
		case p.kind.isFloat:
			f.words[i] = math.Float64bits(a.float())
		case !a.fits(p.kind):
			return p.errorf("cannot hold %.0f", a.float())
		default:
			f.words[i] = a.word
		}
	}
	for _, pair := range v.disjoint {
		a, b := &f.args[pair[0]], &f.args[pair[1]]
		if overlap(a.data, a.length*a.kind.bytes, b.data, b.length*b.kind.bytes) {
			return v.parameters[pair[0]].errorf("overlaps %s, which restrict forbids", v.parameters[pair[1]].name)
		}
	}
	return nil
}

func (p *parameter) checkShape(args []argument) error {
	if len(p.axes) == 0 {
		return nil
	}
	a := &args[p.position]
	var sizes [maxRank]int
	for i := range p.axes {
		axis := &p.axes[i]
		if sizes[i] = axis.constant; axis.parameter >= 0 {
			sizes[i] = int(args[axis.parameter].word)
		}
	}
	shape := sizes[:len(p.axes)]
	switch {
	case a.rank > 0 && sizes != a.shape:
		return p.errorf("has the shape %v, but its argument has %v", slices.Clone(shape), a.shape[:a.rank])
	case volume(shape...) != a.length:
		return p.errorf("has the shape %v, but its argument has %d elements", slices.Clone(shape), a.length)
	}
	return nil
}

// volume returns the product of sizes, or -1 if one is negative or the product overflows.
func volume(sizes ...int) int {
	product := uint64(1)
	for _, size := range sizes {
		var high uint64
		if high, product = bits.Mul64(product, uint64(size)); size < 0 || high != 0 || product > math.MaxInt64 {
			return -1
		}
	}
	return int(product)
}

// load compiles the variant, or finds it in the cache.
func (v *variant) load(ctx context.Context, name string) error {
	source, err := v.source()
	if err != nil {
		return err
	}
	compiler, err := cpu.FindCompiler(ctx)
	if err != nil {
		return err
	}
	// Templates are plain loops, which need -O3 to be vectorised.
	libraries, err := compiler.Load(ctx, host.OwnCPU(), cpu.Unit{Name: name, Source: source, Flags: []string{"-O3", "-fopenmp-simd"}})
	if err != nil {
		return err
	}
	v.file = nil
	v.entry, err = libraries[0].Symbol("latte_entry")
	return err
}

// source returns the variant between the standard headers and an entry point that unpacks a frame's words.
func (v *variant) source() (string, error) {
	args := make([]cast.Expr, len(v.parameters))
	for i, p := range v.parameters {
		member := "integer"
		if p.isPointer {
			member = "pointer"
		} else if p.kind.isFloat {
			member = "real_value"
		}
		args[i] = cast.Member(cast.Index(cast.Name("latte_args"), cast.Int(int64(i))), member)
	}
	var around [2]*cast.File
	for i, path := range []string{"jit/prelude.c", "jit/entry.c"} {
		template, err := cast.Load(path)
		if err == nil {
			around[i], err = template.Fill(cast.Holes{"call": cast.Call(v.function, args...)})
		}
		if err != nil {
			return "", err
		}
	}
	return cast.Print(cast.Join(around[0], v.file, around[1]), cast.Dialect{Lines: true})
}

func overlap(a unsafe.Pointer, aBytes int, b unsafe.Pointer, bBytes int) bool {
	return aBytes > 0 && bBytes > 0 && uintptr(a) < uintptr(b)+uintptr(bBytes) && uintptr(b) < uintptr(a)+uintptr(aBytes)
}
