package netfile

import (
	"reflect"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/message"
)

// dataSection maps inputs to their data, for each split.
type dataSection struct {
	Train map[string]data.Source `yaml:"train"`
	// Validation is such a map too, or the fraction of the training data to hold out.
	Validation yaml.Node              `yaml:"validation"`
	Test       map[string]data.Source `yaml:"test"`
}

func dataSchema() object {
	sources := schemaOf(reflect.TypeFor[map[string]data.Source](), frontend.FreeOption(""))
	fraction := object{"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}
	return structSchema(reflect.TypeFor[dataSection](), object{"validation": anyOf(fraction, sources)})
}

func (d *dataSection) readValidation(file *File) error {
	switch n := &d.Validation; {
	case n.IsZero() || isNull(n):
		return nil
	case n.Kind == yaml.MappingNode:
		return decode(n, "validation", &file.Validation)
	case decode(n, "validation", &file.HoldOut) != nil || !(file.HoldOut > 0 && file.HoldOut < 1):
		return mismatch(n, frontend.FreeOption("validation"), "a fraction between 0 and 1, such as 0.1, or a mapping of inputs to their data")
	}
	return nil
}

func (r *reader) checkData(root *yaml.Node, _ *document) error {
	for split, sources := range pairs(child(root, "data")) {
		for input, source := range pairs(sources) {
			switch {
			case !slices.Contains(r.inputs, input.Value):
				return errorAt(input, "data: %q is no input%s", input.Value, message.DidYouMean(input.Value, r.inputs))
			case descend(source, "file").Value == "":
				return errorAt(input, "data: input %q needs a file", input.Value)
			case split.Value != "train" && (child(source, "random_crop") != nil || child(source, "random_flip") != nil):
				return errorAt(input, "data: input %q: random_crop and random_flip are for data.train alone", input.Value)
			}
		}
	}
	return nil
}
