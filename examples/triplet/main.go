// Triplet learns an embedding of the digits with triplet_loss, and scores it by how often
// a test picture's nearest neighbour shows the same digit. Run it in its own folder.
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"slices"

	"github.com/latte/latte"
)

const testFile = "../digits/test.csv"

// agreement returns the share of the points whose nearest other point has their label.
func agreement(points [][]float32, labels []int64) float64 {
	agreed := 0
	for i, p := range points {
		nearest, least := i, float32(math.Inf(1))
		for j, q := range points {
			var distance float32
			for d := range p {
				distance += (p[d] - q[d]) * (p[d] - q[d])
			}
			if j != i && distance < least {
				nearest, least = j, distance
			}
		}
		if labels[nearest] == labels[i] {
			agreed++
		}
	}
	return float64(agreed) / float64(len(points))
}

// score embeds the test pictures with the trainer's current weights.
func score(ctx context.Context, net *latte.Net, trainer *latte.Trainer) (float64, error) {
	images, err := net.ReadInput("image", testFile, latte.Preparation{})
	if err != nil {
		return 0, err
	}
	digits, err := net.ReadInput("digit", testFile, latte.Preparation{})
	if err != nil {
		return 0, err
	}
	model, err := trainer.Model(ctx)
	if err != nil {
		return 0, err
	}
	defer func() { _ = model.Close() }()
	outputs, err := model.Run(ctx, latte.Tensors{"image": images})
	if err != nil {
		return 0, err
	}
	embedded, labels := latte.Values[float32](outputs["embedding"]), latte.Values[int64](digits)
	return agreement(slices.Collect(slices.Chunk(embedded, len(embedded)/len(labels))), labels), nil
}

func run(ctx context.Context) (before, after float64, err error) {
	net, err := latte.Load("net.yaml")
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = net.Close() }()
	trainer, err := net.NewTrainer(ctx)
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = trainer.Close() }()
	if before, err = score(ctx, net, trainer); err != nil {
		return 0, 0, err
	}
	if _, err := trainer.Fit(ctx); err != nil {
		return 0, 0, err
	}
	after, err = score(ctx, net, trainer)
	return before, after, err
}

func main() {
	before, after, err := run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("the nearest neighbour is the same digit: %.3f before training, %.3f after\n", before, after)
}
