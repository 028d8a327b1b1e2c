package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/latte/latte"
)

// regimenFlags are those of train for validation, accumulation, averaging and augmentation.
type regimenFlags struct {
	flags                       *pflag.FlagSet
	validation                  latte.Validation
	every, patience, accumulate count
	ema                         float64
	padding                     int
	flip                        bool
}

func addRegimen(cmd *cobra.Command) *regimenFlags {
	flags := cmd.Flags()
	r := &regimenFlags{flags: flags}
	flags.Float64Var(&r.validation.Split, "validation", 0, "hold out this `FRACTION` of the training data, and validate on it")
	flags.Var(&r.every, "validate-every", "validate after this many steps, and not after each epoch")
	flags.StringVar(&r.validation.Monitor, "monitor", "", "judge validations by this `SCORE` (default loss)")
	flags.BoolVar(&r.validation.Maximize, "maximize", false, "take a higher score to be better, as an accuracy is by default")
	flags.BoolVar(&r.validation.KeepBest, "keep-best", false, "end with the weights of the best validation")
	flags.Var(&r.patience, "patience", "stop after this many validations in a row that are not the best")
	flags.Var(&r.accumulate, "accumulate", "average the gradients of this many batches for each step")
	flags.Float64Var(&r.ema, "ema", 0, "score and save a moving average of the weights, with this `DECAY`")
	flags.IntVar(&r.padding, "random-crop", 0, "pad training pictures by `PIXELS`, and crop them at random")
	flags.BoolVar(&r.flip, "random-flip", false, "mirror training pictures at random")
	return r
}

func (r *regimenFlags) options() (options []latte.Option, _ error) {
	for _, fraction := range []struct {
		flag, example string
		value         float64
	}{{"validation", "0.1", r.validation.Split}, {"ema", "0.999", r.ema}} {
		if r.flags.Changed(fraction.flag) && !(fraction.value > 0 && fraction.value < 1) {
			return nil, usagef("--%s takes a number between 0 and 1, such as %s", fraction.flag, fraction.example)
		}
	}
	r.validation.Every, r.validation.Patience = int(r.every), int(r.patience)
	options = append(options, latte.WithValidation(r.validation), latte.WithAccumulation(int(r.accumulate)), latte.WithMovingAverage(r.ema))
	if r.flags.Changed("random-crop") {
		options = append(options, latte.WithRandomCrop(r.padding))
	}
	if r.flip {
		options = append(options, latte.WithRandomFlip())
	}
	return options, nil
}
