package data

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/data/format"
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
	Columns []format.CSVColumn `json:"columns,omitempty"`

	// A value x became (x*Scale - Mean) / Std, whether the user gave these or standardize found them.
	// Each has no number, one, or one for each channel: an item's first axis, unless ChannelsLast.
	Scale        []float64 `json:"scale,omitempty"`
	Mean         []float64 `json:"mean,omitempty"`
	Std          []float64 `json:"std,omitempty"`
	ChannelsLast bool      `json:"channels_last,omitempty"`
	// ScalesFloats says that arrays of floats are raw data too, because the training
	// data was one or was standardized. Otherwise they are taken to be scaled already.
	ScalesFloats bool `json:"scales_floats,omitempty"`

	// These are for pictures: see format.ImageOptions.
	Resize int  `json:"resize,omitempty"`
	BGR    bool `json:"bgr,omitempty"`
}

// Scales reports whether values were scaled.
func (e *Encoding) Scales() bool { return len(e.Scale)+len(e.Mean)+len(e.Std) > 0 }

// Adopt takes each of scale, mean and std that s gives, and keeps the others.
func (e *Encoding) Adopt(s Source) {
	if len(s.Scale) > 0 {
		e.Scale = s.Scale
	}
	if len(s.Mean) > 0 {
		e.Mean = s.Mean
	}
	if len(s.Std) > 0 {
		e.Std = s.Std
	}
}

// Matches reports whether training on s could have given e's scaling.
func (e *Encoding) Matches(s Source) bool {
	if s.Standardize {
		return slices.Equal(e.Scale, s.Scale) && e.Mean != nil
	}
	return slices.Equal(e.Scale, s.Scale) && slices.Equal(e.Mean, s.Mean) && slices.Equal(e.Std, s.Std)
}

func (e *Encoding) checkScaling() error {
	notFinite := func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }
	switch {
	case slices.ContainsFunc(slices.Concat(e.Scale, e.Mean, e.Std), notFinite):
		return errors.New("scale, mean and std must be finite")
	case slices.Contains(e.Std, 0) || slices.Contains(e.Scale, 0):
		return errors.New("scale and std cannot be 0")
	}
	return nil
}

func (e *Encoding) isEmpty() bool {
	return e.Labels == nil && e.Columns == nil && !e.Scales() && e.Resize == 0 && !e.BGR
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
	// The version is judged first, since a later one may have another form.
	err := json.Unmarshal([]byte(encoded), &stored)
	if stored.Version > learnedVersion {
		return nil, fmt.Errorf("the record of label names and scaling has version %d, and this lattec reads up to %d", stored.Version, learnedVersion)
	}
	if err != nil || stored.Version < 1 {
		return nil, errors.New("the record of label names and scaling is damaged")
	}
	for name, e := range stored.Inputs {
		if e.checkScaling() != nil {
			return nil, fmt.Errorf("the record of the scaling of input %q is damaged", name)
		}
	}
	return stored.Inputs, nil
}

// Labels returns the names of the classes of each input that has them.
func (l Learned) Labels() map[string][]string {
	labels := map[string][]string{}
	for input, encoding := range l {
		if encoding.Labels != nil {
			labels[input] = encoding.Labels
		}
	}
	return labels
}
