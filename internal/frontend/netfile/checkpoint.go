package netfile

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/internal/data/format"
)

// ConfigFile is the file that makes a folder a checkpoint, and MaxConfig the limit on its bytes.
const (
	ConfigFile = "config.json"
	MaxConfig  = 4 << 20
)

// The files that converting a checkpoint adds to its config.json.
const (
	ConvertedNet     = "net.yaml"
	ConvertedWeights = "weights.safetensors"
)

// WeightFiles lists the names that a checkpoint's weights may have, the preferred first.
var WeightFiles = []string{"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"}

//go:embed architectures
var architectureFiles embed.FS

// architectures gives the file for each model_type.
var architectures = map[string]string{
	"bert": "bert.yaml", "roberta": "bert.yaml", "xlm-roberta": "bert.yaml",
	"gpt2":  "gpt2.yaml",
	"llama": "llama.yaml", "qwen2": "llama.yaml",
}

// Checkpoint is a model in Hugging Face's layout: a folder with a config.json and its weights.
//
// An architecture is data. Its file in the folder architectures is a net.yaml, with blanks that config.json fills, and
// after a line of "---" the names under which checkpoints store its parameters. To add one, write such a file, and list it above.
type Checkpoint struct {
	// Dir is the checkpoint's folder, if it was read from one. FS holds it, or is nil for the system's files.
	Dir string `yaml:"-"`
	FS  fs.FS  `yaml:"-"`
	// YAML is the net. Its inputs and its last layers have the names that transformers gives them.
	YAML []byte `yaml:"-"`
	// Classes is how many scores it gives a whole text, or 0 if it is no classifier.
	Classes int `yaml:"-"`

	// Causal says that it predicts the next token.
	Causal bool `yaml:"causal"`
	// Context is the most tokens that it reads at once.
	Context int `yaml:"context"`

	// Weights maps a layer's parameters, without "weight" or "bias", to the stored arrays whose rows they
	// have. A * stands for the round of a block. Any of the Prefixes may come before a stored name.
	Weights  map[string][]string `yaml:"weights"`
	Prefixes []string            `yaml:"prefixes"`
	// Transposed lists the keys of Weights that are stored as [inputs, outputs].
	Transposed []string `yaml:"transposed"`

	// converted says that the net and the names of the weights are those of its folder's own files.
	converted bool
}

// IsCheckpoint reports whether path is the folder of a checkpoint.
func IsCheckpoint(files fs.FS, path string) bool {
	return exists(files, filepath.Join(path, ConfigFile))
}

// IsConverted reports whether path is the folder of one that has been converted.
func IsConverted(files fs.FS, path string) bool {
	return IsCheckpoint(files, path) && exists(files, filepath.Join(path, ConvertedNet)) && exists(files, filepath.Join(path, ConvertedWeights))
}

func exists(files fs.FS, path string) bool {
	var err error
	if files == nil {
		_, err = os.Stat(path)
	} else {
		_, err = fs.Stat(files, path)
	}
	return err == nil
}

// ReadCheckpoint describes the checkpoint in a folder.
func ReadCheckpoint(files fs.FS, dir string) (*Checkpoint, error) {
	path := filepath.Join(dir, ConfigFile)
	content, err := format.ReadTextIn(files, path, MaxConfig)
	if err != nil {
		return nil, err
	}
	m, err := DescribeCheckpoint(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	m.FS, m.Dir = files, dir
	return m, nil
}

// DescribeCheckpoint fills in the architecture that a config.json names.
func DescribeCheckpoint(content []byte) (*Checkpoint, error) {
	c, err := parseConfig(content)
	if err != nil {
		return nil, err
	}
	kind := c.word("model_type")
	if architectures[kind] == "" {
		return nil, fmt.Errorf("the model_type %.60q is not supported; the supported ones are %s", kind, strings.Join(slices.Sorted(maps.Keys(architectures)), ", "))
	}
	c.only("quantization_config", nil)
	c.only("auto_map", nil) // The model's own code would decide what it computes.
	var filled bytes.Buffer
	blanks := template.Must(template.New(architectures[kind]).Funcs(c.functions()).ParseFS(architectureFiles, "architectures/"+architectures[kind]))
	if err := blanks.Execute(&filled, nil); err != nil || c.err != nil {
		return nil, cmp.Or(c.err, err)
	}
	net, names, _ := bytes.Cut(filled.Bytes(), []byte("---\n"))
	m := &Checkpoint{YAML: net, Classes: c.classes()}
	return m, yaml.Unmarshal(names, m)
}

// Path names the net in messages, whose lines are those of the file that "lattec convert" writes.
func (c *Checkpoint) Path() string {
	if c.converted {
		return filepath.Join(c.Dir, ConvertedNet)
	}
	return filepath.Join(c.Dir, ConfigFile) + " as " + ConvertedNet
}

// WeightFile returns the file with the weights, or with the index of their shards.
func (c *Checkpoint) WeightFile() (string, error) {
	if c.converted {
		return filepath.Join(c.Dir, ConvertedWeights), nil
	}
	for _, name := range WeightFiles {
		if exists(c.FS, filepath.Join(c.Dir, name)) {
			return filepath.Join(c.Dir, name), nil
		}
	}
	return "", fmt.Errorf("%s: has no weights, which would be in one of %s", c.Dir, strings.Join(WeightFiles, ", "))
}
