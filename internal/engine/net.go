// Package engine joins a net, its weights and a device into a Job, which lowers the net, finishes its
// program for one use, and has that compiled and loaded. Packages serve and train run what it loads.
package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/internal/serve"
)

// Net is a model as it was read, with what its file says about training.
type Net struct {
	Name string
	// Path is the model's file, or empty for one made in Go.
	Path   string
	Source frontend.Source
	Solver solver.Config
	// Train, Validation and Test say where each input's data is. Relative paths are still as the file has them.
	Train, Validation, Test map[string]data.Source
	// HoldOut is the fraction of the training data that serves in place of Validation.
	HoldOut float64
	// Unreadable, if set, says why Train and Test serve only to prepare single inputs.
	Unreadable string
	// IfMissing, if set, is the advice for test data whose files do not exist.
	IfMissing string
	// Warnings say what the reader assumed.
	Warnings []string

	mu     sync.Mutex
	users  int
	closed bool
}

// Retain keeps the source open until a matching Drop, even past Close.
func (n *Net) Retain() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return serve.ErrClosed
	}
	n.users++
	return nil
}

// retainAgain is Retain for one who has retained the net already, and so works after Close too.
func (n *Net) retainAgain() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.users++
}

// Drop undoes a Retain.
func (n *Net) Drop() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.users--
	return n.closeIfUnused()
}

// Close lets go of the model's files once nothing retains them. It may be called again.
func (n *Net) Close() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil
	}
	n.closed = true
	return n.closeIfUnused()
}

func (n *Net) closeIfUnused() error {
	if n.closed && n.users == 0 {
		return n.Source.Close()
	}
	return nil
}

// Input returns the description of a named input.
func (n *Net) Input(name string) (frontend.Input, error) {
	var names []string
	for _, input := range n.Source.Inputs() {
		if input.Name == name {
			return input, nil
		}
		names = append(names, input.Name)
	}
	return frontend.Input{}, serve.BadInputf("%w", n.Errorf("has no input %q%s; its inputs are %q", name, message.DidYouMean(name, names), names))
}

// CheckInputs reports the first key that names no input.
func CheckInputs[T any](n *Net, byInput map[string]T) error {
	for _, name := range slices.Sorted(maps.Keys(byInput)) {
		if _, err := n.Input(name); err != nil {
			return err
		}
	}
	return nil
}

// Errorf returns an error that starts with the model's file.
func (n *Net) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", cmp.Or(n.Path, n.Name, "the net"), fmt.Errorf(format, args...))
}
