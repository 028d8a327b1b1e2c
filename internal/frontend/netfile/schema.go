package netfile

import (
	"encoding/json"
	"maps"
	"math"
	"reflect"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/ir"
)

// object is a JSON object. Its keys are written in sorted order.
type object = map[string]any

// Schema returns a JSON Schema of net.yaml, with every layer type registered so far.
func Schema() []byte {
	sizes := schemaOf(reflect.TypeFor[[]int](), frontend.FreeOption(""))
	root := structSchema(reflect.TypeFor[document](), object{
		"constants": typed("object"),
		"inputs":    mapOf(anyOf(sizes, structSchema(reflect.TypeFor[input](), nil))),
		"data":      dataSchema(),
		// Any value in a block may be an argument, so only the form of its layers is checked.
		"blocks": mapOf(anyOf(typed("array"), structSchema(reflect.TypeFor[block](), object{"layers": typed("array")}))),
		"layers": object{"type": "array", "minItems": 1, "items": anyOf(object{"type": "string", "examples": frontend.LayerTypes.Names()}, ref("layer"))},
	})
	maps.Copy(root, object{"$schema": "http://json-schema.org/draft-07/schema#", "title": "lattec net.yaml", "definitions": definitions()})
	data, _ := json.MarshalIndent(root, "", " ") // It holds only maps, lists, text and finite numbers.
	return append(data, '\n')
}

func definitions() object {
	var names []string
	var cases []any
	common := frontend.OptionsOf(reflect.TypeFor[entry]())
	for _, name := range frontend.LayerTypes.Names() {
		own := structSchema(frontend.LayerTypes.Type(name), nil)
		// The keys of every layer are described once, and here only allowed.
		for _, f := range common {
			own["properties"].(object)[f.Key] = true
		}
		names = append(names, name)
		cases = append(cases, object{"if": object{"properties": object{"type": object{"const": name}}}, "then": own})
	}
	perParam := func(value any) object { return anyOf(value, mapOf(value)) }
	layer := structSchema(reflect.TypeFor[entry](), object{
		"type":        anyOf(object{"enum": names}, typed("string")),
		"frozen":      anyOf(typed("boolean"), schemaOf(reflect.TypeFor[[]string](), frontend.FreeOption(""))),
		"init":        perParam(ref("init")),
		"rate_factor": perParam(typed("number")), "decay_factor": perParam(typed("number")), "tie": perParam(typed("string")),
	})
	layer["allOf"] = cases
	delete(layer, "additionalProperties")
	return object{"layer": layer, "init": anyOf(typed("number"), schemaOf(reflect.TypeFor[initSpec](), frontend.FreeOption("")))}
}

// structSchema describes a struct's options. Those in given have that schema in place of their type's.
func structSchema(t reflect.Type, given object) object {
	properties := object{}
	schema := object{"type": "object", "properties": properties, "additionalProperties": false}
	var required []string
	for _, f := range frontend.OptionsOf(t) {
		if properties[f.Key] = given[f.Key]; given[f.Key] == nil {
			properties[f.Key] = schemaOf(f.Type, f)
		}
		if f.Required {
			required = append(required, f.Key)
		}
	}
	if required != nil {
		schema["required"] = required
	}
	return schema
}

// schemaOf mirrors decodeValue.
func schemaOf(t reflect.Type, f frontend.Option) object {
	switch reflect.New(t).Interface().(type) {
	case *yaml.Node, interface{ UnmarshalYAML(*yaml.Node) error }:
		return object{}
	case *ir.DType:
		return object{"enum": []any{ir.F32, ir.F64, ir.I32, ir.I64, ir.U8, ir.Bool}}
	case interface{ UnmarshalText([]byte) error }:
		return typed("string")
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), f)
	case reflect.Slice:
		return anyOf(schemaOf(t.Elem(), f), object{"type": "array", "items": schemaOf(t.Elem(), f)})
	case reflect.Map:
		return mapOf(schemaOf(t.Elem(), f))
	case reflect.Struct:
		if hasShortForm(t) {
			first := frontend.OptionsOf(t)[0]
			return anyOf(schemaOf(first.Type, first), structSchema(t, nil))
		}
		return structSchema(t, nil)
	}
	return scalarSchema(reflect.Zero(t), f)
}

func scalarSchema(v reflect.Value, f frontend.Option) object {
	schema := object{}
	switch {
	case f.OneOf != nil:
		schema["enum"] = f.OneOf
	case v.Kind() == reflect.String:
		schema["type"] = "string"
	case v.Kind() == reflect.Bool:
		schema["type"] = "boolean"
	case v.CanFloat():
		schema["type"] = "number"
	case v.CanInt() || v.CanUint():
		schema["type"] = "integer"
	}
	if kind := schema["type"]; kind != nil && kind != "string" { // A text with a constant may stand for it.
		schema["type"], schema["pattern"] = []any{kind, "string"}, `\$`
	}
	for key, limit := range map[string]float64{"minimum": f.Min, "maximum": f.Max} {
		if !math.IsInf(limit, 0) && !math.IsNaN(limit) {
			schema[key] = limit
		}
	}
	return schema
}

func typed(name string) object    { return object{"type": name} }
func ref(name string) object      { return object{"$ref": "#/definitions/" + name} }
func anyOf(choices ...any) object { return object{"anyOf": choices} }
func mapOf(value any) object      { return object{"type": "object", "additionalProperties": value} }
