package netfile_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestConstants(t *testing.T) {
	file, err := netfile.Parse("net.yaml", []byte(`
constants: {T: 6, wide: 2 * $T + 1, item: [$T, 4], rate: 1e-2}
inputs: {x: $item}
blocks:
  grow: {args: {units: $T}, layers: [{type: dense, units: $units, last_axis: true}]}
layers:
  - {type: grow, units: ($wide - 1) // 4}
solver: {lr: $rate}
data: {train: {x: x_$T.npy}}
`))
	if err != nil {
		t.Fatal(err)
	}
	source, err := ensemble.Source(file.Net)
	if err != nil {
		t.Fatal(err)
	}
	g, err := source.Lower(frontend.Request{})
	if err != nil {
		t.Fatal(err)
	}
	if shape := g.Outputs[0].Tensor.Shape(); !slices.Equal(shape, []int{1, 6, 3}) || file.Train["x"].File != "x_6.npy" {
		t.Errorf("the output has shape %v, and the data is %q", shape, file.Train["x"].File)
	}
}

func TestRefusedConstants(t *testing.T) {
	const rest = "\ninputs: {x: [2]}\nlayers: [{type: dense, units: $n + 1}]"
	for text, want := range map[string]string{
		"constants: [1]":               "net.yaml:1: constants must map names to values",
		"constants: {a b: 1}":          "cannot name a constant",
		"constants: {n: [1]}":          "net.yaml:3: $n is a list",
		"constants: {m: 1}":            "no constant or argument is named n",
		"constants: {n: 1, m: $n / 2}": `net.yaml:1: "$n / 2": `,
		"constants: {n: 1}\nblocks: {b: {args: {n: 2}, layers: [relu]}}": "the argument n has the name of a constant",
		"constants: {m: " + strings.Repeat("x", 3000) + ", n: $m$m}":     "limit of 4096 bytes",
	} {
		_, err := netfile.Parse("net.yaml", []byte(text+rest))
		testenv.WantError(t, err, want)
	}
}
