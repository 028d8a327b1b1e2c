package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/ir"
)

// pretrained is a source whose parameters, if their names start with prefix, have their first values in a checkpoint.
type pretrained struct {
	frontend.Source
	prefix string
	model  *netfile.Checkpoint
	path   string // of the weights
	store  *weightStore
}

func readCheckpoint(files fs.FS, dir string) (*Net, *netfile.Checkpoint, error) {
	model, err := netfile.ReadCheckpoint(files, dir)
	if err != nil {
		return nil, nil, err
	}
	file, err := netfile.Parse(model.Path(), model.YAML)
	if err != nil {
		return nil, nil, err
	}
	file.Checkpoints[""] = model
	net, err := fromFile(file)
	if err == nil {
		net.Path = dir
	}
	return net, model, err
}

// addCheckpoint opens a checkpoint's weights, which then last as long as the net.
func (n *Net) addCheckpoint(prefix string, model *netfile.Checkpoint) error {
	path, err := model.WeightFile()
	if err != nil {
		return err
	}
	store, err := openWeights(&Settings{Weights: []string{path}, WeightsFS: model.FS})
	if err == nil {
		n.Source = &pretrained{n.Source, prefix, model, path, store}
	}
	return err
}

func (s *pretrained) Lower(r frontend.Request) (*frontend.Graph, error) {
	g, err := s.Source.Lower(r)
	if err != nil {
		return nil, err
	}
	for _, p := range g.Params {
		if name, own := strings.CutPrefix(p.Tensor.Name(), s.prefix); own {
			p.Stored, p.Initial = true, func(uint64) (array.Array, error) {
				values, err := s.model.Weight(s, name, p.Tensor.Shape())
				if err != nil {
					return values, fmt.Errorf("%s: %w", s.path, err)
				}
				return values, nil
			}
		}
	}
	return g, nil
}

func (s *pretrained) Close() error { return errors.Join(s.Source.Close(), s.store.Close()) }

// Has implements netfile.CheckpointStore.
func (s *pretrained) Has(name string) bool { return s.store.holders[name] != nil }

// Array implements netfile.CheckpointStore.
func (s *pretrained) Array(name string) (array.Array, error) {
	if !s.Has(name) {
		return array.Array{}, fmt.Errorf("has no %q, which the model calls for", name)
	}
	return s.store.holders[name].ArrayIn(nil, name)
}

// ConvertCheckpoint writes the checkpoint in dir as a net.yaml, and its weights, under the net's names, as safetensors.
func ConvertCheckpoint(files fs.FS, dir, netPath, weightsPath string) (err error) {
	net, model, err := readCheckpoint(files, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, net.Close()) }()
	oneToken := map[string][]int{}
	for _, in := range net.Source.Inputs() {
		oneToken[in.Name] = []int{1, 1}
	}
	job := &Job{Net: net, store: weightsOf(nil, 0), matched: new(atomic.Bool)}
	g, err := net.Source.Lower(frontend.Request{Float: ir.F32, Shapes: oneToken})
	if err != nil {
		return err
	}
	arrays, err := job.values(g, everyParam, false)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(netPath), 0o777); err != nil {
		return err
	}
	if err := storage.WriteSafetensorsFile(weightsPath, arrays, nil); err != nil {
		return err
	}
	return storage.WriteFile(netPath, model.YAML, 0o666)
}
