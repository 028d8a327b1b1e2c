package latte

import "github.com/latte/latte/internal/engine"

// This is the one place where lattec takes a program over. [Net.Tune] runs its trials in a second process of the
// caller's program, whose main knows nothing of that, so the hand-over has to come before main. It needs both
// an argument and a greeting on an inherited pipe, which only Tune gives; in any other process this returns at once.
func init() { engine.ServeIfWorker() }
