// Package distribute keeps the flat parameter arrays of many processes in step. It
// knows nothing of nets: a trainer hands it arrays, and says when their parts are ready.
package distribute

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"time"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/ir"
)

// Group is the ranks of an MPI job. Unless a method says otherwise, every rank must call it, in the same order.
type Group struct {
	*world
	// LocalRank is this rank's number among those on its machine.
	LocalRank int

	neighbours int // the ranks that may run on this one's cores, itself too
	asyncs     int // how many have been made
	left       bool
}

// place is where a rank runs.
type place struct{ Machine, Cores string }

var allowedCores = regexp.MustCompile(`Cpus_allowed:.*`)

func here() place {
	// Where the system has no such files, the name stands for the machine, and all ranks share its cores.
	name, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	status, _ := os.ReadFile("/proc/self/status")
	return place{name + string(boot), string(allowedCores.Find(status))}
}

// Join joins the job that a launcher has started. Without one it returns nil, and loads no library.
func Join(ctx context.Context) (*Group, error) {
	launch, err := Launched()
	if err != nil || !launch.Wanted {
		return nil, err
	}
	g := &Group{}
	if g.world, err = joinWorld(ctx, launch); err != nil {
		return nil, err
	}
	places, err := Gather(g, here())
	if err != nil {
		return nil, err
	}
	g.LocalRank, g.neighbours = company(places, g.Rank)
	return g, nil
}

// company counts the earlier ranks on a rank's machine, and all those that have its cores.
func company(places []place, rank int) (earlier, neighbours int) {
	for other, p := range places {
		if other < rank && p.Machine == places[rank].Machine {
			earlier++
		}
		if p == places[rank] {
			neighbours++
		}
	}
	return earlier, neighbours
}

// Cores returns this rank's share of the cores that it may run on. It involves no other rank.
func (g *Group) Cores() int { return max(1, host.Cores()/g.neighbours) }

// Root reports whether this is rank 0, or a process with no group. It involves no other rank.
func (g *Group) Root() bool { return g == nil || g.Rank == 0 }

// Gather returns every rank's value, which must survive JSON.
func Gather[T any](g *Group, own T) ([]T, error) {
	encoded, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}
	lengths := make([]float64, g.Size)
	lengths[g.Rank] = float64(len(encoded))
	if err := g.Sum(lengths); err != nil {
		return nil, err
	}
	var all []byte
	counts := make([]int, g.Size)
	for rank, length := range lengths {
		counts[rank] = int(length)
		if rank == g.Rank {
			all = append(all, encoded...)
		} else {
			all = append(all, make([]byte, counts[rank])...)
		}
	}
	if err := g.AllGather(array.Array{DType: ir.U8, Data: all}, counts).Wait(); err != nil {
		return nil, err
	}
	values := make([]T, g.Size)
	for rank, n := range counts {
		if err := json.Unmarshal(all[:n], &values[rank]); err != nil {
			return nil, fmt.Errorf("rank %d runs another version of this program: %w", rank, err)
		}
		all = all[n:]
	}
	return values, nil
}

// Sum replaces each value by its sum over the ranks.
func (g *Group) Sum(values []float64) error {
	return g.AllReduce(array.Of(values, len(values))).Wait()
}

// Fact is something that all ranks must have in common.
type Fact struct{ Name, Value string }

// Same returns an error that names the first fact in which a rank differs from rank 0.
func (g *Group) Same(facts ...Fact) error {
	all, err := Gather(g, facts)
	if err != nil {
		return err
	}
	for rank, own := range all {
		for i, fact := range all[0] {
			if i >= len(own) || own[i].Name != fact.Name {
				return fmt.Errorf("rank %d runs another command or version than rank 0", rank)
			}
			if own[i] != fact {
				return fmt.Errorf("the ranks differ in their %s: rank 0 has %s, and rank %d has %s", fact.Name, fact.Value, rank, own[i].Value)
			}
		}
	}
	return nil
}

// patience is how long a rank that has failed waits for the others to leave too.
const patience = 2 * time.Second

// Leave ends this rank's part in the job, and returns the job's first failure. A rank may call it at any
// point with a cause. If the others do not follow soon, it writes the cause to report, and ends the whole job.
func (g *Group) Leave(cause error, report io.Writer) error {
	if g.left {
		return cause
	}
	g.left = true
	farewell := g.Farewell()
	if cause == nil {
		cause = farewell.Wait()
	} else if followed, _ := farewell.WaitFor(patience); !followed {
		_, _ = fmt.Fprintf(report, "rank %d: %v\n", g.Rank, cause)
		time.Sleep(patience / 20) // The launcher drops the output that it has not yet passed on.
		g.Abort()
	}
	return errors.Join(g.Agree(cause), g.Close())
}
