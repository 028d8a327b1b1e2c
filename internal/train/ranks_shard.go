package train

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/train/distribute"
)

// piecePrefix starts the name of the part of a parameter that one rank updates.
const piecePrefix = "$piece/"

// shard is one rank's slice of the trained parameters. The solver sees it as a vector for each parameter that it overlaps.
type shard struct {
	ranks    *distribute.Group
	config   *solver.Config
	learning []*frontend.Param
	places   map[string]distribute.Span // of each parameter in the flat array
	length   int
}

func newShard(ranks *distribute.Group, learning []*frontend.Param, config *solver.Config) *shard {
	flat := slots{spans: map[string]distribute.Span{}}
	flat.add("", learning)
	return &shard{ranks, config, learning, flat.spans, flat.end}
}

// piece returns the elements of a parameter that a rank updates.
func (s *shard) piece(param string, rank int) distribute.Span {
	return distribute.Shard(s.length, rank, s.ranks.Size).Within(s.places[param])
}

// params returns this rank's pieces, and gives their gradients slots within those of the whole gradients.
func (s *shard) params(sums *slots) []*frontend.Param {
	pieces := []*frontend.Param{}
	for _, p := range s.learning {
		name := p.Tensor.Name()
		if own := s.piece(name, s.ranks.Rank); own.Len() > 0 {
			piece, start := *p, sums.spans[solver.GradientName(name)].Lo
			piece.Tensor = ir.NewTensor(ir.Param, piecePrefix+name, p.Tensor.DType(), own.Len())
			sums.spans[solver.GradientName(piecePrefix+name)] = distribute.Span{Lo: start + own.Lo, Hi: start + own.Hi}
			pieces = append(pieces, &piece)
		}
	}
	return pieces
}

// attach has the pieces bound, along with the solver's state, to their parts of the parameters.
func (s *shard) attach(t *Trainer) {
	for name := range s.places {
		t.state.Arrays[piecePrefix+name] = s.piece(name, s.ranks.Rank).Of(t.params.Arrays[name])
	}
}

// clip bounds the norm of a step's gradients, which no rank's solver can do from its slice. It is given those of
// the step's last batch, and changes them so that with what the solver has added up before they make the clipped sum.
func (s *shard) clip(t *Trainer, gradients array.Array) error {
	defer t.communicating(time.Now())
	limit, batches := cmp.Or(s.config.ClipValue, math.Inf(1)), float64(s.config.Batches())
	if batches > 1 {
		if err := t.fetch(); err != nil {
			return err
		}
	}
	each := func(visit func(own array.Array, i int, earlier, bounded float64)) {
		for _, p := range s.learning {
			name := p.Tensor.Name()
			own := s.piece(name, s.ranks.Rank).Of(s.places[name].Of(gradients))
			sum, accumulates := t.state.Arrays[solver.SumName(piecePrefix+name)]
			for i := range own.Len() {
				earlier := 0.0
				if accumulates {
					earlier = sum.At(i)
				}
				visit(own, i, earlier, min(max((earlier+own.At(i))/batches, -limit), limit))
			}
		}
	}
	squares := []float64{0}
	each(func(_ array.Array, _ int, _, g float64) { squares[0] += g * g })
	if err := s.ranks.Sum(squares); err != nil {
		return err
	}
	if factor := s.config.ClipNorm / math.Sqrt(squares[0]); factor < 1 {
		each(func(own array.Array, i int, earlier, g float64) { own.Set(i, g*factor*batches-earlier) })
	}
	return nil
}

// average puts a parameter's moving average together from the ranks' pieces.
func (s *shard) average(t *Trainer, param string) (array.Array, error) {
	whole, counts := t.params.Arrays[param].Clone(), make([]int, s.ranks.Size)
	for rank := range counts {
		counts[rank] = s.piece(param, rank).Len()
	}
	copy(s.piece(param, s.ranks.Rank).Of(whole).Data, t.state.Arrays[solver.AverageName(piecePrefix+param)].Data)
	return whole, s.ranks.AllGather(whole, counts).Wait()
}

// withWholeState calls work with memory on rank 0 for the state of an unsharded solver, as a
// checkpoint has it. move passes the ranks' pieces to that memory, or from it.
func (s *shard) withWholeState(t *Trainer, work func(arrays map[string]array.Array, move func(toRoot bool) error) error) (err error) {
	_, state := s.config.Program(s.learning, t.job.Target.Float())
	arrays := maps.Clone(t.params.Arrays)
	maps.Copy(arrays, t.best.Arrays)
	var whole *engine.Flat
	defer func() { err = errors.Join(err, whole.Free()) }()
	if err = t.fetch(); err == nil && s.ranks.Root() {
		if whole, err = engine.NewFlat("the solver's state", state); err == nil {
			maps.Copy(arrays, whole.Arrays)
		}
	}
	if err := s.ranks.Agree(err); err != nil {
		return err
	}
	return work(arrays, func(toRoot bool) (err error) {
		for _, tensor := range state {
			err = cmp.Or(err, s.move(tensor.Name(), arrays[tensor.Name()], t.state.Arrays, toRoot))
		}
		return err
	})
}

// move passes the pieces of one tensor of the state, which is named kind/parameter.
func (s *shard) move(name string, whole array.Array, pieces map[string]array.Array, toRoot bool) error {
	const tag = 0
	kind, param, _ := strings.Cut(name, "/")
	atRoot, atRank := s.ranks.Send, s.ranks.Receive
	if toRoot {
		atRoot, atRank = atRank, atRoot
	}
	var requests []*distribute.Request
	if own, found := pieces[kind+"/"+piecePrefix+param]; found {
		requests = append(requests, atRank(own, 0, tag))
	}
	for rank := 0; rank < s.ranks.Size && s.ranks.Root(); rank++ {
		if piece := s.piece(param, rank); piece.Len() > 0 {
			requests = append(requests, atRoot(piece.Of(whole), rank, tag))
		}
	}
	return distribute.WaitAll(requests...)
}

func (s *shard) checkpoint(t *Trainer, path string) error {
	return s.withWholeState(t, func(arrays map[string]array.Array, move func(bool) error) error {
		if err := move(true); err != nil {
			return err
		}
		return s.ranks.OnRoot(func() error { return t.writeCheckpoint(path, arrays) })
	})
}

func (s *shard) resume(t *Trainer, path string) error {
	return s.withWholeState(t, func(arrays map[string]array.Array, move func(bool) error) error {
		if err := s.ranks.OnRoot(func() error { return t.readCheckpoint(path, arrays) }); err != nil {
			return err
		}
		return move(false)
	})
}
