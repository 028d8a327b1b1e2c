package tune_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/tune"
)

func ExampleSpace() {
	space := tune.NewSpace(tune.Int("block", 8, 16), tune.Bool("pack", false), tune.Enum("order", "ij", "ji")).
		Where(func(c tune.Config) bool { return c["pack"] == true || c["order"] == "ij" })
	for c := range space.All() {
		fmt.Println(c["block"], c["pack"], c["order"])
	}
	// Output:
	// 8 false ij
	// 8 true ij
	// 8 true ji
	// 16 false ij
	// 16 true ij
	// 16 true ji
}

func TestGuidedFindsWhatPaysOnlyTogether(t *testing.T) {
	values := []int{0, 1, 2, 3, 4, 5, 6, 7}
	space := tune.NewSpace(tune.Int("a", values...), tune.Int("b", values...), tune.Int("c", values...), tune.Int("d", values...))
	gain := func(c tune.Config) int {
		if c["a"] == 3 && c["b"] == 5 {
			return 100 + c["c"].(int)
		}
		return c["c"].(int)
	}
	best, seen := tune.Config{"a": 0, "b": 0, "c": 0, "d": 0}, map[string]bool{}
	for c := range tune.Guided(space, func() tune.Config { return best }) {
		if seen[fmt.Sprint(c)] = true; gain(c) > gain(best) {
			best = c
		}
	}
	if gain(best) != 107 || len(seen) > 4096/4 {
		t.Errorf("%v after %d trials", best, len(seen))
	}
}

func problem(t *testing.T, ways ...string) tune.Problem {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	return tune.Problem{Name: "nap", Space: tune.NewSpace(tune.Enum("way", ways...)), Build: func(_ context.Context, c tune.Config) (func() error, error) {
		if c["way"] == "unbuilt" {
			return nil, errors.New("no such way")
		}
		return func() error {
			if c["way"] == "panic" {
				panic("broken")
			}
			if c["way"] == "slow" {
				time.Sleep(time.Millisecond)
			}
			return nil
		}, nil
	}}
}

func TestSearchRecordsTheWinner(t *testing.T) {
	p := problem(t, "slow", "unbuilt", "panic", "quick")
	r, err := p.Search(t.Context(), tune.Exhaustive, 5*time.Second)
	if err != nil || r.Best["way"] != "quick" || r.After >= r.Before || len(r.Trials) != 3 {
		t.Fatalf("%+v, %v", r, err)
	}
	testenv.WantError(t, errors.Join(r.Trials[0].Err, r.Trials[1].Err), "no such way", "panic: broken")
	if best, err := p.Best(); err != nil || !maps.Equal(best, r.Best) {
		t.Error(best, err)
	}
	if r, err := p.Search(t.Context(), tune.Constant(tune.Config{"way": "outside"}), 5*time.Second); err != nil || r.Best["way"] != "quick" || len(r.Trials) != 1 {
		t.Errorf("resumed with %+v, %v", r, err)
	}
	p.Space = p.Space.Where(func(c tune.Config) bool { return c["way"] != "quick" })
	if best, err := p.Best(); err != nil || best["way"] != "slow" {
		t.Errorf("a record outside the space gave %v, %v", best, err)
	}
}

func TestASlowerConfigurationLoses(t *testing.T) {
	r, err := problem(t, "quick", "slow").Search(t.Context(), tune.Guided, 5*time.Second)
	if err != nil || r.Best["way"] != "quick" || r.After != r.Before {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestBadProblems(t *testing.T) {
	p := problem(t)
	for want, space := range map[string]tune.Space{
		`"way" has no values`:       p.Space,
		`are named "a"`:             tune.NewSpace(tune.Int("a", 1), tune.Bool("a", true)),
		"meets the constraints":     tune.NewSpace(tune.Int("a", 1)).Where(func(tune.Config) bool { return false }),
		"unbuilt]: no such way":     tune.NewSpace(tune.Enum("way", "unbuilt", "quick")),
		"the default, map[way:pani": tune.NewSpace(tune.Enum("way", "panic")),
	} {
		p.Space = space
		_, err := p.Search(t.Context(), tune.Exhaustive, time.Second)
		testenv.WantError(t, err, "tuning nap", want)
	}
	_, err := p.Search(t.Context(), tune.Exhaustive, 0)
	testenv.WantError(t, err, "budget")
	if all := slices.Collect(tune.NewSpace(tune.Int("none")).All()); all != nil {
		t.Error(all)
	}
}
