package netfile

import (
	"bytes"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v4"
)

// lineError is a fault on one line of the file.
type lineError struct {
	line  int
	cause error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.cause) }

func errorAt(n *yaml.Node, format string, args ...any) error {
	return &lineError{max(n.Line, 1), fmt.Errorf(format, args...)}
}

// within says what part of the file a lineError is about. It leaves other errors, and nil, as they are.
func within(err error, format string, args ...any) error {
	if located, ok := errors.AsType[*lineError](err); ok {
		return &lineError{located.line, fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), located.cause)}
	}
	return err
}

// fromYAML makes a lineError of one from package yaml. n is blamed if the error has no line.
func fromYAML(n *yaml.Node, err error) *lineError {
	load, ok := errors.AsType[*yaml.LoadError](err)
	switch {
	case !ok:
		return &lineError{max(n.Line, 1), err}
	case load.Mark.Line == 0:
		return &lineError{max(n.Line, 1), errors.New(load.Message)}
	case load.ContextMark.Line != 0 && load.ContextMark.Line != load.Mark.Line:
		return &lineError{load.Mark.Line, fmt.Errorf("%s (%s from line %d)", load.Message, load.ContextMsg, load.ContextMark.Line)}
	}
	return &lineError{load.Mark.Line, errors.New(load.Message)}
}

// syntaxError shows the line that package yaml could not parse, since its messages do not.
func syntaxError(data []byte, err error) error {
	located := fromYAML(&yaml.Node{}, err)
	if lines := bytes.SplitN(data, []byte("\n"), located.line+1); len(lines) >= located.line {
		located.cause = fmt.Errorf("not valid YAML at %.*q: %w", longestQuote, bytes.TrimSpace(lines[located.line-1]), located.cause)
	}
	return located
}

// longestQuote bounds how much of the file an error repeats.
const longestQuote = 60

// describe names a value for an error message.
func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "empty"
	}
	return fmt.Sprintf("%.*q", longestQuote, n.Value)
}
