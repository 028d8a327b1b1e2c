package train

import (
	"context"
	"errors"
	"time"

	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/train/distribute"
)

// team is what a trainer does otherwise when it shares its parameters with other processes.
type team interface {
	// step trains on one batch, with next as for serve.Session.Ahead.
	step(batch map[string]array.Array, next func() [][]byte) (engine.Scores, error)
	// fail takes the place of a step whose batch this process lacks, and returns the error to act on.
	fail(cause error) error
	// order says which rows and steps are this process's.
	order(o *data.Order) error
	// decide and finish are Trainer.Decide and Trainer.Finish.
	decide(own Wishes) Wishes
	finish(stopped bool) error
	// settle gives all ranks the same parameters. It returns them if they can now work together, and otherwise nil.
	settle() (*distribute.Group, error)
	// replaced says that every rank's parameters have been written to since they settled.
	replaced()
	// average returns the moving average of a parameter, the same on all of ranks, which settle has returned.
	average(param string, ranks *distribute.Group) (array.Array, error)
	checkpoint(path string) error
	resume(path string) error
	close() error
}

// alone is the team of one process. The others embed it for what they do as it does.
type alone struct{ t *Trainer }

func (a alone) step(batch map[string]array.Array, next func() [][]byte) (engine.Scores, error) {
	return a.t.stepWhole(batch, next)
}

func (alone) fail(cause error) error               { return cause }
func (alone) order(*data.Order) error              { return nil }
func (alone) decide(own Wishes) Wishes             { return own }
func (alone) finish(bool) error                    { return nil }
func (a alone) settle() (*distribute.Group, error) { return a.t.job.Ranks, nil }
func (alone) replaced()                            {}
func (a alone) checkpoint(path string) error       { return a.t.writeCheckpoint(path, a.t.arrays()) }
func (a alone) resume(path string) error           { return a.t.readCheckpoint(path, a.t.arrays()) }
func (alone) close() error                         { return nil }

// team returns the trainer's.
func (t *Trainer) team() team {
	if t.joined == nil {
		return alone{t}
	}
	return t.joined
}

// join finishes opening a trainer that is not alone.
func (t *Trainer) join(ctx context.Context) error {
	switch j := t.job; {
	case t.graph.Loss == nil:
		return t.noLoss()
	case j.Sync == distribute.Hogwild:
		return t.joinHogwild(ctx)
	case j.Sync == distribute.Asynchronous:
		return t.joinAsync(ctx)
	}
	return t.joinSync(ctx)
}

var errInParts = errors.New("a trainer that shares its parameters with other processes takes only whole steps")

// Wishes is what should happen before the next step.
type Wishes struct{ Stop, Checkpoint bool }

// Decide takes this process's wishes before each step of a run, and returns those to
// act on now. Ranks that must act together get the same, a step after one of them asked.
func (t *Trainer) Decide(own Wishes) Wishes { return t.team().decide(own) }

// Finish ends a run of steps, which has stopped early or not. Afterwards all ranks have the same parameters and step.
func (t *Trainer) Finish(stopped bool) error { return t.team().finish(stopped) }

// Agree returns the error of the first rank that has one, on every rank.
func (t *Trainer) Agree(own error) error {
	if t.job.Ranks == nil {
		return own
	}
	return t.job.Ranks.Agree(own)
}

// Traffic is the cost of keeping in step.
type Traffic struct {
	// Time is how long steps were held up by it, and Bytes how much this process put into the exchange.
	Time  time.Duration
	Bytes int64
}

// TakeTraffic returns the traffic since it was last called.
func (t *Trainer) TakeTraffic() (taken Traffic) {
	taken, t.traffic = t.traffic, Traffic{}
	return taken
}

// communicating counts the time since start as traffic.
func (t *Trainer) communicating(start time.Time) { t.traffic.Time += time.Since(start) }

// onRoot has the settled parameters used by one rank only.
func (t *Trainer) onRoot(work func() error) error {
	switch ranks, err := t.team().settle(); {
	case err != nil:
		return err
	case ranks != nil:
		return ranks.OnRoot(work)
	case t.job.Ranks.Root():
		return work()
	}
	return nil
}

// layout sorts g's parameters as they lie in the flat array: the trained ones, the running statistics, and the rest.
func layout(g *frontend.Graph) (learning, statistics, fixed []*frontend.Param) {
	updated := map[*ir.Tensor]bool{}
	for _, update := range g.Program.Updates {
		updated[update.Target] = true
	}
	for _, p := range g.Params {
		switch {
		case p.Trained:
			learning = append(learning, p)
		case updated[p.Tensor]:
			statistics = append(statistics, p)
		default:
			fixed = append(fixed, p)
		}
	}
	return learning, statistics, fixed
}

// checkUniform refuses a net whose changing parameters do not make one array of one type.
func (t *Trainer) checkUniform() error {
	learning, statistics, _ := layout(t.graph)
	for _, tensor := range frontend.Tensors(learning, statistics) {
		if float := t.job.Target.Float(); tensor.DType() != float {
			return t.job.Net.Errorf("%q is %s, but processes can share only parameters that are %s", tensor.Name(), tensor.DType(), float)
		}
	}
	return nil
}

// changing returns the start of a block laid out as the parameters are: all that training changes.
func (t *Trainer) changing(block []byte) array.Array {
	learning, statistics, _ := layout(t.graph)
	return array.Array{DType: t.job.Target.Float(), Data: block[:engine.FlatBytes(frontend.Tensors(learning, statistics))]}
}
