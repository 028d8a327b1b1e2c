package train

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/train/distribute"
)

// The sums start with a head that the host fills: votes, and then the scores. So a step needs no other message.
const (
	failedSlot = iota
	stopSlot
	checkpointSlot
	scoreSlots
)

// synchronous is a team whose ranks take every step together.
type synchronous struct {
	member
	slots  slots
	head   array.Array // the sums that are on the host: at least the head
	common int         // where the gradients start
	// changingBytes is the size of the trained parameters and the running statistics.
	changingBytes int64
	memory        sumsMemory
	sync          distribute.Sync
	publish       func() error // calls sync.Publish, with the parameters where that needs them
	shard         *shard       // nil unless the update is sharded

	legs   []leg
	update plan.Range

	asked, agreed Wishes
}

func (t *Trainer) joinSync(ctx context.Context) error {
	s := &synchronous{member: newMember(t)}
	t.joined = s
	// The compiler cannot see that a shard's pieces change the parameters.
	sharded := t.job.Sync == distribute.Sharded
	if err := s.open(ctx, s.finishProgram, compiler.Options{MutableParams: sharded}); err != nil {
		return err
	}
	t.whole.Inputs = slices.DeleteFunc(t.whole.Inputs, func(p engine.Port) bool { return s.slots.spans[p.Name] != distribute.Span{} })
	if sharded {
		s.shard.attach(t)
	}
	s.legs, s.update = s.slots.legs(t.whole.Plan, distribute.Buckets(s.slots.end, t.job.Target.Float().Size(), s.slots.starts))
	if err := s.ranks.Agree(t.activate(t.whole)); err != nil {
		return err
	}
	return s.ranks.Agree(s.connect())
}

// headLength leaves room for each metric, and for the accuracy's second name, and keeps what follows aligned.
func headLength(g *frontend.Graph) int {
	return (scoreSlots+len(g.Metrics)+2)/plan.Align*plan.Align + plan.Align
}

func (s *synchronous) finishProgram() error {
	t, config := s.t, *s.t.Config
	learning, statistics, _ := layout(t.graph)
	s.slots = slots{spans: map[string]distribute.Span{}, end: headLength(t.graph)}
	s.slots.add(engine.NextPrefix, statistics)
	s.changingBytes = engine.FlatBytes(frontend.Tensors(learning, statistics))
	s.common, t.solved = s.slots.end, learning
	s.slots.add(solver.GradientName(""), learning)
	if t.job.Sync == distribute.Sharded {
		s.shard = newShard(s.ranks, learning, t.Config)
		t.solved, config.ClipNorm = s.shard.params(&s.slots), 0
	}
	if err := forSums(t.graph, &config, t.job.Target.Float(), s.share, t.solved); err != nil {
		return t.job.Net.Errorf("%w", err)
	}
	return nil
}

func (s *synchronous) step(batch map[string]array.Array, next func() [][]byte) (engine.Scores, error) {
	u := s.t.whole
	failure := cmp.Or(s.t.activate(u), u.Feed(s.own(batch)))
	if failure == nil {
		failure = u.Session.Check(plan.Input)
	}
	return s.conclude(s.compute(next, failure))
}

func (s *synchronous) fail(cause error) error {
	_, err := s.conclude(s.compute(nil, cause))
	return err
}

// conclude exchanges all the sums even after a failure of this rank's, so that every rank learns of it, and none updates.
func (s *synchronous) conclude(scores engine.Scores, failure error) (engine.Scores, error) {
	t := s.t
	if err := s.collect(); err != nil {
		return engine.Scores{}, err
	}
	if s.head.At(failedSlot) > 0 {
		return engine.Scores{}, s.ranks.Agree(failure)
	}
	s.agreed = Wishes{Stop: s.head.At(stopSlot) > 0, Checkpoint: s.head.At(checkpointSlot) > 0}
	scores = refill(scores, distribute.Span{Lo: scoreSlots, Hi: headLength(t.graph)}.Of(s.head).Floats())
	if err := t.advance(scores.Loss); err != nil {
		return scores, err
	}
	if s.shard != nil && t.Config.ClipNorm > 0 && t.At.Pending == 0 {
		if err := s.shard.clip(t, distribute.Span{Lo: s.common, Hi: s.slots.end}.Of(s.head)); err != nil {
			return scores, err
		}
	}
	return scores, s.apply()
}

// compute runs forward and backward unless there is a failure, and offers each bucket as soon as it is complete.
func (s *synchronous) compute(next func() [][]byte, failure error) (scores engine.Scores, _ error) {
	t, u := s.t, s.t.whole
	for i, leg := range s.legs {
		if failure == nil && leg.launches.First < leg.launches.End {
			if leg.launches.End == s.update.First { // Only then is this batch no longer needed.
				u.Session.Ahead(next)
			}
			failure = u.Session.Run(leg.launches)
			u.Session.Ahead(nil)
		}
		if i == len(s.legs)-1 {
			scores, failure = u.Scores(t.accuracy), cmp.Or(failure, u.Session.Check(plan.Output))
			s.fillHead(scores, failure != nil)
		}
		start := time.Now()
		s.sync.Offer(leg.bucket)
		t.communicating(start)
	}
	return scores, failure
}

func (s *synchronous) fillHead(scores engine.Scores, failed bool) {
	clear(distribute.Span{Hi: scoreSlots}.Of(s.head).Data)
	for slot, vote := range [scoreSlots]bool{failedSlot: failed, stopSlot: s.asked.Stop, checkpointSlot: s.asked.Checkpoint} {
		if vote {
			s.head.Set(slot, 1)
		}
	}
	for i, value := range flatten(scores) {
		s.head.Set(scoreSlots+i, value*s.share)
	}
}

func (s *synchronous) collect() error {
	defer s.t.communicating(time.Now())
	s.t.traffic.Bytes += int64(s.slots.end * s.head.DType.Size())
	return s.sync.Collect()
}

// apply updates what is this rank's to update, and gets the rest from the others.
func (s *synchronous) apply() error {
	t := s.t
	if t.job.Sync != distribute.Tree || s.ranks.Root() {
		if err := t.whole.Session.Run(s.update); err != nil {
			return err
		}
	}
	if cmp.Or(t.job.Sync, distribute.AllReduce) == distribute.AllReduce {
		return nil
	}
	return s.publish()
}

func (s *synchronous) decide(own Wishes) (now Wishes) {
	now, s.agreed = s.agreed, Wishes{}
	s.asked = Wishes{Stop: own.Stop, Checkpoint: own.Checkpoint && !now.Checkpoint && s.ranks.Root()}
	return now
}

func (s *synchronous) finish(bool) error {
	s.asked, s.agreed = Wishes{}, Wishes{}
	return nil
}

func (s *synchronous) average(param string, ranks *distribute.Group) (array.Array, error) {
	if s.shard == nil {
		return s.alone.average(param, ranks)
	}
	return s.shard.average(s.t, param)
}

func (s *synchronous) checkpoint(path string) error {
	if s.shard != nil {
		return s.shard.checkpoint(s.t, path)
	}
	return s.ranks.OnRoot(func() error { return s.alone.checkpoint(path) })
}

func (s *synchronous) resume(path string) error {
	if s.shard == nil {
		return s.member.resume(path)
	}
	if err := s.shard.resume(s.t, path); err != nil {
		return err
	}
	return s.followRoot()
}

func (s *synchronous) close() error { return s.memory.free() }
