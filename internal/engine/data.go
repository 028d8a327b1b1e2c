package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// DataSet is an open data set with the names of its inputs.
type DataSet struct {
	*data.Set
	names []string
}

// sources returns where the data of a split comes from: "train", "validation" or "test".
func (j *Job) sources(split string) map[string]data.Source {
	files, arrays := j.Net.Train, j.Train
	switch {
	case split == "test":
		files, arrays = j.Net.Test, j.Test
	case split == "validation" && j.holdOut() != 0:
		return nil
	case split == "validation":
		files, arrays = j.Net.Validation, j.Validation
	}
	sources := map[string]data.Source{}
	for name, a := range arrays {
		sources[name] = data.Source{Array: &a, Augmentation: files[name].Augmentation}
	}
	if arrays != nil || j.Net.Unreadable != "" {
		return sources
	}
	for name, source := range files {
		if !filepath.IsAbs(source.File) {
			source.File = filepath.Join(cmp.Or(j.DataDir, filepath.Dir(j.Net.Path)), source.File)
		}
		source.Tokenizer, source.Tokenize = source.TokenizerIn(filepath.Dir(j.Net.Path)), j.Tokenize
		sources[name] = source
	}
	return sources
}

// holdOut returns the fraction of the training data that is for validation.
func (j *Job) holdOut() float64 {
	if j.Validation != nil {
		return 0
	}
	return cmp.Or(j.HoldOut, j.Net.HoldOut)
}

// IsData reports whether any split's data is read from a file.
func (j *Job) IsData(file os.FileInfo) bool {
	for _, split := range []string{"train", "validation", "test"} {
		for _, source := range j.sources(split) {
			if info, err := os.Stat(source.File); err == nil && os.SameFile(info, file) {
				return true
			}
		}
	}
	return false
}

// warnRescaled catches scaling that was changed in the net after its weights were trained.
func (j *Job) warnRescaled(name string, trained data.Encoding) {
	if source, given := j.Net.Train[name]; given && trained.Scales() && !trained.Matches(source) {
		j.Warnf("data.train scales input %q in one way, but the weights were trained with another", name)
	}
}

// needsTraining reports whether test data, opened with nothing learned, depends on what the training data shows.
func (j *Job) needsTraining(test *DataSet) bool {
	learned, sources := test.Learned(), j.sources("test")
	for name, train := range j.sources("train") {
		own, given := sources[name]
		e := learned[name]
		leftOut := len(e.Scale) < len(train.Scale) || len(e.Mean) < len(train.Mean) || len(e.Std) < len(train.Std) ||
			e.Resize == 0 && train.Resize != 0 || !e.BGR && train.BGR
		if given && own.Array == nil && (e.Labels != nil || e.Columns != nil || own.Standardize || train.Standardize || leftOut) {
			return true
		}
	}
	return false
}

// NoData returns the error for a split that has no data.
func (n *Net) NoData(split string) error {
	return n.Errorf("%s", cmp.Or(n.Unreadable, "has no data."+split+" section"))
}

// Has reports whether there is data for a split, apart from any that is held out of another.
func (j *Job) Has(split string) bool { return len(j.sources(split)) > 0 }

// Settle takes the sizes that the net leaves open from the rows of a split, if it has data.
func (j *Job) Settle(ctx context.Context, split string, batch int) (err error) {
	sources := j.sources(split)
	if len(sources) == 0 || j.Settled() {
		return nil
	}
	var inputs []data.Input
	for _, in := range j.Net.Source.Inputs() {
		if source, given := sources[in.Name]; given && in.Batched() {
			inputs = append(inputs, data.Input{Name: in.Name, Shape: slices.Clone(in.Shape[1:]), DType: in.DType, Source: source})
		}
	}
	var learned data.Learned
	if split == "test" {
		if learned, err = j.Learned(); err != nil {
			return err
		}
	}
	set, err := data.Open(inputs, forFiles(inputs, learned))
	if err != nil {
		return err
	}
	shapes := map[string][]int{}
	for i, in := range inputs {
		shapes[in.Name] = append([]int{batch}, set.ItemShape(i)...)
	}
	maps.Copy(shapes, j.Shapes)
	j.Shapes = shapes
	return cmp.Or(set.Close(), ctx.Err())
}

// forFiles leaves out the inputs that a Go program gives as arrays, which are taken as they are.
func forFiles(inputs []data.Input, learned data.Learned) data.Learned {
	learned = maps.Clone(learned)
	for _, in := range inputs {
		if in.Source.Array != nil {
			delete(learned, in.Name)
		}
	}
	return learned
}

