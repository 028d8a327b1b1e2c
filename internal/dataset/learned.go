package dataset

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/format/csv"
)

// MetadataKey is the key under which an encoded Learned is stored with weights.
const MetadataKey = "latte.data"

const learnedVersion = 1

// Learned is what the training data showed, by input. Other data must be read with it.
type Learned map[string]Encoding

// Encoding says how one input's values were made from its file.
type Encoding struct {
	// Labels names the classes of an integer input, in the order of their numbers.
	Labels []string `json:"labels,omitempty"`
	// Columns describes the columns taken from a table.
	Columns []csv.Column `json:"columns,omitempty"`
	// Mean and Std are those that standardize found for each channel, after scaling.
	Mean []float64 `json:"mean,omitempty"`
	Std  []float64 `json:"std,omitempty"`
}

type storedLearned struct {
	Version int     `json:"version"`
	Inputs  Learned `json:"inputs"`
}

// Encode returns l as versioned JSON.
func (l Learned) Encode() (string, error) {
	encoded, err := json.Marshal(storedLearned{learnedVersion, l})
	return string(encoded), err
}

// DecodeLearned reads what Encode wrote. The empty string gives nil.
func DecodeLearned(encoded string) (Learned, error) {
	if encoded == "" {
		return nil, nil
	}
	var stored storedLearned
	if err := json.Unmarshal([]byte(encoded), &stored); err != nil {
		return nil, fmt.Errorf("the record of label names and scaling is damaged: %w", err)
	}
	if stored.Version != learnedVersion {
		return nil, fmt.Errorf("the record of label names and scaling has version %d, and this lattec reads %d", stored.Version, learnedVersion)
	}
	for name, e := range stored.Inputs {
		if len(e.Mean) != len(e.Std) || slices.Contains(e.Std, 0) {
			return nil, fmt.Errorf("the record of the scaling of input %q is damaged", name)
		}
	}
	return stored.Inputs, nil
}
