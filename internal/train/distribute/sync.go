package distribute

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data/array"
)

// The ways of keeping parameters in step.
const (
	AllReduce    = "allreduce"
	Tree         = "tree"
	Sharded      = "sharded"
	Asynchronous = "async"
	Hogwild      = "hogwild"
)

// Modes lists them, the default first.
var Modes = []string{AllReduce, Tree, Sharded, Asynchronous, Hogwild}

// CheckMode returns an error unless mode is one of Modes, or empty.
func CheckMode(mode string) error {
	if mode != "" && !slices.Contains(Modes, mode) {
		return fmt.Errorf("sync mode %q is unknown: use one of %s", mode, strings.Join(Modes, ", "))
	}
	return nil
}

// Arrays is the memory that a synchronous step exchanges.
type Arrays struct {
	// Sums has this rank's share of each value that is summed: first Common values that
	// every rank needs, such as the loss, and then the gradients.
	Sums   array.Array
	Common int
	// Params has the parameters, the trained ones first and laid out as their gradients are.
	Params []byte
}

func (a *Arrays) common() array.Array    { return Span{0, a.Common}.Of(a.Sums) }
func (a *Arrays) gradients() array.Array { return Span{a.Common, Whole(a.Sums).Hi}.Of(a.Sums) }

// Sync is a synchronous mode. A step offers every bucket, collects, updates, and publishes.
type Sync interface {
	// Offer says that a span of the sums is complete. It does not wait.
	Offer(bucket Span)
	// Collect returns once this rank has the common sums, and those of the gradients that it is to apply.
	Collect() error
	// Publish gives every rank the updated parameters.
	Publish() error
}

// NewSync returns AllReduce, Tree or Sharded over host memory.
func (g *Group) NewSync(mode string, a Arrays) Sync {
	switch mode {
	case Tree:
		return &tree{bucketed{g, a, g.Reduce, nil}}
	case Sharded:
		s := &sharded{group: g, Arrays: a, own: Shard(Whole(a.gradients()).Len(), g.Rank, g.Size)}
		for rank := range g.Size {
			s.counts = append(s.counts, Shard(Whole(a.gradients()).Len(), rank, g.Size).Len())
		}
		s.received = array.New(a.Sums.DType, s.own.Len())
		return s
	}
	return &bucketed{g, a, g.AllReduce, nil}
}

// bucketed sums each bucket as it comes. When all ranks get the sums, each makes the same update.
type bucketed struct {
	group *Group
	Arrays
	sum     func(array.Array) *Request
	pending []*Request
}

func (b *bucketed) Offer(bucket Span) { b.pending = append(b.pending, b.sum(bucket.Of(b.Sums))) }

func (b *bucketed) Collect() error {
	err := WaitAll(b.pending...)
	b.pending = b.pending[:0]
	return err
}

func (*bucketed) Publish() error { return nil }

// tree sums towards the root, which alone updates.
type tree struct{ bucketed }

func (t *tree) Collect() error {
	return errors.Join(t.bucketed.Collect(), t.group.Broadcast(t.common().Data))
}

func (t *tree) Publish() error { return t.group.Broadcast(t.Params) }

// Shard returns the trained elements that a rank updates under Sharded.
func Shard(length, rank, size int) Span { return Span{0, length}.Part(rank, size) }

// sharded gives each rank the sum of one slice of the gradients.
type sharded struct {
	group *Group
	Arrays
	own      Span
	counts   []int
	received array.Array
}

func (*sharded) Offer(Span) {}

func (s *sharded) Collect() error {
	err := WaitAll(s.group.AllReduce(s.common()), s.group.ReduceScatter(s.gradients(), s.received, s.counts))
	copy(s.own.Of(s.gradients()).Data, s.received.Data)
	return err
}

func (s *sharded) Publish() error {
	trained := array.Array{DType: s.Sums.DType, Data: s.Params[:len(s.gradients().Data)]}
	return s.group.AllGather(trained, s.counts).Wait()
}
