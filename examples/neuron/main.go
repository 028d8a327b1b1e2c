// Neuron trains a net on the digits twice: with a neuron written in Python, and with the same neuron written in Go.
// Run it in its own folder.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/latte/latte"
)

func train(ctx context.Context, path string) (latte.Scores, error) {
	net, err := latte.Load(path)
	if err != nil {
		return latte.Scores{}, err
	}
	defer func() { _ = net.Close() }()
	trainer, err := net.NewTrainer(ctx)
	if err != nil {
		return latte.Scores{}, err
	}
	defer func() { _ = trainer.Close() }()
	if _, err := trainer.Fit(ctx); err != nil {
		return latte.Scores{}, err
	}
	return trainer.Evaluate(ctx)
}

func main() {
	for _, path := range []string{"net.yaml", "go.yaml"} {
		scores, err := train(context.Background(), path)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: test accuracy %.3f\n", path, scores.Metrics["accuracy"])
	}
}
