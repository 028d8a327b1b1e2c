package train

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/train/distribute"
)

// Sharing says how a job's work is shared with other processes.
type Sharing struct {
	// Ranks is nil for a process that is not one of an MPI job's.
	Ranks *distribute.Group
	// Sync is one of distribute.Modes, or empty, and Params is the file that hogwild maps.
	Sync, Params string
}

// job is an engine's job, with the processes that share it.
type job struct {
	*engine.Job
	Sharing
}

// Place checks the sharing, and gives a rank's settings its share of its machine: some of the cores, and a GPU.
func (s *Sharing) Place(own *engine.Settings) error {
	hogwild := s.Sync == distribute.Hogwild
	switch err := distribute.CheckMode(s.Sync); {
	case err != nil:
		return err
	case hogwild != (s.Params != ""):
		return errors.New("the sync mode hogwild and a file of shared parameters go together")
	case hogwild:
		s.Ranks = nil
	}
	if s.Ranks == nil {
		return nil
	}
	if own.Threads == 0 && os.Getenv("LATTE_NUM_THREADS") == "" {
		own.Threads = s.Ranks.Cores()
	}
	if own.Backend == "cuda" || own.Backend == "auto" {
		// A failure to list the cards shows when one is opened.
		if cards, _ := cuda.List(); own.Device < len(cards) {
			own.Device += s.Ranks.LocalRank % (len(cards) - own.Device)
		}
	}
	return nil
}

// compileOnce calls load, with the kernels that rank 0 has compiled if there are ranks.
func (j job) compileOnce(ctx context.Context, load func(context.Context) error) error {
	if j.Ranks == nil {
		return load(ctx)
	}
	return j.Ranks.Compile(ctx, j.Target.Hardware, load)
}

// share returns this rank's part of n things.
func (j job) share(n int) distribute.Span {
	if j.Ranks == nil {
		return distribute.Span{Hi: n}
	}
	return distribute.Span{Hi: n}.Part(j.Ranks.Rank, j.Ranks.Size)
}

// sumScores adds up the ranks' scores, which have the same metrics, unless one of them has an error.
func (j job) sumScores(own engine.Scores, err error) (engine.Scores, error) {
	if j.Ranks == nil {
		return own, err
	}
	if err := j.Ranks.Agree(err); err != nil {
		return own, err
	}
	values := flatten(own)
	err = j.Ranks.Sum(values)
	return refill(own, values), err
}

// flatten lists the loss, and then the metrics by name.
func flatten(s engine.Scores) []float64 {
	values := []float64{s.Loss}
	for _, name := range slices.Sorted(maps.Keys(s.Metrics)) {
		values = append(values, s.Metrics[name])
	}
	return values
}

// refill undoes flatten.
func refill(s engine.Scores, values []float64) engine.Scores {
	s.Loss = values[0]
	for i, name := range slices.Sorted(maps.Keys(s.Metrics)) {
		s.Metrics[name] = values[1+i]
	}
	return s
}

func fact(name string, value any) distribute.Fact {
	return distribute.Fact{Name: name, Value: fmt.Sprint(value)}
}

// checksum is fact for something too long to show.
func checksum(name string, content io.Reader) (distribute.Fact, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, content)
	return fact(name, fmt.Sprintf("checksum %x", hash.Sum(nil)[:8])), err
}

func textChecksum(name, text string) distribute.Fact {
	f, _ := checksum(name, strings.NewReader(text)) // A string cannot fail to be read.
	return f
}

// describeParams lists all that decides what a flat array of g's parameters means, whatever the batch.
func describeParams(g *frontend.Graph) string {
	var text strings.Builder
	for _, l := range g.Layers {
		fmt.Fprintf(&text, "%q %q %q\n", l.Name, l.Type, l.From)
	}
	for _, p := range g.Params {
		fmt.Fprintf(&text, "%q %v %v %t\n", p.Tensor.Name(), p.Tensor.DType(), p.Tensor.Shape(), p.Trained)
	}
	return text.String()
}

func netFact(g *frontend.Graph) distribute.Fact {
	return textChecksum("net", describeParams(g)+g.Program.String())
}

// sameEvaluation checks that the ranks are about to score the same thing.
func (j job) sameEvaluation(test *engine.DataSet, batch int) error {
	if j.Ranks == nil {
		return nil
	}
	g, err := j.Scoring(batch)
	stored, unread := j.weightsFact()
	if err := j.Ranks.Agree(cmp.Or(err, unread)); err != nil {
		return err
	}
	return j.Ranks.Same(fact("batch", batch), netFact(g), stored, fact("rows of test data", test.Len()))
}

func (j job) weightsFact() (distribute.Fact, error) {
	if len(j.Weights) == 0 {
		return fact("weights", fmt.Sprintf("those of seed %d", j.Seed)), nil
	}
	return checksum("weights", j.WeightFiles())
}
