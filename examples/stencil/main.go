// Stencil lets heat spread over a plate, with a C kernel that is compiled at
// run time for the plate's size and element type.
package main

import (
	_ "embed"
	"fmt"
	"log"
	"slices"

	"github.com/latte/latte/jit"
)

//go:embed kernels/heat.c
var source string

var heat = jit.MustParse("kernels/heat.c", source)

// centre holds one edge of a square plate at 100 degrees and the others at 0,
// and returns the temperature in the middle after some steps.
func centre[T jit.Float](size, steps int) (T, error) {
	now := make([]T, size*size)
	for x := range size {
		now[x] = 100
	}
	next := slices.Clone(now)
	for range steps {
		if err := heat.Call(jit.Shaped(next, size, size), jit.Shaped(now, size, size), 0.25); err != nil {
			return 0, err
		}
		now, next = next, now
	}
	return now[len(now)/2], nil
}

func main() {
	// By symmetry, the centre tends to the mean of the four edges.
	for _, steps := range []int{100, 1000, 10000} {
		temperature, err := centre[float64](65, steps)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("after %5d steps the centre is at %5.2f degrees\n", steps, temperature)
	}
}
