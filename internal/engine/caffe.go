package engine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/caffe"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/ir"
)

// ConvertCaffe writes the Caffe net at path as a net.yaml, and the settings' weights, if
// any, as safetensors. Nothing is written unless both are sound.
func ConvertCaffe(path string, o caffe.Options, s Settings, netPath, weightsPath string) (err error) {
	o.Shapes = s.Shapes
	model, net, err := translateCaffe(path, o)
	if err != nil {
		return err
	}
	net.Path = path
	store, err := openWeights(&s)
	if err != nil {
		return errors.Join(err, net.Close())
	}
	job := &Job{Settings: s, Net: net, store: store, matched: new(atomic.Bool)}
	defer func() { err = errors.Join(err, store.Close(), net.Close()) }()
	arrays, err := job.givenWeights()
	if err != nil {
		return err
	}
	text, err := model.YAML()
	if err != nil {
		return err
	}
	if _, err := netfile.Parse(netPath, text); err != nil {
		return fmt.Errorf("the converted net could not be read again: %w", err)
	}
	for _, note := range model.Notes {
		s.Warnf("%s", note)
	}
	if err := os.MkdirAll(filepath.Dir(netPath), 0o777); err != nil {
		return err
	}
	if len(s.Weights) > 0 {
		if err := storage.WriteSafetensorsFile(weightsPath, arrays, store.Metadata); err != nil {
			return err
		}
	}
	return storage.WriteFile(netPath, text, 0o666)
}

// givenWeights checks the net's shapes, and returns its parameters if the job has a file of
// weights. It needs no back end. A net whose sizes are open can be checked only by its later users.
func (j *Job) givenWeights() (map[string]array.Array, error) {
	if err := CheckInputs(j.Net, j.Shapes); err != nil {
		return nil, err
	}
	open := func(input frontend.Input) bool { return slices.Contains(input.Shape[1:], -1) }
	if len(j.Weights) == 0 && slices.ContainsFunc(j.Net.Source.Inputs(), open) {
		return nil, nil
	}
	g, err := j.Net.Source.Lower(frontend.Request{Float: ir.F32})
	if err != nil || len(j.Weights) == 0 {
		return nil, err
	}
	return j.values(g, everyParam, false)
}

func readCaffe(path string, o OpenOptions) (*Net, error) {
	if o.FS != nil {
		return nil, fmt.Errorf("%s: a Caffe model is read only from the system's files: make a net.yaml of it with lattec convert", path)
	}
	model, net, err := translateCaffe(path, caffe.Options{Shapes: o.Shapes})
	if err == nil {
		net.Warnings = model.Borrowed
		net.Unreadable = "Caffe's databases are not read: name other data with lattec convert --train and --test, and use the net.yaml that it writes"
	}
	return net, err
}

func translateCaffe(path string, o caffe.Options) (*caffe.Model, *Net, error) {
	model, err := caffe.Read(path, o)
	if err != nil {
		return nil, nil, err
	}
	file, err := model.File()
	if err != nil {
		return nil, nil, err
	}
	net, err := fromFile(file)
	return model, net, err
}
