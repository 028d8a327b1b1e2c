package message

import (
	"fmt"
	"runtime/debug"
)

// Bug returns the error for a panic. It has the trace, if the deferred function that recovered is its caller.
func Bug(cause any) error {
	return fmt.Errorf("internal error: %v\nThis is a bug in lattec. Please report it, with the model and this trace:\n%s", cause, debug.Stack())
}
