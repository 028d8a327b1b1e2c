package netfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"text/template"

	"github.com/latte/latte/internal/data/format"
)

// config is a config.json, as an architecture reads it. Each value is checked for its type, so none can add text to the net.
// It keeps its first error, so that an architecture checks none.
type config struct {
	values map[string]any
	err    error
}

func parseConfig(content []byte) (*config, error) {
	c := &config{}
	return c, format.DecodeJSON(content, &c.values)
}

// functions are what an architecture may call. Those that read a key take its default, which also stands for null.
func (c *config) functions() template.FuncMap {
	return template.FuncMap{
		"whole": c.whole, "word": c.word, "activation": c.activation, "classes": c.classes, "only": c.only, "noClasses": c.noClasses,
		"rotaryScale": c.rotaryScale,
		"number":      func(key string, otherwise float64) float64 { return valueOf(c, key, otherwise, "a number") },
		"flag":        func(key string, otherwise bool) bool { return valueOf(c, key, otherwise, "true or false") },
		"next":        func(n int) int { return n + 1 },
		"less":        func(a, b int) int { return a - b },
		"per":         func(a, b int) int { return a / max(b, 1) },
	}
}

// get returns the value of a key such as "rope_parameters.rope_theta", or nil.
func (c *config) get(key string) any {
	var value any = c.values
	for part := range strings.SplitSeq(key, ".") {
		object, _ := value.(map[string]any)
		value = object[part]
	}
	return value
}

func (c *config) refuse(key, why string) {
	value, _ := json.Marshal(c.get(key))
	c.err = cmp.Or(c.err, fmt.Errorf("%s is %.200s, %s", key, value, why))
}

func valueOf[T any](c *config, key string, otherwise T, kind string) T {
	if value, is := c.get(key).(T); is {
		return value
	} else if c.get(key) != nil {
		c.refuse(key, "but must be "+kind)
	}
	return otherwise
}

func (c *config) word(key string) string { return valueOf(c, key, "", "a text") }

func (c *config) whole(key string, otherwise int) int {
	n := valueOf(c, key, float64(otherwise), "a whole number")
	if least := min(otherwise, 1); n != math.Trunc(n) || n > math.MaxInt32 || n < float64(least) {
		c.refuse(key, fmt.Sprintf("but must be a whole number from %d to %d", least, math.MaxInt32))
	}
	return int(n)
}

// only refuses an option that the architecture does not follow, unless it is left out or has its plain value.
func (c *config) only(key string, plain any) string {
	if value := c.get(key); value != nil && fmt.Sprint(value) != fmt.Sprint(plain) {
		c.refuse(key, "which is not supported")
	}
	return ""
}

var activations = map[string]string{
	"gelu": "gelu", "gelu_python": "gelu", "relu": "relu", "silu": "silu", "swish": "silu", "tanh": "tanh",
	"gelu_new": "gelu, approximate: tanh", "gelu_fast": "gelu, approximate: tanh", "gelu_pytorch_tanh": "gelu, approximate: tanh",
}

// activation returns a layer, which may be given a name.
func (c *config) activation(key, otherwise string, name ...string) string {
	layer := activations[cmp.Or(c.word(key), otherwise)]
	if layer == "" {
		c.refuse(key, "which is not supported")
	}
	if len(name) > 0 {
		return fmt.Sprintf("{name: %s, type: %s}", name[0], layer)
	}
	return fmt.Sprintf("{type: %s}", layer)
}

// rotaryScale returns the attention layer's option of that name, or "" if the angles are not scaled.
// Llama 3 slows the pairs that turn little over its first context, leaves those that turn often, and blends between them.
func (c *config) rotaryScale(base float64, headSize int) string {
	const maxHeadSize = 1024
	section := "rope_parameters."
	if c.get("rope_scaling") != nil {
		section = "rope_scaling."
	}
	key := section + "rope_type"
	if c.get(key) == nil {
		key = section + "type"
	}
	number := func(name string) float64 { return valueOf(c, section+name, 1.0, "a number") }
	switch kind := c.word(key); {
	case kind == "linear":
		return fmt.Sprint(number("factor"))
	case kind == "llama3" && headSize <= maxHeadSize:
		var scales []string
		for pair := range headSize / 2 {
			turns := number("original_max_position_embeddings") * math.Pow(base, -2*float64(pair)/float64(headSize)) / (2 * math.Pi)
			kept := min(max((turns-number("low_freq_factor"))/(number("high_freq_factor")-number("low_freq_factor")), 0), 1)
			scales = append(scales, fmt.Sprintf("%.9g", 1/(kept+(1-kept)/number("factor"))))
		}
		return "[" + strings.Join(scales, ", ") + "]"
	case kind != "" && kind != "default":
		c.refuse(key, "which is not supported")
	}
	return ""
}

// classes returns how many scores the model gives a whole text, or 0.
func (c *config) classes() int {
	classifies := func(name any) bool { return strings.HasSuffix(fmt.Sprint(name), "ForSequenceClassification") }
	if !slices.ContainsFunc(valueOf(c, "architectures", []any{}, "a list"), classifies) {
		return 0
	}
	return cmp.Or(len(valueOf(c, "id2label", map[string]any{}, "an object")), c.whole("num_labels", 2))
}

func (c *config) noClasses() string {
	if c.classes() > 0 {
		c.refuse("architectures", "which is not supported")
	}
	return ""
}