// OpenData opens a split for the inputs of g, whose program is finished, and checks every label in it.
func (j *Job) OpenData(split string, g *frontend.Graph, learned data.Learned) (*DataSet, error) {
	sources, needed := j.sources(split), passes.Needed(g.Program)
	if len(sources) == 0 {
		return nil, j.Net.NoData(split)
	}
	var inputs []data.Input
	d := &DataSet{}
	for _, t := range g.Inputs {
		switch source, given := sources[t.Name()]; {
		case given && t.Rank() == 0:
			return nil, j.Net.Errorf("input %q has no batch axis, so it cannot take rows of data", t.Name())
		case given:
			inputs = append(inputs, data.Input{Name: t.Name(), Shape: t.Shape()[1:], DType: t.DType(), Source: source})
			d.names = append(d.names, t.Name())
			j.warnRescaled(t.Name(), learned[t.Name()])
		case needed[t]:
			return nil, j.Net.Errorf("data.%s has nothing for input %q", split, t.Name())
		}
	}
	var err error
	if split == "train" {
		d.Set, err = data.OpenTraining(inputs, j.holdOut(), j.Augmentation)
	} else {
		d.Set, err = data.Open(inputs, forFiles(inputs, learned))
	}
	if err != nil {
		return nil, err
	}
	dropIdleChecks(g.Program, needed)
	for _, c := range g.Program.Checks {
		if c.Tensor.Role() != ir.Input {
			continue
		}
		if err := d.CheckRange(c.Tensor.Name(), c.Low, c.High+1); err != nil {
			return nil, errors.Join(j.layerError(g, c.Layer, err), d.Close())
		}
	}
	j.warnAll(d.Warnings())
	if d.Dropped() > 0 {
		j.Warnf("data.%s: %s", split, d.DescribeDropped())
	}
	return d, nil
}

func (j *Job) warnAll(warnings []string) {
	for _, warning := range warnings {
		j.Warnf("%s", warning)
	}
}

// layerError adds a layer's name and position to err.
func (j *Job) layerError(g *frontend.Graph, layer string, err error) error {
	for _, l := range g.Layers {
		if l.Name == layer && l.Position != "" {
			return fmt.Errorf("%s: layer %q: %w", l.Position, layer, err)
		}
	}
	return j.Net.Errorf("layer %q: %w", layer, err)
}

// Arrays puts the valid rows of a batch in arrays, by input.
func (d *DataSet) Arrays(batch *data.Batch, arrays map[string]array.Array) {
	for i, a := range batch.Arrays {
		if rows := a.Shape[0]; batch.Valid < rows {
			a.Data, a.Shape = a.Data[:len(a.Data)/rows*batch.Valid], append([]int{batch.Valid}, a.Shape[1:]...)
		}
		arrays[d.names[i]] = a
	}
}

// HeldOut returns the rows of training data that are for validation, or nil. They are closed with d.
func (d *DataSet) HeldOut() *DataSet {
	if d == nil || d.Set.HeldOut() == nil {
		return nil
	}
	return &DataSet{d.Set.HeldOut(), d.names}
}

// Rows returns how many there are, which for nil is 0.
func (d *DataSet) Rows() int {
	if d == nil {
		return 0
	}
	return d.Len()
}

// Close does nothing to nil.
func (d *DataSet) Close() error {
	if d == nil {
		return nil
	}
	return d.Set.Close()
}

// Learned returns what the training data showed, as it was stored with the weights.
func (j *Job) Learned() (data.Learned, error) {
	learned, err := data.DecodeLearned(j.store.Metadata[data.MetadataKey])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", j.weightsName(), err)
	}
	return learned, nil
}

// OpenTest opens the test data. If nothing was learned, and this data needs
// label names or scaling, they come from the training data, as they did for the weights.
func (j *Job) OpenTest(learned data.Learned) (*DataSet, error) {
	config, err := j.Config()
	if err != nil {
		return nil, err
	}
	g, err := j.Scoring(config.BatchSize())
	if err != nil {
		return nil, err
	}
	test, err := j.OpenData("test", g, learned)
	if err != nil || learned != nil || !j.needsTraining(test) {
		return test, err
	}
	if err := test.Close(); err != nil {
		return nil, err
	}
	train, err := j.OpenData("train", g, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = train.Close() }()
	return j.OpenData("test", g, train.Learned())
}
