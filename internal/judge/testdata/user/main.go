// Command user is another module's program. It runs a net, and then that net's embedded bundle with no compiler.
package main

import (
	"context"
	"embed"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/latte/latte"
	"github.com/latte/latte/bundle"
)

//go:embed model
var files embed.FS

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func main() {
	ctx, inputs := context.Background(), latte.Tensors{"image": latte.NewTensor(slices.Repeat([]float32{0, 1}, 32), 1, 1, 8, 8)}
	net := must(latte.Load("digits/net.yaml", latte.WithWeights("w.safetensors")))
	want := must(must(net.Compile(ctx)).Run(ctx, inputs))["logits"].Floats()
	os.Clearenv()
	got := must(must(bundle.OpenFS(files, "model")).Run(ctx, inputs))["logits"].Floats()
	if len(got) != 10 || !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-4 }) {
		fmt.Println(got, want)
		return
	}
	fmt.Println("they agree")
}
