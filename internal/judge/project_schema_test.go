package judge

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/internal/judge/testenv"
)

// validate prints the first fault of each net that has one.
const validate = `
import json, sys, jsonschema
schema = json.load(open(sys.argv[1]))
jsonschema.Draft7Validator.check_schema(schema)
faults = {name: next(jsonschema.Draft7Validator(schema).iter_errors(net), None) for name, net in json.load(sys.stdin).items()}
json.dump({name: fault.message for name, fault in faults.items() if fault}, sys.stdout)
`

func TestAValidatorAcceptsOurNetsByTheSchema(t *testing.T) {
	const python = "/usr/bin/python3" // the one that has the system's packages
	testenv.Require(t, exec.Command(python, "-c", "import jsonschema").Run())
	wrong := map[string]string{
		"a misspelt option": "{inputs: {x: [2]}, layers: [{type: dense, units: 2, bais: false}]}",
		"a word for a size": "{inputs: {x: [2]}, layers: [{type: conv, filters: many, kernel: 3}]}",
		"a misspelt key":    "{inputs: {x: [2]}, layers: [{type: relu}], solver: {typ: adam}}",
	}
	root, nets := testenv.Root(t), map[string]any{}
	add := func(name string, text []byte) {
		var net any
		if err := yaml.Unmarshal(text, &net); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		nets[name] = net
	}
	for name, text := range wrong {
		add(name, []byte(text))
	}
	for _, pattern := range []string{"examples/*/*.yaml", "bench/nets/*.yaml", "../shared/nets/*.yaml", "../shared/cases/*/*/net.yaml"} {
		paths, _ := filepath.Glob(filepath.Join(root, pattern))
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			add(path, text)
		}
	}
	input, err := json.Marshal(nets)
	if err != nil || len(nets) == len(wrong) {
		t.Fatalf("%d nets: %v", len(nets), err)
	}
	cmd, faults := exec.Command(python, "-c", validate, filepath.Join(root, "docs", "net.schema.json")), map[string]string{}
	cmd.Stdin = strings.NewReader(string(input))
	if err := json.Unmarshal(output(t, cmd), &faults); err != nil {
		t.Fatal(err)
	}
	for name := range nets {
		if (faults[name] == "") != (wrong[name] == "") {
			t.Errorf("%s has the fault %q", name, faults[name])
		}
	}
}
