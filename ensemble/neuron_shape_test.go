package ensemble_test

import (
	"slices"
	"testing"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

const shortNeurons = `
class Twice(Neuron):
    def forward(self):
        self.value = 2 * self.input

class Both(Neuron):
    def forward(self):
        self.value = self.p + self.q

class Position(Neuron):
    offset = Param(init=10)

    def forward(self):
        self.value = self.offset + self.t

class Indexed(Neuron):
    def forward(self):
        self.value[0] = self.input

class Added(Neuron):
    def forward(self):
        self.value[0] += self.input
`

const shortHead = "inputs: {a: [2, 1], b: [3]}\nlayers:\n- {type: ensemble, neuron: "

func TestEnsemblesWithLessWritten(t *testing.T) {
	given := feed{"a": {10, 20, 0, 0}, "b": {1, 2, 3, 0, 0, 0}}
	for _, c := range []struct {
		options string
		shape   []int
		want    []float64
	}{
		{"Twice", []int{2, 2, 1}, []float64{20, 40}},
		{"Twice, from: b", []int{2, 3}, []float64{2, 4, 6}},
		{"Both, connect: {p: a, q: b}", []int{2, 2, 3}, []float64{11, 12, 13, 21, 22, 23}},
		{`Both, connect: {p: "b[j]", q: "a[i, 0]"}`, []int{2, 3, 2}, []float64{11, 21, 12, 22, 13, 23}},
		{`Both, connect: {p: "b[j-k]", q: "b[j]"}, args: {k: 1}`, []int{2, 3}, []float64{1, 3, 5}},
		{"Position, shape: {t: 3}", []int{2, 3}, []float64{10, 11, 12, 10, 11, 12}},
	} {
		l, err := readNet(t, shortNeurons, shortHead+c.options+"}", ir.F64)
		succeed(t, err)
		if got := l.Outputs[0].Tensor.Shape(); !slices.Equal(got, c.shape) {
			t.Fatalf("%s has shape %v, want %v", c.options, got, c.shape)
		}
		wantNear(t, c.options, l.output(given)[:len(c.want)], c.want, 0)
	}
}

func TestShapesThatCannotBeTold(t *testing.T) {
	for options, want := range map[string]string{
		`Both, connect: {p: "a[i, 0]", q: "b[i]"}`: "i has size 3 here, but 2 in an earlier connection",
		`Twice, connect: {input: "b[2*i]"}`:        "no source gives the size of i",
		`Both, connect: {p: "b[i]", q: a}`:         "do not broadcast",
		`Twice, connect: {input: "b[input]"}`:      "names two",
		"Indexed":                                  `a neuron has one output, self.value: make the position an axis`,
		"Added":                                    `as in connect: {last: "h[t-1]"}`,
	} {
		_, err := readNet(t, shortNeurons, shortHead+options+"}", ir.F64)
		testenv.WantError(t, err, "net.yaml:4", want)
	}
}
