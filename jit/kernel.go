// Package jit compiles C functions at run time, and calls them on Go slices.
//
// A template is C with $holes. A hole that stands as a parameter's type takes
// the type of the argument, and one that stands as an array's size takes its size:
//
//	var scale = jit.MustParse("scale.c", `
//	void scale($T x[$n], $T by) {
//	    for (long i = 0; i < $n; i++) x[i] *= by;
//	}`)
//
//	err := scale.Call(values, 0.5)
//
// Each combination of types and sizes is compiled on first use, cached on disk,
// and stays loaded. The arguments are checked against the signature, but the
// body is C: nothing stops it from straying outside them.
package jit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/latte/latte/internal/cast"
)

// Kernel is a C function with holes. It is safe for concurrent use.
type Kernel struct {
	file       string
	template   *cast.Template
	function   string
	parameters []parameter
	holes      cast.Holes
	variants   memo[string, *variant]
}

// Parse reads a template that defines one function that is not static, and
// any static ones that it needs. Errors, the C compiler's too, cite name and a line.
func Parse(name, source string) (*Kernel, error) {
	template, err := cast.Parse(name, source)
	if err != nil {
		return nil, err
	}
	return newKernel(name, template)
}

// MustParse is Parse for a template that is part of the program. It panics on an error.
func MustParse(name, source string) *Kernel {
	k, err := Parse(name, source)
	if err != nil {
		panic(err)
	}
	return k
}

func newKernel(file string, template *cast.Template) (*Kernel, error) {
	signatures := template.Signatures()
	if len(signatures) != 1 {
		return nil, fmt.Errorf("%s must define one function that is not static, and defines %d", file, len(signatures))
	}
	parameters, err := readSignature(signatures[0])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return &Kernel{file: file, template: template, function: signatures[0].Name, parameters: parameters, holes: cast.Holes{}}, nil
}

// Holes gives values to holes, by their names without the $. A value is a
// number, a bool, or a string of C: a type, an expression, or statements.
type Holes map[string]any

// With returns a kernel that has some holes filled. Keep it: each kernel
// remembers the variants that it has loaded.
func (k *Kernel) With(holes Holes) (*Kernel, error) {
	filled := &Kernel{file: k.file, template: k.template, function: k.function, parameters: k.parameters, holes: maps.Clone(k.holes)}
	known := k.template.Holes()
	for _, name := range slices.Sorted(maps.Keys(holes)) {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s has no hole %q: its holes are [%s]", k.file, name, strings.Join(known, " "))
		}
		value, err := holeValue(name, holes[name])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", k.file, err)
		}
		filled.holes[name] = value
	}
	return filled, nil
}

func holeValue(name string, value any) (cast.Node, error) {
	if text, ok := value.(string); ok {
		if _, isType := scalarNamed(strings.Fields(text)); isType {
			return cast.Type(text), nil
		}
		return cast.Fragment("$"+name, text)
	}
	var v argument
	switch v.set(value); {
	case v.kind == nil || v.isSlice:
		return nil, fmt.Errorf("$%s takes a number, a bool or a string of C, not %T", name, value)
	case v.kind.isFloat:
		return cast.Float(v.float(), 8*v.kind.bytes), nil
	case !v.fits(int64Scalar):
		return nil, fmt.Errorf("$%s is %v, which is out of range", name, value)
	}
	return cast.Int(int64(v.word)), nil
}

// Call runs the function on the calling goroutine's thread, compiling it
// first if it has not met such arguments. After that it allocates nothing.
//
// A pointer or array parameter takes a slice of its element type, or an Array,
// and uses its memory in place. An array's length is checked. A floating-point
// parameter takes any number, and an integer parameter any integer that fits.
func (k *Kernel) Call(args ...any) error {
	f := frames.Get().(*frame)
	defer f.recycle()
	v, err := k.prepare(context.Background(), f, args)
	if err == nil {
		f.call(v.entry)
	}
	return err
}

// Compile does all that Call does but run the function, and stops if ctx is cancelled.
func (k *Kernel) Compile(ctx context.Context, args ...any) error {
	f := frames.Get().(*frame)
	defer f.recycle()
	_, err := k.prepare(ctx, f, args)
	return err
}

// Source returns the C that Call would compile for these arguments.
func (k *Kernel) Source(args ...any) (string, error) {
	var f frame
	if err := k.receive(&f, args); err != nil {
		return "", k.blame(err)
	}
	v, err := k.specialise(f.args)
	if err != nil {
		return "", k.blame(err)
	}
	return cast.Print(v.file, cast.C)
}

// prepare puts the arguments in f, and returns a variant that they are safe for.
func (k *Kernel) prepare(ctx context.Context, f *frame, args []any) (*variant, error) {
	if err := k.receive(f, args); err != nil {
		return nil, k.blame(err)
	}
	v, known := lookupBytes(&k.variants, f.key)
	if !known {
		var err error
		if v, err = k.specialise(f.args); err != nil {
			return nil, k.blame(err)
		}
	}
	if err := v.check(f); err != nil {
		return nil, k.blame(err)
	}
	if !known {
		if err := v.load(ctx, k.file); err != nil {
			return nil, err
		}
		k.variants.store(string(f.key), v)
	}
	return v, nil
}

func (k *Kernel) blame(err error) error { return fmt.Errorf("calling %s: %w", k.function, err) }
