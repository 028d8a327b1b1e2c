package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/ir"
)

// sample returns a file of a bundle of version 1: tanh of an embedding of 3 words.
func sample(t testing.TB, name string) []byte { return sampleOf(t, "v1", name) }

func sampleOf(t testing.TB, version, name string) []byte {
	text, err := os.ReadFile(filepath.Join("testdata", version, name))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestManifestOfVersion1(t *testing.T) {
	m, err := DecodeManifest(sample(t, ManifestFile))
	if err != nil {
		t.Fatal(err)
	}
	want := Variant{
		Purpose: Infer, Batch: 1, Itemwise: true, FLOPs: 2,
		Signature: Signature{Inputs: []Spec{{Name: "word", DType: ir.I64, Shape: []int{1}}}, Outputs: []Spec{{Name: "y", DType: ir.F32, Shape: []int{1, 2}}}},
	}
	target := Target{Name: "portable", Backend: "c", Precision: "fp32", Platform: "linux-amd64", Library: "lib/linux-amd64/libsample.so", Pool: "sample_run_job"}
	if !reflect.DeepEqual(m.Variants, []Variant{want}) || !reflect.DeepEqual(m.Targets, []Target{target}) || !m.Batched("word") {
		t.Errorf("got %+v", m)
	}
	if _, listed := m.Files[target.PlanFile(want.Name())]; !listed {
		t.Errorf("there is no plan among %v", m.Files)
	}
	if again, err := m.Encode(); err != nil || !bytes.Equal(again, sample(t, ManifestFile)) {
		t.Errorf("it is written back differently: %v\n%s", err, again)
	}
}

func TestPlanOfVersion1(t *testing.T) {
	strict := json.NewDecoder(bytes.NewReader(sample(t, "infer-1.json")))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&Program{}); err != nil {
		t.Errorf("a stored field has lost its meaning: %v", err)
	}
	program, err := decodeProgram(sample(t, "infer-1.json"))
	if err != nil {
		t.Fatal(err)
	}
	p := program.Plan
	if check := program.Checks[0]; check.Buffer != p.Find(plan.Input, "word") || check.High != 2 || p.Find(plan.Param, "table.weight") < 0 || p.Find(plan.Output, "y") < 0 {
		t.Errorf("got %+v with %+v", p, program.Checks)
	}
	if spaces := []plan.Space{plan.Constant, plan.Derived, plan.Arena, plan.Local}; !reflect.DeepEqual(spaces, []plan.Space{3, 4, 5, 6}) {
		t.Errorf("the spaces are stored by number, and are now %v", spaces)
	}
}

// The sample is a recurrence and a causal attention, for 1 to 9 positions at once, or 12 in a stream.
func TestVersion2(t *testing.T) {
	text := sampleOf(t, "v2", ManifestFile)
	m, err := DecodeManifest(text)
	if err != nil {
		t.Fatal(err)
	}
	whole, steps := m.For(Infer)[0], m.For(StepMany)[0]
	if got := RangesText(whole.Ranges(&whole.Inputs[0])); got != "1x1..9x2" || *m.Streaming != (Streaming{12, 12, false}) || steps.Outputs[0].StreamedAxis() != 1 {
		t.Errorf("got the ranges %s in %+v", got, m)
	}
	if again, err := m.Encode(); err != nil || !bytes.Equal(again, text) {
		t.Errorf("it is written back differently: %v\n%s", err, again)
	}
	text = sampleOf(t, "v2", "steps-1.json")
	strict := json.NewDecoder(bytes.NewReader(text))
	strict.DisallowUnknownFields()
	program, err := decodeProgram(text)
	if err = errors.Join(err, strict.Decode(&Program{})); err != nil {
		t.Fatal(err)
	}
	p, state := program.Plan, ""
	for _, index := range p.States() {
		state += p.Buffers[index].Name
	}
	if state != "$carry.1$history.2$history.3" || p.Loops[0].Limit == nil {
		t.Errorf("got the state %s in %+v", state, p)
	}
	for _, size := range []string{"$size.feed", "$size.position", "$size.turn"} {
		if p.Find(plan.Input, size) < 0 {
			t.Errorf("the plan has no %s", size)
		}
	}
}

// The executor passes these structures to the pool in a stored library, so a change to them needs a new Version.
func TestJobOfVersion1(t *testing.T) {
	tokens := func(source string) string { return regexp.MustCompile(`(?s)/\*.*?\*/|\s`).ReplaceAllString(source, "") }
	if !strings.Contains(tokens(cpu.PoolSource()), tokens(string(sample(t, "job.h")))) {
		t.Error("the pool's structures are not those of version 1")
	}
}

func TestBadManifests(t *testing.T) {
	text := string(sample(t, ManifestFile))
	for want, bad := range map[string]string{
		"format version 9, and this program reads up to version": strings.Replace(text, `"version": 1`, `"version": 9`, 1),
		"damaged: manifest.json does not match its checksum":     strings.Replace(text, `"batch": 1`, `"batch": 2`, 1),
		"damaged: manifest.json: unexpected end":                 text[:100],
		"is not a bundle's manifest":                             `{"name": "a web app"}`,
	} {
		_, err := DecodeManifest([]byte(bad))
		testenv.WantError(t, err, want)
	}
	if _, err := DecodeManifest([]byte(strings.ReplaceAll(text, "\n", "\r\n"))); err != nil {
		t.Errorf("line endings are not damage: %v", err)
	}
	_, err := OpenBundle(t.TempDir())
	testenv.WantError(t, err, "there is no manifest.json")
}

func FuzzDecode(f *testing.F) {
	f.Add(sample(f, ManifestFile))
	f.Add(sample(f, "infer-1.json"))
	f.Add(sampleOf(f, "v2", ManifestFile))
	f.Add(sampleOf(f, "v2", "steps-1.json"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if m, err := DecodeManifest(text); err == nil && len(m.For(Infer)) == 0 {
			t.Error("a manifest with no program was accepted")
		}
		if program, err := decodeProgram(text); err == nil && program.Plan.Setup > len(program.Plan.Launches) {
			t.Error("a plan that ends before its setup was accepted")
		}
	})
}
