package serve

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// This file is the stored form of a bundle: its manifest and the names of its files. docs/bundles.md gives the format.

// The files that every bundle has.
const (
	ManifestFile = "manifest.json"
	WeightsFile  = "weights.safetensors"
)

// A version numbers the manifest, the plans, and the structures that the executor shares with a
// library's thread pool. A bundle has the earliest that can hold it, so that older programs open it too.
const (
	fixedVersion = 1
	// sizedVersion adds sizes that are known only at run time, and streams.
	sizedVersion = 2
)

const formatName = "latte-bundle"

// ErrDamaged is in the error for a bundle whose files are not those that were written.
var ErrDamaged = errors.New("the bundle is damaged")

// Manifest describes a bundle.
type Manifest struct {
	Name string `json:"name"`
	Seed uint64 `json:"seed"`
	// Inputs holds all that the model declares, with -1 for a size that it leaves open.
	Inputs []Spec `json:"inputs"`
	// Variants lists the programs of each purpose, the largest batch first.
	Variants []Variant `json:"variants"`
	// Targets lists the best first.
	Targets []Target `json:"targets"`
	// Labels names the classes of each input that has them.
	Labels map[string][]string `json:"labels,omitempty"`
	// Scaling says how training prepared each input that it scaled.
	Scaling map[string]Scaling `json:"scaling,omitempty"`
	// Data says where the test data is and how inputs are prepared. Only package engine looks inside.
	Data  json.RawMessage       `json:"data,omitempty"`
	Files map[string]BundleFile `json:"files"`
	// Sized says that a plan has counts, even if no input or output shows it.
	Sized bool `json:"sized,omitempty"`
	// Streaming is there if it has a variant for each of the StepPurposes.
	Streaming *Streaming `json:"streaming,omitempty"`
}

// Scaling turns a raw value x into (x*Scale - Mean) / Std. Each has one
// number, or one for each channel: an item's first axis, unless ChannelsLast.
type Scaling struct {
	Scale        []float64 `json:"scale"`
	Mean         []float64 `json:"mean"`
	Std          []float64 `json:"std"`
	ChannelsLast bool      `json:"channels_last,omitempty"`
}

// Purpose says what a variant computes.
type Purpose string

// Infer gives the model's outputs, and Score its loss and metrics.
const (
	Infer Purpose = "infer"
	Score Purpose = "score"
)

// Variant is the model compiled for one purpose, and for one batch size or for ranges of sizes.
type Variant struct {
	Purpose Purpose `json:"purpose"`
	Batch   int     `json:"batch"`
	// Itemwise says that it treats each item alone, so that runs of it may make up a larger batch.
	Itemwise bool  `json:"itemwise"`
	FLOPs    int64 `json:"flops"`
	Signature
	// Work is FLOPs as a function of the sizes, if there are any.
	Work *Formula `json:"work,omitempty"`
}

// IsSized reports whether any of its shapes depends on a size or a count.
func (v *Variant) IsSized() bool {
	return slices.ContainsFunc(slices.Concat(v.Inputs, v.Outputs), func(s Spec) bool { return s.Lengths != nil })
}

// Name tells a variant from the others, as in "infer-64".
func (v *Variant) Name() string { return string(v.Purpose) + "-" + strconv.Itoa(v.Batch) }

// Target is the code for one instruction set: a CPU's, such as avx2, or a card's, such as sm_90.
type Target struct {
	Name      string `json:"name"`
	Backend   string `json:"backend"` // "c" or "cuda"
	Precision string `json:"precision"`
	// Platform is a library's system and architecture, as in "linux-amd64".
	Platform string `json:"platform,omitempty"`
	// Library is the file with a CPU's kernels, and Pool the symbol in it that runs a plan.
	Library string `json:"library,omitempty"`
	Pool    string `json:"pool,omitempty"`
}

// PlanFile returns the file that holds a variant's Program, as JSON without the kernels' source.
func (t *Target) PlanFile(variant string) string { return "plans/" + t.Name + "/" + variant + ".json" }

// KernelFile returns the file that holds a card's code for a kernel.
func (t *Target) KernelFile(symbol string) string { return "cuda/" + t.Name + "/" + symbol + ".cubin" }

