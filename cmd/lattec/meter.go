package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/latte/latte"
)

// The time between redraws of the bar, and between plain lines.
const (
	barInterval  = 100 * time.Millisecond
	lineInterval = 5 * time.Second
)

// meter shows training's progress: as a bar on a terminal, and otherwise as plain lines.
type meter struct {
	*cli
	terminal   bool
	bar        *progressbar.ProgressBar
	shown      time.Time
	loss       float64 // summed over the steps since then
	steps      int
	validation *latte.Scores // the latest
}

func newMeter(c *cli) *meter {
	file, is := c.stderr.(*os.File)
	return &meter{cli: c, terminal: is && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"}
}

func (m *meter) update(p latte.Progress) {
	m.loss, m.steps, m.validation = m.loss+p.Loss, m.steps+1, cmp.Or(p.Validation, m.validation)
	interval := lineInterval
	if m.terminal {
		interval = barInterval
	}
	if time.Since(m.shown) < interval && p.Step < p.Steps {
		return
	}
	speed := float64(p.Trained) / max(p.Elapsed.Seconds(), 1e-9)
	left := time.Duration(float64(p.Steps-p.Step) * float64(p.Items) / speed * float64(time.Second))
	epoch := func(step int) int { return (step + p.StepsPerEpoch - 1) / p.StepsPerEpoch }
	text := fmt.Sprintf("epoch %d/%d  loss %.4f  %.0f items/s  %s left",
		epoch(p.Step), epoch(p.Steps), m.loss/float64(m.steps), speed, left.Round(time.Second))
	if m.validation != nil {
		text += fmt.Sprintf("  validation loss %.4f", m.validation.Loss)
	}
	text += trafficText(p)
	m.shown, m.loss, m.steps = time.Now(), 0, 0
	if !m.terminal {
		m.notef("step %d/%d  %s", p.Step, p.Steps, text)
		return
	}
	if m.bar == nil {
		m.bar = progressbar.NewOptions(p.Steps, progressbar.OptionSetWriter(m.stderr), progressbar.OptionSetWidth(15),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())
	}
	m.bar.Describe(text)
	_ = m.bar.Set(p.Step) // A bar that cannot be drawn is no reason to stop training.
}

// clear ends the bar's line.
func (m *meter) clear() {
	if m.bar != nil {
		m.notef("")
	}
}
