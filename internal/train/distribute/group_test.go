package distribute

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/judge/testenv"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onRanks runs body on each rank of a new job. Each has a cache of its own, as on separate machines.
func onRanks(t *testing.T, ranks int, body func(g *Group), env ...string) {
	t.Helper()
	if !testenv.InsideMPI(t, ranks, env...) {
		return
	}
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	runtime.LockOSThread() // so that the rank leaves from another thread than it joined on
	g, err := Join(t.Context())
	ok(t, err)
	if g.Size != ranks {
		t.Fatalf("the job has %d ranks", g.Size)
	}
	body(g)
	left := make(chan error)
	go func() { left <- g.Leave(nil, os.Stderr) }()
	ok(t, <-left)
}

func TestRanksAgreeOnFailuresAndFacts(t *testing.T) {
	onRanks(t, 3, func(g *Group) {
		ok(t, g.Agree(nil))
		err := g.Agree(map[int]error{1: fmt.Errorf("x.npy: %w", fs.ErrNotExist), 2: errors.New("later")}[g.Rank])
		if err.Error() != "rank 1: x.npy: file does not exist" || !errors.Is(err, fs.ErrNotExist) || errors.Is(err, context.Canceled) {
			t.Errorf("rank %d got %v", g.Rank, err)
		}
		ok(t, g.Same(Fact{"seed", "1"}))
		testenv.WantError(t, g.Same(Fact{"seed", "1"}, Fact{"batch", fmt.Sprint(4 + g.Rank/2)}), "differ in their batch: rank 0 has 4, and rank 2 has 5")
		if g.LocalRank != g.Rank {
			t.Errorf("rank %d is number %d on its machine", g.Rank, g.LocalRank)
		}
		_, err = Join(t.Context())
		testenv.WantError(t, err, "only once")
	})
}

func TestMPILeavesGoItsSignals(t *testing.T) {
	onRanks(t, 2, func(*Group) {
		defer func() {
			if recover() == nil {
				t.Error("a nil pointer did not panic")
			}
		}()
		t.Log(*map[int]*int{}[0])
	})
}

func TestOnlyOtherHardwareCompilesAgain(t *testing.T) {
	onRanks(t, 3, func(g *Group) {
		hardware, compiled := []string{"new", "new", "old"}[g.Rank], false
		store, err := host.DefaultCache()
		ok(t, err)
		ok(t, g.Compile(t.Context(), hardware, func(ctx context.Context) error {
			_, err := store.Build(ctx, []host.Recipe{{Key: host.NewCacheKey("test", hardware), Make: func(context.Context) ([]byte, error) {
				compiled = true
				return []byte(hardware), nil
			}}})
			return err
		}))
		entries, err := store.List("test")
		if compiled != (g.Rank != 1) || len(entries) != 1 || err != nil {
			t.Errorf("rank %d: compiled %t, and holds %d entries (%v)", g.Rank, compiled, len(entries), err)
		}
	})
}

func TestRanksShareOnlyTheCoresThatTheyHaveInCommon(t *testing.T) {
	places := []place{{"a", "0-7"}, {"b", "0-3"}, {"a", "0-7"}, {"b", "4-7"}}
	for rank, want := range [][2]int{{0, 2}, {0, 1}, {1, 2}, {1, 1}} {
		if earlier, neighbours := company(places, rank); [2]int{earlier, neighbours} != want {
			t.Errorf("rank %d has %d earlier and %d neighbours, want %v", rank, earlier, neighbours, want)
		}
	}
}

func TestLaunchers(t *testing.T) {
	for _, c := range []struct {
		env     []string
		want    Launch
		problem string
	}{
		{want: Launch{Size: 1}},
		{env: []string{"PMI_RANK", "0", "PMI_SIZE", "1"}, want: Launch{Size: 1}},
		{env: []string{"LATTE_MPI", "on"}, want: Launch{Size: 1, Wanted: true}},
		{env: []string{"SLURM_PROCID", "0", "SLURM_NTASKS", "8"}, want: Launch{Size: 1}}, // a batch script, outside srun
		{env: []string{"SLURM_PROCID", "3", "SLURM_STEP_NUM_TASKS", "8"}, want: Launch{Rank: 3, Size: 8, Wanted: true}},
		{env: []string{"SLURM_PROCID", "0", "SLURM_STEP_NUM_TASKS", "2", "PMI_RANK", "5", "PMI_SIZE", "6"}, want: Launch{Rank: 5, Size: 6, Wanted: true}},
		{env: []string{"OMPI_COMM_WORLD_RANK", "1", "OMPI_COMM_WORLD_SIZE", "2", "LATTE_MPI", "off"}, want: Launch{Size: 1}},
		{env: []string{"PMI_RANK", "2", "PMI_SIZE", "2"}, problem: "no rank of a job"},
		{env: []string{"LATTE_MPI", "yes"}, problem: "use on or off"},
	} {
		t.Run(fmt.Sprint(c.env), func(t *testing.T) {
			for pair := range slices.Chunk(c.env, 2) {
				t.Setenv(pair[0], pair[1])
			}
			if got, err := Launched(); c.problem != "" {
				testenv.WantError(t, err, c.problem)
			} else if got != c.want || err != nil {
				t.Errorf("got %+v and %v, want %+v", got, err, c.want)
			}
		})
	}
}

func TestOnlyAJobNeedsMPI(t *testing.T) {
	t.Setenv("MPICC", "absent-mpicc")
	if g, err := Join(t.Context()); g != nil || err != nil {
		t.Errorf("a lone process got %v and %v", g, err)
	}
	t.Setenv("LATTE_MPI", "on")
	_, err := Join(t.Context())
	testenv.WantError(t, err, "absent-mpicc was not found", "libmpich-dev", "MPICC")
}
