package main

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/latte/latte"
)

const maxRequestBytes = 16 << 20

// values is a tensor in JSON. The model converts the numbers to each input's own type.
type values struct {
	Shape  []int     `json:"shape"`
	Values []float64 `json:"values"`
}

// handler needs no lock or queue of its own: a Model takes any number of callers.
type handler struct{ model *latte.Model }

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	inputs, err := decode(json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	outputs, err := h.model.Run(r.Context(), inputs)
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	response := map[string]values{}
	for name, t := range outputs {
		response[name] = values{t.Shape(), t.Floats()}
	}
	body, err := json.Marshal(response) // JSON has no NaN.
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body)
}

func decode(body *json.Decoder) (latte.Tensors, error) {
	var request map[string]values
	if err := body.Decode(&request); err != nil {
		return nil, err
	}
	inputs := latte.Tensors{}
	for name, v := range request {
		// Sizes of at least 1 keep a small request from asking for a large batch.
		elements := 1.0
		for _, size := range v.Shape {
			elements *= float64(max(size, 0))
		}
		if elements == 0 || elements != float64(len(v.Values)) {
			return nil, fmt.Errorf("input %q: %d values do not fill shape %v", name, len(v.Values), v.Shape)
		}
		inputs[name] = latte.NewTensor(v.Values, v.Shape...)
	}
	return inputs, nil
}
