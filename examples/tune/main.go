// Tune finds the best tiles for a C template that transposes a matrix, and remembers them.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"log"
	"time"

	"github.com/latte/latte/jit"
	"github.com/latte/latte/tune"
)

//go:embed kernels/transpose.c
var source string

var transpose = jit.MustParse("kernels/transpose.c", source)

func problem(n int) tune.Problem {
	space := tune.NewSpace(tune.Int("rows", 1, 4, 8, 16, 64), tune.Int("columns", 1, 4, 8, 16, 64), tune.Bool("read_in_order", true)).
		Where(func(c tune.Config) bool { return n%c["rows"].(int) == 0 && n%c["columns"].(int) == 0 })
	in, out := make([]float32, n*n), make([]float32, n*n)
	for i := range in {
		in[i] = float32(i + 1)
	}
	build := func(_ context.Context, c tune.Config) (func() error, error) {
		kernel, err := transpose.With(c)
		if err != nil {
			return nil, err
		}
		run := func() error { return kernel.Call(jit.Shaped(out, n, n), jit.Shaped(in, n, n)) }
		clear(out) // The last configuration's results must not pass for this one's.
		if err := run(); err != nil {
			return nil, err
		}
		for i, got := range out {
			if want := in[i%n*n+i/n]; got != want {
				return nil, fmt.Errorf("element %d is %g, want %g", i, got, want)
			}
		}
		return run, nil
	}
	return tune.Problem{Name: fmt.Sprint("transpose ", n), Space: space, Build: build}
}

func main() {
	result, err := problem(1024).Search(context.Background(), tune.Guided, 10*time.Second)
	if err != nil {
		log.Fatal(err)
	}
	// From now on problem(1024).Best() gives the winner, in any process.
	fmt.Printf("%v takes %s, and the default %s, after %d trials\n", result.Best, result.After, result.Before, len(result.Trials))
}
