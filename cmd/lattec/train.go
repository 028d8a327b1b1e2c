package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/train"
)

// training is one run of the train command.
type training struct {
	*cli
	output, checkpoint, logDir string
	interval                   time.Duration
	resume                     bool
	epochs, steps              count
	lr                         float64
	regimen                    *regimenFlags

	trainer *latte.Trainer
}

func trainCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "train MODEL",
		Short:   "Train a model by its solver and data sections",
		Example: "  lattec train digits\n  lattec train net.yaml -o weights.safetensors --epochs 10 --resume",
	}
	model, t, flags := c.addModel(cmd), &training{cli: c}, cmd.Flags()
	flags.StringVarP(&t.output, "output", "o", "", "write the weights to `FILE`: safetensors, or the imported model if it ends in .onnx")
	flags.Var(&t.epochs, "epochs", "end after this many passes over the data")
	flags.Var(&t.steps, "steps", "end after this many steps in all")
	flags.Float64Var(&t.lr, "lr", 0, "replace the solver's learning `RATE`")
	flags.BoolVar(&t.resume, "resume", false, "go on from the checkpoint")
	flags.StringVar(&t.checkpoint, "checkpoint", "", "keep the checkpoint in `FILE` (default: the output's name + .checkpoint)")
	flags.DurationVar(&t.interval, "checkpoint-every", time.Minute, "time between checkpoints; 0 writes one only when training stops")
	flags.StringVar(&t.logDir, "log", "", "write log.csv, plot.svg and TensorBoard's events to `DIR`, and test after each epoch")
	t.regimen = addRegimen(cmd)
	sync := addSync(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := t.options(flags.Changed("lr"))
		if err != nil {
			return err
		}
		sharing, err := sync.options(t, cmd)
		if err != nil {
			return err
		}
		net, err := model.load(args[0])
		if err != nil {
			return err
		}
		return t.run(cmd.Context(), net, append(options, sharing...))
	}
	return cmd
}

func (t *training) options(hasLR bool) ([]latte.Option, error) {
	if t.checkpoint == "" && t.output != "" {
		t.checkpoint = t.output + ".checkpoint"
	}
	options, err := t.regimen.options()
	options = append(options, latte.WithCheckpoints(t.checkpoint, t.interval), latte.WithLog(t.logDir))
	switch {
	case err != nil:
		return nil, err
	case t.resume && t.checkpoint == "":
		return nil, usagef("--resume needs the -o or --checkpoint of the run that it continues")
	case t.checkpoint != "" && filepath.Clean(t.checkpoint) == filepath.Clean(t.output):
		return nil, usagef("-o and --checkpoint name the same file")
	case hasExtension(t.output, ".caffemodel"):
		return nil, usagef("-o %s: weights are written as safetensors, which a prototxt takes too: end the name in .safetensors", t.output)
	case t.interval < 0:
		return nil, usagef("--checkpoint-every cannot be negative")
	case t.epochs > 0 && t.steps > 0:
		return nil, usagef("give --epochs or --steps, not both")
	case t.epochs > 0:
		options = append(options, latte.WithEpochs(int(t.epochs)))
	case t.steps > 0:
		options = append(options, latte.WithSteps(int(t.steps)))
	}
	if hasLR {
		options = append(options, latte.WithLearningRate(t.lr))
	}
	return options, nil
}

func (t *training) run(ctx context.Context, net *latte.Net, options []latte.Option) (err error) {
	meter := newMeter(t.cli)
	if t.trainer, err = net.NewTrainer(ctx, append(options, latte.WithProgress(meter.update))...); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.trainer.Close()) }()
	if err := t.prepare(); err != nil {
		return err
	}
	last, err := t.trainer.Fit(ctx)
	meter.clear()
	switch {
	case t.checkpoint != "" && (errors.Is(err, context.Canceled) || errors.Is(err, train.ErrData)) && !errors.Is(err, train.ErrUnsaved):
		t.notef("stopped after step %d; --resume goes on from %s", last.Step, t.checkpoint)
	case t.output != "" && (err == nil || errors.Is(err, train.ErrUnsaved) && last.Step >= last.Steps):
		err = t.saveWeights(err)
	}
	if err != nil {
		return err
	}
	return t.finish(ctx, last)
}

// saveWeights ends a whole run, whose last checkpoint may have failed. The weights are smaller, so they may still fit.
func (t *training) saveWeights(unsaved error) error {
	err := t.trainer.Save(t.output)
	switch {
	case err != nil && unsaved == nil && !errors.Is(err, latte.ErrDiverged):
		return fmt.Errorf("%w; %s holds the same weights, and --resume writes them again", err, t.checkpoint)
	case err != nil:
		return errors.Join(unsaved, err)
	case unsaved != nil:
		t.notef("warning: %v", unsaved)
	}
	return nil
}

// prepare finds out now what would otherwise fail after the training, and resumes.
func (t *training) prepare() error {
	if t.output == "" {
		t.notef("the weights will not be kept: -o FILE saves them")
	} else if err := t.trainer.CanSave(t.output); err != nil {
		return err
	}
	if t.rank == 0 {
		if err := cmp.Or(weightsFile.mayReplace(t.output), weightsFile.mayReplace(t.checkpoint)); err != nil {
			return err
		}
	}
	if t.resume {
		err := t.trainer.Resume(t.checkpoint)
		// A job that restarts itself always asks to resume. But finished weights are not to be trained over.
		if _, absent := os.Stat(t.output); errors.Is(err, fs.ErrNotExist) && absent != nil {
			t.notef("warning: there is no checkpoint %s yet, so training starts from the beginning", t.checkpoint)
		} else if err != nil {
			return fmt.Errorf("cannot resume: %w", err)
		}
	}
	return nil
}

func (t *training) finish(ctx context.Context, p latte.Progress) (err error) {
	speed := float64(p.Trained) / max(p.Elapsed.Seconds(), 1e-9)
	result := object{"loss": p.Loss, "steps": p.Step, "seconds": p.Elapsed.Seconds(), "items_per_second": speed}
	t.addTraffic(result, p)
	if p.BestStep > 0 {
		result["validation"] = object{"monitor": p.Monitor, "best": p.BestScore, "best_step": p.BestStep, "stopped_early": p.StoppedEarly}
	}
	var test latte.Scores
	if p.Tested {
		if test, err = t.trainer.Evaluate(ctx); err != nil {
			return err
		}
		result["test_loss"] = number(test.Loss)
		addMetrics(result, test)
	}
	return t.report(result, func(page *page) {
		page.linef("trained: %d steps, loss %.4g, %.3g s, %.0f items/s%s", p.Step, p.Loss, p.Elapsed.Seconds(), speed, trafficText(p))
		if p.StoppedEarly {
			page.linef("stopped early: the validation has not improved since step %d", p.BestStep)
		}
		if p.BestStep > 0 {
			page.linef("validation: best %s %.4g, at step %d", printable(p.Monitor), p.BestScore, p.BestStep)
		}
		if p.Tested {
			page.linef("test: %s, on %d items", scoresText(test), test.Items)
		}
		if t.output != "" {
			page.linef("weights: %s", t.output)
		}
	})
}
