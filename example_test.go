package latte_test

import (
	"context"
	"fmt"
	"log"

	"github.com/latte/latte"
	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/ir"
)

// This fits y = 2x + 1, and then uses the result.
func Example() {
	if err := fitLine(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: [21.00]
}

func fitLine(ctx context.Context) error {
	var line ensemble.Net
	line.Input("x", ir.F32, 1)
	line.Input("y", ir.F32, 1)
	line.Add("guess", ensemble.Dense{Units: 1})
	line.Add("", ensemble.MSELoss{}).From("guess", "y")
	net, err := latte.New(&line)
	if err != nil {
		return err
	}
	defer func() { _ = net.Close() }()

	data := latte.Tensors{"x": latte.NewTensor([]float32{0, 1, 2, 3}, 4, 1), "y": latte.NewTensor([]float32{1, 3, 5, 7}, 4, 1)}
	trainer, err := net.NewTrainer(ctx, latte.WithTrainingData(data), latte.WithBatch(4), latte.WithSteps(500), latte.WithSolver(latte.Solver{LR: 0.1}))
	if err != nil {
		return err
	}
	defer func() { _ = trainer.Close() }()
	if _, err := trainer.Fit(ctx); err != nil {
		return err
	}

	model, err := trainer.Model(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = model.Close() }()
	outputs, err := model.Run(ctx, latte.Tensors{"x": latte.NewTensor([]float32{10}, 1, 1)})
	if err == nil {
		fmt.Printf("%.2f\n", latte.Values[float32](outputs["guess"]))
	}
	return err
}
