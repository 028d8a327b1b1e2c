package format

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// DecodeJSON is json.Unmarshal, with the line in an error of syntax, and the key in one of type.
func DecodeJSON(text []byte, into any) error {
	err := json.Unmarshal(text, into)
	if syntax, is := errors.AsType[*json.SyntaxError](err); is {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	if misfit, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		got, _, _ := strings.Cut(misfit.Value, " ")
		return fmt.Errorf("%s is a JSON %s, but must be %s", cmp.Or(misfit.Field, "the value"), got, jsonKind(misfit.Type))
	}
	return err
}

func jsonKind(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case zero.CanInt() || zero.CanUint():
		return "a whole number, with no point"
	case zero.CanFloat():
		return "a number"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array:
		return "an array"
	}
	return "an object"
}
