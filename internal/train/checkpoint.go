package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
)

const (
	checkpointKey     = "latte.checkpoint"
	checkpointVersion = 2
)

// Position is how far a training run has come. The order of the data and every random
// number follow from it, so there is no other state to store. Version 2 added the fields that may be left out.
type Position struct {
	Step int     `json:"step"`
	Seed uint64  `json:"seed"`
	Loss float64 `json:"loss"`
	// Pending counts the batches of the next step whose gradients have been added up.
	Pending int    `json:"pending,omitzero"`
	Best    Record `json:"best,omitzero"`
	runState
}

// runState is what must not change when training is resumed.
type runState struct {
	Solver  string `json:"solver"`
	Batch   int    `json:"batch"`
	Rows    int    `json:"rows"` // of the training data; 0 if the caller feeds the batches
	Shuffle bool   `json:"shuffle"`

	Accumulate int  `json:"accumulate,omitzero"` // 0 in place of 1
	Averages   bool `json:"ema,omitzero"`
	KeepsBest  bool `json:"keep_best,omitzero"`
}

func newRunState(c *solver.Config, batch int) runState {
	r := runState{Solver: c.Kind(), Batch: batch, Shuffle: c.Shuffled(), Averages: c.EMA > 0, KeepsBest: c.KeepBest}
	if c.Accumulate > 1 {
		r.Accumulate = c.Accumulate
	}
	return r
}

// version returns the first that can hold p, so that older releases read all that they can.
func (p Position) version() int {
	if p.Best == (Record{}) && p.Accumulate == 0 && !p.Averages && !p.KeepsBest {
		return 1
	}
	return checkpointVersion
}

type checkpoint struct {
	Version int `json:"version"`
	Position
}

// writeCheckpoint atomically stores weights and solver state as safetensors, with the position in the metadata.
func writeCheckpoint(path string, arrays map[string]array.Array, at Position, metadata map[string]string) error {
	encoded, err := json.Marshal(checkpoint{at.version(), at})
	if err != nil {
		return err
	}
	all := map[string]string{checkpointKey: string(encoded)}
	maps.Copy(all, metadata)
	return storage.WriteSafetensorsFile(path, arrays, all)
}

// readCheckpoint fills arrays from a checkpoint of the same run. On an error they are unchanged.
func readCheckpoint(path string, arrays map[string]array.Array, run runState) (Position, error) {
	file, err := storage.OpenSafetensors(path)
	if err != nil {
		return Position{}, err
	}
	defer func() { _ = file.Close() }()
	at, err := position(file.Metadata, run)
	if err == nil {
		err = restore(file, arrays)
	}
	if err != nil {
		return Position{}, fmt.Errorf("%s: %w", path, err)
	}
	return at, nil
}

func position(metadata map[string]string, run runState) (Position, error) {
	var c checkpoint
	encoded, found := metadata[checkpointKey]
	switch err := json.Unmarshal([]byte(encoded), &c); {
	case !found:
		return c.Position, errors.New("holds weights, but is no checkpoint")
	case c.Version > checkpointVersion:
		return c.Position, fmt.Errorf("is a checkpoint of version %d, and this lattec reads up to %d", c.Version, checkpointVersion)
	case err != nil || c.Version < 1 || c.Step < 0 || c.Pending < 0 || c.Pending >= max(c.Accumulate, 1) || c.Best.Step < 0:
		return c.Position, errors.New("the checkpoint's position is damaged")
	case c.runState != run:
		return c.Position, fmt.Errorf("is from a run with %s, and this one has %s", c.describe(), run.describe())
	}
	return c.Position, nil
}

func (r runState) describe() string {
	var regimen string
	if r.Accumulate > 0 {
		regimen += fmt.Sprintf(", accumulate %d", r.Accumulate)
	}
	if r.Averages {
		regimen += ", ema"
	}
	if r.KeepsBest {
		regimen += ", keep_best"
	}
	return fmt.Sprintf("solver %s, batch %d%s, %d rows and shuffle %t", r.Solver, r.Batch, regimen, r.Rows, r.Shuffle)
}

func restore(file *storage.Safetensors, arrays map[string]array.Array) error {
	stored := map[string]array.Array{}
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		if !file.Has(name) {
			return fmt.Errorf("is from another net or solver: it lacks %q", name)
		}
		a, err := file.Array(name)
		if err != nil {
			return err
		}
		if want := arrays[name].Shape; !slices.Equal(a.Shape, want) {
			return fmt.Errorf("is from another net: %q has shape %v, not %v", name, a.Shape, want)
		}
		stored[name] = a
	}
	for _, name := range file.Names() {
		if _, used := stored[name]; !used {
			return fmt.Errorf("is from another net or solver: it also has %q", name)
		}
	}
	for name, a := range arrays {
		copy(a.Data, stored[name].Convert(a.DType).Data)
	}
	return nil
}
