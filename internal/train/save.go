package train

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
)

// modelParts holds the extensions of what models are made from, which a slip of -o must not cost.
var modelParts = []string{".yaml", ".yml", ".py", ".prototxt", ".caffemodel"}

func isONNX(path string) bool { return strings.EqualFold(filepath.Ext(path), ".onnx") }

// CanSave reports, without touching the file, why Save would fail on path. It saves a long run from ending in vain.
func (t *Trainer) CanSave(path string) error {
	return t.onRoot(func() error { return t.canSave(path) })
}

func (t *Trainer) canSave(path string) error {
	net := t.job.Net
	existing, err := os.Stat(path)
	switch model, _ := os.Stat(net.Path); {
	case isONNX(path) && len(net.ONNXModels()) != 1:
		return net.Errorf("imports %d ONNX models, and writing %s needs exactly one; use a .safetensors file", len(net.ONNXModels()), path)
	case err == nil && !existing.Mode().IsRegular():
		return fmt.Errorf("cannot write %s: it is not a regular file", path)
	case err == nil && !isONNX(path) && model != nil && os.SameFile(existing, model):
		return fmt.Errorf("cannot write %s: it is the model's own file", path)
	case err == nil && t.job.IsData(existing):
		return fmt.Errorf("cannot write %s: it holds the net's data", path)
	case err == nil && slices.Contains(modelParts, strings.ToLower(filepath.Ext(path))):
		return fmt.Errorf("cannot write %s: weights are safetensors, and would replace a file of another kind", path)
	}
	probe, err := os.CreateTemp(filepath.Dir(path), ".lattec-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// sound fetches the parameters, and refuses to let arrays that have diverged replace a file.
func (t *Trainer) sound(path string, arrays map[string]array.Array) (metadata map[string]string, err error) {
	storage.RemoveDrafts(path) // They may hold the room that is needed.
	if err := errors.Join(t.canSave(path), t.fetch()); err != nil {
		return nil, err
	}
	changed := t.graph.Trained()
	for _, update := range t.graph.Program.Updates {
		changed = append(changed, update.Target)
	}
	for _, tensor := range changed {
		if a, stored := arrays[tensor.Name()]; stored && !isFinite(a) {
			return nil, fmt.Errorf("%w: %q is not finite, so %s was not written", ErrDiverged, tensor.Name(), path)
		}
	}
	learned, err := t.learned()
	if err != nil {
		return nil, err
	}
	if learned == nil {
		learned = data.Learned{}
	}
	encoded, err := learned.Encode()
	return map[string]string{data.MetadataKey: encoded}, err
}

// Save atomically writes the run's weights as safetensors, or into a copy of the imported model if path ends in .onnx.
func (t *Trainer) Save(path string) error {
	weights, _, err := t.result()
	if err != nil {
		return err
	}
	return t.onRoot(func() error { return t.save(path, weights) })
}

func (t *Trainer) save(path string, weights map[string]array.Array) error {
	metadata, err := t.sound(path, weights)
	if err != nil {
		return err
	}
	if !isONNX(path) {
		return storage.WriteSafetensorsFile(path, weights, metadata)
	}
	var others []string
	for _, p := range t.graph.Params {
		if p.Trained && !p.Stored {
			others = append(others, p.Tensor.Name())
		}
	}
	if len(others) > 0 {
		t.job.Warnf("%s has no place for %s, which are not the imported model's", path, message.List(others))
	}
	if learned, _ := t.learned(); len(learned) > 0 {
		t.job.Warnf("%s has no place for the label names, columns and scaling of the training data", path)
	}
	return t.job.Net.ONNXModels()[0].WriteWeights(path, weights)
}

// Checkpoint atomically writes all that Resume needs.
func (t *Trainer) Checkpoint(path string) error {
	return t.team().checkpoint(path)
}

func (t *Trainer) writeCheckpoint(path string, arrays map[string]array.Array) error {
	metadata, err := t.sound(path, t.arrays())
	if err == nil {
		err = writeCheckpoint(path, arrays, t.At, metadata)
	}
	if err != nil && !errors.Is(err, ErrDiverged) {
		return fmt.Errorf("%w: %w", ErrUnsaved, err)
	}
	return err
}

// Resume goes back to a checkpoint, whose seed replaces the trainer's. On an error nothing has changed.
func (t *Trainer) Resume(path string) error {
	return t.replace(func() error { return t.team().resume(path) })
}

func (t *Trainer) readCheckpoint(path string, arrays map[string]array.Array) error {
	at, err := readCheckpoint(path, arrays, t.At.runState)
	if err == nil {
		t.At, t.last, t.exhausted = at, Record{}, false
		t.manual.end()
	}
	return err
}

// isFinite reports whether a holds no NaN and no infinity.
func isFinite(a array.Array) bool {
	if a.DType == ir.F32 {
		return finite(array.View[float32](a))
	}
	return a.DType != ir.F64 || finite(array.View[float64](a))
}

func finite[T float32 | float64](values []T) bool {
	for _, v := range values {
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return false
		}
	}
	return true
}
