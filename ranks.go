package latte

import (
	"context"
	"os"

	"github.com/latte/latte/internal/train/distribute"
)

// Ranks is this process's place among those that a launcher such as mpiexec has started together.
type Ranks struct{ group *distribute.Group }

// JoinRanks joins the other processes of the job, through the MPI library of $MPICC or mpicc. A process
// may join once, and must [Ranks.Leave] before it ends. Without a launcher it is the only rank, and needs no MPI.
func JoinRanks(ctx context.Context) (*Ranks, error) {
	group, err := distribute.Join(ctx)
	if err != nil {
		return nil, err
	}
	return &Ranks{group}, nil
}

// Rank returns this process's number, from 0.
func (r *Ranks) Rank() int {
	if r.group == nil {
		return 0
	}
	return r.group.Rank
}

// Size returns the number of ranks.
func (r *Ranks) Size() int {
	if r.group == nil {
		return 1
	}
	return r.group.Size
}

// Leave waits for the other ranks to leave, and returns the first cause that any of them gave, or nil. If this
// one gives a cause and the others do not follow within seconds, it prints the cause and ends every process of the job.
func (r *Ranks) Leave(cause error) error {
	if r.group == nil {
		return cause
	}
	return r.group.Leave(cause, os.Stderr)
}

// WithRanks shares training and evaluation among the ranks, which must all make the same calls in the same order.
// The batch is split between them, and only rank 0 writes weights and reads or writes checkpoints. [Trainer.Step] takes
// the whole batch of B rows, or on rank r of N just those from floor(rB/N) up to floor((r+1)B/N).
func WithRanks(r *Ranks) Option {
	return func(s *settings) {
		if s.Ranks = nil; r != nil {
			s.Ranks = r.group
		}
	}
}

// WithSync picks how trainers keep their parameters in step. Ranks use "allreduce", which is the default,
// "tree", "sharded" or "async". "hogwild" needs [WithSharedParams], and no ranks.
func WithSync(mode string) Option { return func(s *settings) { s.Sync = mode } }

// WithSharedParams names the file that the processes of the sync mode "hogwild" map. The first to take a step creates it.
func WithSharedParams(path string) Option { return func(s *settings) { s.Params = path } }
