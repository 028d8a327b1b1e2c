// Flow recovers the shift between two pictures by gradient descent through flow_warp.
package main

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/latte/latte"
	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/ir"
)

const size = 32

// picture samples a smooth spot at (x + u, y + v).
func picture(u, v float64) latte.Tensor {
	var pixels []float32
	for y := range size {
		for x := range size {
			distance := math.Hypot(float64(x)+u-size/2, float64(y)+v-size/2)
			pixels = append(pixels, float32(math.Exp(-distance*distance/32)))
		}
	}
	return latte.NewTensor(pixels, 1, 1, size, size)
}

// uniformFlow is a layer written as an index expression: one learned (u, v) for every pixel.
func uniformFlow(s *ensemble.Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	image, shift := in[0], s.Param("shift", ensemble.Constant(0), 2)
	return s.Map("flow", []int{image.Dim(0), 2, image.Dim(2), image.Dim(3)}, func(i []ir.Index) *ir.Expr { return shift.At(i[1]) }), nil
}

func describe() *ensemble.Net {
	var net ensemble.Net
	net.Input("first", ir.F32, 1, size, size)
	net.Input("second", ir.F32, 1, size, size)
	net.Add("flow", ensemble.LayerFunc(uniformFlow))
	net.Add("warped", ensemble.FlowWarp{}).From("first", "flow")
	net.Add("", ensemble.MSELoss{}).From("warped", "second")
	return &net
}

func findShift(ctx context.Context, first, second latte.Tensor) ([]float32, error) {
	net, err := latte.New(describe())
	if err != nil {
		return nil, err
	}
	defer func() { _ = net.Close() }()
	trainer, err := net.NewTrainer(ctx, latte.WithSolver(latte.Solver{Type: "adam", LR: 0.1}), latte.WithBatch(1))
	if err != nil {
		return nil, err
	}
	defer func() { _ = trainer.Close() }()
	for range 300 {
		if _, err := trainer.Step(ctx, latte.Tensors{"first": first, "second": second}); err != nil {
			return nil, err
		}
	}
	shift, err := trainer.Param("flow.shift")
	if err != nil {
		return nil, err
	}
	return latte.Values[float32](shift), nil
}

func main() {
	const u, v = 2.3, -1.6
	shift, err := findShift(context.Background(), picture(0, 0), picture(u, v))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("shifted by [%v %v], found %.1f\n", u, v, shift)
}
