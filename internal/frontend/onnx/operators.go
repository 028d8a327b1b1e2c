package onnx

import (
	"math"

	"github.com/latte/latte/internal/ir"
)

// newestOpset is the last version of the default operator set whose rules are known.
const newestOpset = 29

// ortDomain holds the operators that ONNX Runtime's optimisers and quantisers write.
const ortDomain = "com.microsoft"

// many stands for any number of inputs.
const many = math.MaxInt

// operator is a row of the table.
type operator struct {
	name  string
	since int // the first opset that has it in a form that is supported
	// least inputs must be present, and there are no more than most.
	least, most int
	// lower returns the first output, unless it has set that like the others.
	lower func(*node) *ir.Tensor
	note  string // for the manual
}

type family struct {
	title, domain string
	operators     []operator
}

func families() []family {
	return []family{
		{"Element-wise arithmetic and logic", "", arithmeticOperators},
		{"Activations", "", activationOperators},
		{"Conversions and quantisation", "", conversionOperators},
		{"Products and convolutions", "", productOperators},
		{"Pooling", "", poolingOperators},
		{"Normalisation", "", normalisationOperators},
		{"Reductions", "", reductionOperators},
		{"Resampling", "", resamplingOperators},
		{"Attention", "", attentionOperators},
		{"Recurrent nets", "", recurrentOperators},
		{"Spectra", "", spectralOperators},
		{"Losses", "", lossOperators},
		{"Constants", "", constantOperators},
		{"Random numbers", "", randomOperators},
		{"Shapes", "", shapeOperators},
		{"Slicing and joining", "", slicingOperators},
		{"Indexing", "", indexingOperators},
		{"Selection by value", "", selectionOperators},
		{"Control flow", "", controlOperators},
		{"Sequences", "", sequenceOperators},
		{"Fused operators", ortDomain, ortFusedOperators},
		{"Attention", ortDomain, ortAttentionOperators},
		{"Quantised operators", ortDomain, ortQuantisedOperators},
	}
}

// table finds an operator by name. It is filled by init, since operators with graphs refer to it.
var table = map[functionID]operator{}

func init() {
	for _, f := range families() {
		for _, op := range f.operators {
			table[functionID{Domain: f.domain, Name: op.name}] = op
		}
	}
}
