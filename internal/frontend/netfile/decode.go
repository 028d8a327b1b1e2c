package netfile

import (
	"cmp"
	"encoding"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/message"
)

// decode stores n in what target points to. It is used in place of package
// yaml's decoder for its messages, and for two short forms: one value stands
// for a list of one, and a word for a struct whose first option is that word.
func decode(n *yaml.Node, key string, target any) error {
	return decodeValue(n, frontend.FreeOption(key), reflect.ValueOf(target).Elem())
}

func decodeValue(n *yaml.Node, f frontend.Option, v reflect.Value) error {
	switch target := v.Addr().Interface().(type) {
	case *yaml.Node:
		*target = *n
		return nil
	case interface{ UnmarshalYAML(*yaml.Node) error }:
		return delegated(n, f, target.UnmarshalYAML(n))
	case encoding.TextUnmarshaler:
		if n.Kind != yaml.ScalarNode {
			return mismatch(n, f, "a word")
		}
		return delegated(n, f, target.UnmarshalText([]byte(n.Value)))
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return decodeValue(n, f, v.Elem())
	case reflect.Struct:
		return decodeStruct(n, f, v)
	case reflect.Slice:
		return decodeSlice(n, f, v)
	case reflect.Map:
		return decodeMap(n, f, v)
	case reflect.Interface, reflect.Array:
		return delegated(n, f, n.Decode(v.Addr().Interface()))
	}
	if want, ok := decodeScalar(n, f, v); !ok {
		return mismatch(n, f, want)
	}
	if err := f.Check(v); err != nil {
		return errorAt(n, "%w", err)
	}
	return nil
}

func delegated(n *yaml.Node, f frontend.Option, err error) error {
	if err == nil {
		return nil
	}
	return within(fromYAML(n, err), "%s", f.Key)
}

func mismatch(n *yaml.Node, f frontend.Option, want string) error {
	if name := constantName.FindString(n.Value); name != "" {
		return errorAt(n, "%s is %s, but must be %s, and no constant or argument is named %s", f.Key, describe(n), want, name[1:])
	}
	return errorAt(n, "%s is %s, but must be %s", f.Key, describe(n), want)
}

