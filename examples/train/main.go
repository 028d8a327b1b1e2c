// Train builds a net in Go, teaches it to tell two spirals apart, and then asks it about two points.
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"github.com/latte/latte"
	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/ir"
)

// point lies on spiral 0 or 1, at a radius from 0 to 1.
func point(spiral int64, radius float64) []float32 {
	sin, cos := math.Sincos(2*math.Pi*radius + math.Pi*float64(spiral))
	return []float32{float32(2 * radius * cos), float32(2 * radius * sin)}
}

func spirals(count int, seed uint64) latte.Tensors {
	random := rand.New(rand.NewPCG(seed, 0))
	var points []float32
	labels := make([]int64, count)
	for i := range labels {
		labels[i] = random.Int64N(2)
		points = append(points, point(labels[i], 0.1+0.9*random.Float64())...)
	}
	return latte.Tensors{"point": latte.NewTensor(points, count, 2), "spiral": latte.NewTensor(labels, count)}
}

func describe() *ensemble.Net {
	var net ensemble.Net
	net.Input("point", ir.F32, 2)
	net.Input("spiral", ir.I64)
	for range 2 {
		net.Add("", ensemble.Dense{Units: 32})
		net.Add("", ensemble.ReLU{})
	}
	net.Add("logits", ensemble.Dense{Units: 2})
	net.Add("", ensemble.SoftmaxLoss{}).From("logits", "spiral")
	net.Add("", ensemble.Accuracy{}).From("logits", "spiral")
	net.Add("odds", ensemble.Softmax{}).From("logits")
	net.Output("odds")
	return &net
}

func run(ctx context.Context) error {
	net, err := latte.New(describe(), latte.WithTrainingData(spirals(1024, 1)), latte.WithTestData(spirals(256, 2)))
	if err != nil {
		return err
	}
	defer func() { _ = net.Close() }()
	trainer, err := net.NewTrainer(ctx, latte.WithSolver(latte.Solver{Type: "adam", LR: 0.01}), latte.WithBatch(32), latte.WithEpochs(30))
	if err != nil {
		return err
	}
	defer func() { _ = trainer.Close() }()
	if _, err := trainer.Fit(ctx); err != nil {
		return err
	}
	scores, err := trainer.Evaluate(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("test accuracy: %.1f\n", scores.Metrics["accuracy"])
	return predict(ctx, trainer)
}

func predict(ctx context.Context, trainer *latte.Trainer) error {
	model, err := trainer.Model(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = model.Close() }()
	for spiral := range int64(2) {
		outputs, err := model.Run(ctx, latte.Tensors{"point": latte.NewTensor(point(spiral, 0.6), 1, 2)})
		if err != nil {
			return err
		}
		fmt.Printf("a point on spiral %d: %.1f\n", spiral, latte.Values[float32](outputs["odds"]))
	}
	return nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
