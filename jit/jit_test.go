package jit_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/jit"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var axpy = jit.MustParse("axpy.c", `
typedef $T real;
void axpy(real y[restrict $n], const real x[$n], real a) {
    for (long i = 0; i < $n; i++) y[i] += a * x[i];
}`)

var transpose = jit.MustParse("transpose.c", `
void transpose($T to[$columns][$rows], const $T from[$rows][$columns]) {
    for (int i = 0; i < $rows; i++)
        for (int j = 0; j < $columns; j++) to[j][i] = from[i][j];
}`)

var fill = jit.MustParse("fill.c", `
void fill(int n, double out[n], uint8_t small, bool negate, const long *first) {
    for (int i = 0; i < n; i++) out[i] = (negate ? -1 : 1) * (*first + small + i);
}`)

func Example() {
	scale := jit.MustParse("scale.c", `
	void scale($T x[$n], $T by) {
	    for (long i = 0; i < $n; i++) x[i] *= by;
	}`)
	floats, integers := []float32{1, 2, 3}, []int32{4, 5}
	err := errors.Join(scale.Call(floats, 0.5), scale.Call(integers, -3))
	fmt.Println(floats, integers, err)
	fmt.Println(scale.Call(integers, 0.5))
	// Output:
	// [0.5 1 1.5] [-12 -15] <nil>
	// calling scale: parameter 2 (by, of type int32_t) cannot take float64
}

func ExampleKernel_With() {
	apply := jit.MustParse("apply.c", `
	void apply(double values[$n]) {
	    for (long i = 0; i < $n; i++) {
	        $type x = values[i];
	        $prepare;
	        values[i] = $scale * $f;
	    }
	}`)
	k, err := apply.With(jit.Holes{"type": "int", "prepare": "if (x < 0) x = -x;", "f": "sqrt(x) + 1", "scale": 0.5})
	if err != nil {
		panic(err)
	}
	values := []float64{-9.5, 16}
	err = k.Call(values)
	fmt.Println(values, err)
	// Output: [2 2.5] <nil>
}

func TestShapesFillHoles(t *testing.T) {
	from, to := []int16{1, 2, 3, 4, 5, 6}, make([]int16, 6)
	check(t, transpose.Call(to, jit.Shaped(from, 2, 3)))
	if !slices.Equal(to, []int16{1, 4, 2, 5, 3, 6}) {
		t.Error(to)
	}
	check(t, transpose.Call(to, jit.Shaped(from, 3, 2)))
	if !slices.Equal(to, []int16{1, 3, 5, 2, 4, 6}) {
		t.Error(to)
	}
	source, err := transpose.Source(to, jit.Shaped(from, 1, 6))
	if err != nil || !strings.Contains(source, "transpose(int16_t to[6][1], const int16_t from[1][6])") {
		t.Error(source, err)
	}
}

func TestSizesAtRunTimeShareAVariant(t *testing.T) {
	out := make([]float64, 3)
	check(t, fill.Call(3, out, 200, true, []int{1 << 40}))
	t.Setenv("CC", "absent")
	check(t, fill.Call(1, out[:1], 0, false, []int{7}))
	check(t, fill.Call(0, out[:0], 0, false, []int64(nil)))
	if !slices.Equal(out, []float64{7, -(1<<40 + 201), -(1<<40 + 202)}) {
		t.Error(out)
	}
}

func TestWrongArguments(t *testing.T) {
	x, y, out, first := make([]float32, 6), make([]float32, 6), make([]float64, 3), []int{0}
	check(t, axpy.Call(y, x, 1))
	for want, err := range map[string]error{
		"calling axpy: it takes 3 arguments, not 2":            axpy.Call(y, x),
		"(x, of type const float *) cannot take []float64":     axpy.Call(y, make([]float64, 6), 1),
		"has the shape [6], but its argument has 5 elements":   axpy.Call(y, x[:5], 1),
		"cannot take string":                                   axpy.Call(y, x, "1"),
		"cannot take <nil>":                                    axpy.Call(nil, x, 1),
		"(a, of type $T) cannot take []float32":                axpy.Call(y, x, x),
		"cannot take bool":                                     axpy.Call(y, x, true),
		"overlaps y, which restrict forbids":                   axpy.Call(y[:4], y[2:], 1),
		"needs a value for $columns":                           transpose.Call(y, x),
		"has 2 axes, but its argument has the shape [1 2 3]":   transpose.Call(y, jit.Shaped(x, 1, 2, 3)),
		"has the shape [2 3], but its argument has [3 2]":      transpose.Call(jit.Shaped(y, 3, 2), jit.Shaped(x, 3, 2)),
		"has the shape [-3 -2], but its argument has 6":        transpose.Call(y, jit.Shaped(x, -2, -3)),
		"[4294967296 4294967296], but its argument has 0":      transpose.Call(y[:0], jit.Shaped(x[:0], 1<<32, 1<<32)),
		"has the shape [4], but its argument has 3 elements":   fill.Call(4, out, 0, false, first),
		"parameter 3 (small, of type uint8_t) cannot hold 256": fill.Call(3, out, 256, false, first),
		"cannot hold -1":                                       fill.Call(3, out, -1, false, first),
	} {
		testenv.WantError(t, err, want)
	}
}

func TestWrongTemplates(t *testing.T) {
	for source, want := range map[string]string{
		"static void f(void) {}":                       "k.c must define one function that is not static, and defines 0",
		"float f(float *x) { return *x; }":             "f must return void",
		"void f(float **x) {}":                         "parameter 1 (x, of type float **) has no match in Go",
		"void f(float (*x)[3]) {}":                     "has no match in Go",
		"void f(float *x) {\n  x[0] = ;\n}":            "k.c:2: syntax error",
		"void f(float *x) {\n  x[0] = $y;\n}":          "k.c:2: $y has no value",
		"void f(float x[sizeof(int)]) {}":              "cannot be checked",
		"/* a\n b */\nvoid f($T *x) {\n\n  *x = z;\n}": "k.c:5:",
		"void f(float *x) {\n  if (*x) *x = 1;\n  else if (*x > 2)\n    *x = absent(1);\n}": "k.c:4:",
	} {
		k, err := jit.Parse("k.c", source)
		if err == nil {
			err = k.Call([]float32{0})
		}
		testenv.WantError(t, err, want)
	}
	for want, holes := range map[string]jit.Holes{
		`no hole "m": its holes are [T n]`: {"m": 1}, "$n takes a number": {"n": []int{1}}, "$n:1: syntax error": {"n": "1 +"}, "neither": {"n": ""},
	} {
		_, err := axpy.With(holes)
		testenv.WantError(t, err, want)
	}
}

func TestCompileHonoursItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := axpy.Compile(ctx, make([]int8, 99), make([]int8, 99), 1); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestConcurrentCalls(t *testing.T) {
	var callers sync.WaitGroup
	for caller := range 16 {
		callers.Go(func() {
			x, y := slices.Repeat([]int64{1}, 20+caller%2), make([]int64, 20+caller%2)
			for range 1000 {
				if err := axpy.Call(y, x, caller); err != nil {
					t.Error(err)
					return
				}
			}
			if want := int64(1000 * caller); slices.Min(y) != want || slices.Max(y) != want {
				t.Error(caller, y)
			}
		})
	}
	callers.Wait()
}