func decodeSlice(n *yaml.Node, f frontend.Option, v reflect.Value) error {
	parts := elements(n)
	v.Set(reflect.MakeSlice(v.Type(), len(parts), len(parts)))
	for i, part := range parts {
		if err := decodeValue(part, f, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func decodeMap(n *yaml.Node, f frontend.Option, v reflect.Value) error {
	if n.Kind != yaml.MappingNode && !isNull(n) {
		return mismatch(n, f, "a mapping")
	}
	v.Set(reflect.MakeMap(v.Type()))
	for key, value := range pairs(n) {
		name, element, inner := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem(), f
		inner.Key = key.Value
		if err := decodeValue(key, frontend.FreeOption("a key"), name); err != nil {
			return within(err, "%s", f.Key)
		}
		if err := decodeValue(value, inner, element); err != nil {
			return within(err, "%s", f.Key)
		}
		v.SetMapIndex(name, element)
	}
	return nil
}

func decodeStruct(n *yaml.Node, f frontend.Option, v reflect.Value) error {
	options := optionsOf(v)
	switch {
	case n.Kind == yaml.MappingNode || isNull(n):
		return decodeOptions(n, options)
	case n.Kind == yaml.ScalarNode && hasShortForm(v.Type()):
		return decodeValue(n, options[0].Option, options[0].value)
	}
	return mismatch(n, f, "a mapping of "+keysOf(options))
}

func hasShortForm(t reflect.Type) bool {
	fields := frontend.OptionsOf(t)
	return len(fields) > 0 && fields[0].Type.Kind() == reflect.String
}

// boundOption is an option with the place that it is decoded into.
type boundOption struct {
	frontend.Option
	value reflect.Value
}

func optionsOf(v reflect.Value) []boundOption {
	var options []boundOption
	for _, f := range frontend.OptionsOf(v.Type()) {
		options = append(options, boundOption{f, v.FieldByIndex(f.Index)})
	}
	return options
}

func keyList(options []boundOption) []string {
	keys := make([]string, len(options))
	for i, o := range options {
		keys[i] = o.Key
	}
	return keys
}

func keysOf(options []boundOption) string { return strings.Join(keyList(options), ", ") }

// decodeOptions decodes a mapping, each of whose keys must be one of the options.
func decodeOptions(n *yaml.Node, options []boundOption) error {
	for key, value := range pairs(n) {
		at := slices.IndexFunc(options, func(o boundOption) bool { return o.Key == key.Value })
		if at < 0 {
			return unknown(key, "key", keyList(options))
		}
		o := options[at]
		err := decodeValue(value, o.Option, o.value)
		if value.Kind == yaml.MappingNode && reflect.Indirect(o.value).Kind() == reflect.Struct {
			err = within(err, "%s", o.Key)
		}
		if err != nil {
			return err
		}
	}
	for _, o := range options {
		if o.Required && child(n, o.Key) == nil {
			return errorAt(n, "%s is required", o.Key)
		}
	}
	return nil
}

// synonyms gives our words for those of PyTorch, Keras and Caffe that no spelling leads from.
var synonyms = map[string]string{
	"linear": "dense", "innerproduct": "dense", "crossentropy": "softmax_loss", "crossentropyloss": "softmax_loss",
	"bcewithlogitsloss": "sigmoid_loss", "deconvolution": "conv_transpose", "upsample": "interpolate", "permute": "transpose",
	"multiheadattention": "attention", "outchannels": "filters", "outfeatures": "units", "hiddensize": "units",
	"learningrate": "lr", "optimizer": "solver",
}

// unknown refuses a word, with the nearest known one or else all of them.
func unknown(word *yaml.Node, what string, known []string) error {
	// Of equally near words, one that the user began to type is the likelier.
	begun := slices.DeleteFunc(slices.Clone(known), func(k string) bool { return !strings.HasPrefix(k, word.Value) })
	hint := cmp.Or(message.DidYouMean(word.Value, begun), message.DidYouMean(word.Value, known))
	if ours := synonyms[strings.ToLower(strings.ReplaceAll(word.Value, "_", ""))]; slices.Contains(known, ours) {
		hint = message.DidYouMean(ours, known)
	}
	if name, _, glued := strings.Cut(word.Value, ":"); glued && slices.Contains(known, name) {
		hint = ": put a space after the colon"
	}
	if hint == "" {
		hint = ": use one of " + strings.Join(known, ", ")
	}
	return errorAt(word, "unknown %s %s%s", what, describe(word), hint)
}

var truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// decodeScalar sets v if n suits its type, and says what would.
func decodeScalar(n *yaml.Node, f frontend.Option, v reflect.Value) (want string, ok bool) {
	x, isNumber := number(n.Value)
	whole := isNumber && x == math.Trunc(x) && math.Abs(x) <= 1<<53
	switch {
	case v.Kind() == reflect.String:
		v.SetString(n.Value)
		if lower := strings.ToLower(n.Value); slices.Contains(f.OneOf, lower) {
			v.SetString(lower)
		}
		return "text", n.Kind == yaml.ScalarNode && !isNull(n)
	case v.Kind() == reflect.Bool:
		truth, known := truths[strings.ToLower(n.Value)]
		v.SetBool(truth)
		return "true or false", known
	case v.CanFloat():
		v.SetFloat(x)
		return "a number, such as 0.5 or 1e-3", isNumber
	case v.CanInt():
		v.SetInt(int64(x))
		return "a whole number", whole && !v.OverflowInt(int64(x))
	case v.CanUint():
		v.SetUint(uint64(x))
		return "a whole number, not negative", whole && x >= 0 && !v.OverflowUint(uint64(x))
	}
	return "a " + v.Type().String() + ", which YAML cannot give", false
}

// number reads one as YAML 1.2 does, where 010 is ten.
func number(s string) (float64, bool) {
	s = strings.ToLower(s)
	if strings.HasPrefix(s, "0x") || strings.HasPrefix(s, "0o") {
		i, err := strconv.ParseInt(s, 0, 64)
		return float64(i), err == nil
	}
	if strings.HasSuffix(s, ".inf") || s == ".nan" {
		s = strings.Replace(s, ".", "", 1)
	}
	x, err := strconv.ParseFloat(s, 64)
	return x, err == nil
}
