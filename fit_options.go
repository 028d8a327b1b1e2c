package latte

import (
	"github.com/latte/latte/internal/compiler/solver"
)

// Validation says how [Trainer.Fit] watches data that it does not train on. A zero field keeps what the model says.
type Validation struct {
	// Split is the fraction of the training data to hold out. The rows are the same for every seed.
	Split float64
	// Data takes the place of a split: arrays, as for [WithTrainingData].
	Data Tensors
	// Every is the number of steps between validations. The default is an epoch.
	Every int
	// Monitor names the score that decides which validation is the best: "loss", the default, or one of
	// [Scores.Metrics]. Less is better, except for an accuracy or with Maximize.
	Monitor  string
	Maximize bool
	// KeepBest has [Trainer.Save], [Trainer.Model] and [Trainer.Evaluate] use the weights of the best validation.
	KeepBest bool
	// Patience ends training after this many validations in a row that are not the best.
	Patience int
}

// WithValidation has [Trainer.Fit] validate, and report the scores in its [Progress].
func WithValidation(v Validation) Option {
	r := solver.Regimen{ValidateEvery: v.Every, Monitor: v.Monitor, KeepBest: v.KeepBest, Patience: v.Patience}
	if v.Maximize {
		r.Maximize = &v.Maximize
	}
	return func(s *settings) {
		if s.Regimen = r.Or(s.Regimen); v.Split != 0 || v.Data != nil {
			s.HoldOut, s.Validation = v.Split, nil
		}
		if v.Data != nil {
			s.Validation = arrays(v.Data)
		}
	}
}

// WithAccumulation makes a step of that many batches, whose gradients are averaged. Memory stays that of one batch.
// [Trainer.Step] and [Trainer.Update] still take one batch, and change the weights with the last of a step.
func WithAccumulation(batches int) Option {
	return func(s *settings) { s.Regimen.Accumulate = batches }
}

// WithMovingAverage keeps an exponential moving average of the weights, with a decay such as 0.999.
// Validation, [Trainer.Save], [Trainer.Model] and [Trainer.Evaluate] use it in their place.
func WithMovingAverage(decay float64) Option { return func(s *settings) { s.Regimen.EMA = decay } }

// WithRandomCrop has [Trainer.Fit] pad each picture of the training data with that many black pixels on every side, and
// cut the input's size from a random place. Every input whose items have two or three axes is cut alike, so masks stay in line.
func WithRandomCrop(padding int) Option {
	return func(s *settings) { s.Augmentation.RandomCrop = &padding }
}

// WithRandomFlip has [Trainer.Fit] mirror half of the pictures from left to right. It takes the inputs that [WithRandomCrop] does.
func WithRandomFlip() Option { return func(s *settings) { s.Augmentation.RandomFlip = true } }

// WithLog has [Trainer.Fit] record every step in a folder, as log.csv, plot.svg and TensorBoard's
// event files, and score any test data after each epoch. A resumed run continues the log.
func WithLog(dir string) Option { return func(s *settings) { s.logDir = dir } }
