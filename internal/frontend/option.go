package frontend

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/message"
)

// This file describes the structs that net.yaml is decoded into, from their tags:
//
//	Groups int `yaml:"groups" option:"min=1"`
//
// The option tag holds any of required, min=N, max=N and oneof=a|b. One
// description serves the reader, the JSON Schema and the check of structs made in Go.

// Option is one option of a struct.
type Option struct {
	Key      string
	Index    []int // for reflect.Value.FieldByIndex
	Type     reflect.Type
	Required bool
	Min, Max float64 // infinite where there is no limit
	OneOf    []string
}

// OptionsOf lists the options of a struct type: its exported fields, and those of structs tagged ",inline".
func OptionsOf(t reflect.Type) []Option {
	if t.Kind() != reflect.Struct {
		return nil
	}
	var fields []Option
	for i := range t.NumField() {
		f := t.Field(i)
		key, flags, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		switch {
		case flags == "inline":
			for _, inner := range OptionsOf(f.Type) {
				inner.Index = append([]int{i}, inner.Index...)
				fields = append(fields, inner)
			}
		case f.IsExported() && key != "-":
			if key == "" {
				key = strings.ToLower(f.Name)
			}
			fields = append(fields, describe(key, f))
		}
	}
	return fields
}

// FreeOption returns a Field that sets no limits.
func FreeOption(key string) Option { return Option{Key: key, Min: math.Inf(-1), Max: math.Inf(1)} }

func describe(key string, f reflect.StructField) Option {
	field := FreeOption(key)
	field.Index, field.Type = f.Index, f.Type
	for rule := range strings.SplitSeq(f.Tag.Get("option"), ",") {
		switch name, value, _ := strings.Cut(rule, "="); name {
		case "required":
			field.Required = true
		case "min":
			field.Min, _ = strconv.ParseFloat(value, 64)
		case "max":
			field.Max, _ = strconv.ParseFloat(value, 64)
		case "oneof":
			field.OneOf = strings.Split(value, "|")
		}
	}
	return field
}

// Check reports whether v, or each element of it, keeps to the field's limits.
func (f Option) Check(v reflect.Value) error {
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		return f.Check(v.Elem())
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			if err := f.Check(v.Index(i)); err != nil {
				return err
			}
		}
	case v.CanInt():
		return f.checkNumber(float64(v.Int()))
	case v.CanFloat():
		return f.checkNumber(v.Float())
	case v.Kind() == reflect.String && f.OneOf != nil && !slices.Contains(f.OneOf, v.String()):
		return fmt.Errorf("%s is %q%s, but must be one of %s",
			f.Key, v.String(), message.DidYouMean(v.String(), f.OneOf), strings.Join(f.OneOf, ", "))
	}
	return nil
}

func (f Option) checkNumber(x float64) error {
	switch {
	case !math.IsInf(f.Min, 0) && !(x >= f.Min):
		return fmt.Errorf("%s is %v, but must be at least %v", f.Key, x, f.Min)
	case !math.IsInf(f.Max, 0) && !(x <= f.Max):
		return fmt.Errorf("%s is %v, but must be at most %v", f.Key, x, f.Max)
	}
	return nil
}

// ValidateOptions checks a struct, or a pointer to one, against its tags. A zero field counts as left out.
func ValidateOptions(options any) error {
	v := reflect.Indirect(reflect.ValueOf(options))
	if !v.IsValid() {
		return nil
	}
	for _, f := range OptionsOf(v.Type()) {
		value := v.FieldByIndex(f.Index)
		if !value.IsZero() {
			if err := f.Check(value); err != nil {
				return err
			}
		} else if mayBeZero := (value.CanInt() || value.CanFloat()) && f.Check(value) == nil; f.Required && !mayBeZero {
			return fmt.Errorf("%s is required", f.Key)
		}
	}
	return nil
}
