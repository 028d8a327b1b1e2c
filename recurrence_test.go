package latte_test

import (
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestTheStateSpaceExampleLearns(t *testing.T) {
	testenv.Long(t)
	net := closed(t, must(latte.Load("examples/statespace/net.yaml")))
	trainer := closed(t, must(net.NewTrainer(t.Context(), latte.WithEpochs(5))))
	must(trainer.Fit(t.Context()))
	if accuracy := must(trainer.Evaluate(t.Context())).Metrics["accuracy"]; accuracy < 0.9 {
		t.Errorf("the accuracy is %v", accuracy)
	}
}