func (t *Target) String() string {
	if t.Platform == "" {
		return t.Name
	}
	return t.Name + " on " + t.Platform
}

// BundleFile identifies the content of a file.
type BundleFile struct {
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
}

// DescribeFile returns the File of some content.
func DescribeFile(content []byte) BundleFile {
	sum := sha256.Sum256(content)
	return BundleFile{int64(len(content)), hex.EncodeToString(sum[:])}
}

// envelope is the part of a manifest that no version changes. Its checksum is of Bundle with no space between the tokens.
type envelope struct {
	Format  string          `json:"format"`
	Version int             `json:"version"`
	SHA256  string          `json:"sha256"`
	Bundle  json.RawMessage `json:"bundle"`
}

// Encode returns the content of the manifest's file.
func (m *Manifest) Encode() ([]byte, error) {
	content, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	version := fixedVersion
	if m.Sized || slices.ContainsFunc(m.Variants, func(v Variant) bool { return v.IsSized() }) {
		version = sizedVersion
	}
	text, err := json.MarshalIndent(envelope{formatName, version, DescribeFile(content).SHA256, content}, "", " ")
	return append(text, '\n'), err
}

func unwrap(text []byte) (e envelope, err error) {
	err = json.Unmarshal(text, &e)
	switch {
	case err != nil && bytes.Contains(text, []byte(formatName)):
		return e, fmt.Errorf("%w: %s: %w", ErrDamaged, ManifestFile, err)
	case e.Format != formatName:
		return e, fmt.Errorf("%s is not a bundle's manifest", ManifestFile)
	}
	return e, nil
}

// DecodeManifest reads and checks the content of a manifest's file.
func DecodeManifest(text []byte) (*Manifest, error) {
	e, err := unwrap(text)
	if err != nil {
		return nil, err
	}
	if e.Version < fixedVersion || e.Version > sizedVersion {
		return nil, fmt.Errorf("the bundle has format version %d, and this program reads up to version %d: update the program, or build the bundle again", e.Version, sizedVersion)
	}
	var content bytes.Buffer
	if json.Compact(&content, e.Bundle) != nil || DescribeFile(content.Bytes()).SHA256 != e.SHA256 {
		return nil, fmt.Errorf("%w: %s does not match its checksum", ErrDamaged, ManifestFile)
	}
	m := &Manifest{}
	if err := json.Unmarshal(e.Bundle, m); err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrDamaged, ManifestFile, err)
	}
	if _, python := m.Files["__init__.py"]; python {
		return nil, errors.New("it is a package for PyTorch, and no bundle: use the model that it was built from")
	}
	if _, weighted := m.Files[WeightsFile]; !weighted || len(m.Targets) == 0 || len(m.For(Infer)) == 0 {
		return nil, fmt.Errorf("%w: %s lists no weights, target or program", ErrDamaged, ManifestFile)
	}
	if slices.ContainsFunc(m.Variants, func(v Variant) bool { return !v.valid() || v.Work != nil && !v.Work.valid() }) {
		return nil, fmt.Errorf("%w: %s has a length that is no formula of its sizes", ErrDamaged, ManifestFile)
	}
	if s := m.Streaming; s != nil && (s.Chunk < 1 || slices.ContainsFunc(StepPurposes[:], func(p Purpose) bool { return len(m.For(p)) == 0 })) {
		return nil, fmt.Errorf("%w: %s lacks a step of its streams", ErrDamaged, ManifestFile)
	}
	return m, nil
}

// Listed returns the files that a manifest of any version names, whether or not they are whole.
func Listed(text []byte) (map[string]BundleFile, error) {
	e, err := unwrap(text)
	var m struct{ Files map[string]BundleFile }
	if err == nil {
		err = json.Unmarshal(e.Bundle, &m)
	}
	return m.Files, err
}

// For returns the variants of one purpose, the largest batch first.
func (m *Manifest) For(purpose Purpose) (variants []*Variant) {
	for i := range m.Variants {
		if m.Variants[i].Purpose == purpose {
			variants = append(variants, &m.Variants[i])
		}
	}
	return variants
}
