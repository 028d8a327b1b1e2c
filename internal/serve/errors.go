package serve

import (
	"errors"
	"fmt"
)

// ErrBadInput is in every error that is the fault of a call's own arrays.
var ErrBadInput = errors.New("latte: bad input")

// badInput is ErrBadInput without its words.
type badInput struct{ error }

func (e badInput) Unwrap() []error { return []error{e.error, ErrBadInput} }

// BadInputf returns an error that blames the call.
func BadInputf(format string, args ...any) error { return badInput{fmt.Errorf(format, args...)} }

// MissingInput returns the error for an input that a call lacks.
func MissingInput(name string) error { return BadInputf("input %q is needed, but was not given", name) }
