package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// DecodeJSON is json.Unmarshal, with the line in an error of syntax.
func DecodeJSON(text []byte, into any) error {
	err := json.Unmarshal(text, into)
	if syntax, is := errors.AsType[*json.SyntaxError](err); is {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	return err
}
