package autotune

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// sketch returns a candidate whose launches read "RESULT KERNEL OPERANDS...". x is the input, y the output, w a weight, and
// a name in capitals is a tensor in another layout. A kernel "a=1" has the decision a, which has chosen 1. "pack" is a launch of the setup.
func sketch(launches ...string) *candidate {
	c := &candidate{plan: &plan.Plan{}, byKey: map[string]*decision{}}
	p, buffers := c.plan, map[string]int{}
	for n, text := range launches {
		words := strings.Fields(text)
		l, symbol := plan.Launch{Kernel: n, Writes: 1}, words[1]
		for _, name := range slices.Delete(words, 1, 2) {
			if _, has := buffers[name]; !has {
				space, named := map[string]plan.Space{"x": plan.Input, "y": plan.Output, "w": plan.Param, "W": plan.Derived}[name]
				b := plan.Buffer{Name: strings.ToLower(name), Layout: name, DType: ir.F32, Shape: []int{16}, Bytes: 64, Space: space, Offset: int64(64 * len(buffers))}
				if !named {
					b.Space = plan.Arena
				}
				buffers[name], p.Buffers = len(buffers), append(p.Buffers, b)
			}
			l.Args = append(l.Args, buffers[name])
		}
		if key, chosen, has := strings.Cut(symbol, "="); has {
			if c.byKey[key] == nil {
				c.byKey[key] = &decision{Decision: kernel.Decision{Key: key, Options: []string{"1", "2"}}, chosen: chosen}
				c.decisions = append(c.decisions, c.byKey[key])
			}
			c.byKey[key].launches = append(c.byKey[key].launches, n)
		} else if symbol == "pack" {
			p.Setup++
		}
		p.Kernels, p.Launches, c.times = append(p.Kernels, plan.Kernel{Symbol: symbol}), append(p.Launches, l), append(c.times, time.Millisecond)
	}
	c.identify()
	return c
}

// outline gives each trial's moves, and the launches, weights, inputs and outputs of its excerpts.
func outline(t *testing.T, from, to *candidate) (lines []string) {
	for _, d := range differences(from, to) {
		trial, line := newTrial(d), fmt.Sprint(d.moves)
		for side, e := range trial.excerpts {
			if err := executor.Verify(e.Plan); err != nil {
				t.Error(err)
			}
			line += " |"
			for n, l := range e.Launches {
				line += fmt.Sprint(" ", e.Kernels[l.Kernel].Symbol, "*", trial.weights[side][n])
			}
			for _, b := range e.Buffers {
				if name, _, _ := strings.Cut(b.Name, "@"); b.Space <= plan.Output {
					line += " " + []string{"<", ">"}[b.Space] + name
				}
			}
		}
		lines = append(lines, line)
	}
	return lines
}

func TestATrialIsWhatItsMoveChanges(t *testing.T) {
	loop := func(c *candidate) *candidate {
		c.plan.Loops = []plan.Loop{{Range: plan.Range{First: 1, End: 3}, Count: 5}}
		return c
	}
	split := func(c *candidate) *candidate {
		c.plan.Launches[0].Decisions, c.plan.Launches[1].Decisions = []string{"a"}, []string{"a"}
		return c
	}
	for name, c := range map[string]struct {
		from, to *candidate
		want     []string
	}{
		"a layout's readers and a copy": {
			sketch("p a=1 x", "q b1 p", "r c=1 q", "y d r"), sketch("P a=2 x", "q b2 P", "s copy q", "r c=2 s", "y d r"),
			[]string{"[a 2] | a=1*1 b1*1 <x >q | a=2*1 b2*1 <x >q", "[c 2] | c=1*1 >r <q | copy*1 c=2*1 <q >r"},
		},
		"equal layers": {
			sketch("p a=1 x", "q a=1 p", "r a=1 q", "y d r"), sketch("p a=2 x", "q a=2 p", "r a=2 q", "y d r"),
			[]string{"[a 2] | a=1*3 >p <x | a=2*3 >p <x"},
		},
		"moves that meet": {
			sketch("p a=1 x", "q b=1 x", "y add1 p q"), sketch("P a=2 x", "Q b=2 x", "y add2 P Q"),
			[]string{"[a 2 b 2] | a=1*1 b=1*1 add1*1 <x >y | a=2*1 b=2*1 add2*1 <x >y"},
		},
		"packed weights": {
			sketch("W pack w", "p d x", "y a=1 p W"), sketch("W pack w", "p d x", "y a=2 p W"),
			[]string{"[a 2] | pack*0 a=1*1 >y <p | pack*0 a=2*1 >y <p"},
		},
		"two writers": {
			sketch("p fill", "p a=1 x", "y d p"), sketch("p fill", "p a=2 x", "y d p"),
			[]string{"[a 2] | fill*1 a=1*1 >p <x | fill*1 a=2*1 >p <x"},
		},
		"partial sums": {
			split(sketch("p a=1 x", "q sum p", "y d q")), split(sketch("p a=2 x", "q sum p", "y d q")),
			[]string{"[a 2] | a=1*1 sum*1 <x >q | a=2*1 sum*1 <x >q"},
		},
		"a loop": {
			loop(sketch("p d x", "q a=1 p r", "r e q", "y f r")), loop(sketch("p d x", "q a=2 p r", "r e q", "y f r")),
			[]string{"[a 2] | a=1*1 e*1 <p >r | a=2*1 e*1 <p >r"},
		},
	} {
		if got := outline(t, c.from, c.to); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAMoveThatRipplesWaitsOnce(t *testing.T) {
	chain := func(first, layout string) *candidate {
		launches := []string{layout + "0 " + first + " x"}
		for n := range 9 {
			launches = append(launches, fmt.Sprintf("%s%d %s_%d %s%d", layout, n+1, layout, n, layout, n))
		}
		return sketch(append(launches, "y last "+layout+"9")...)
	}
	s := newSearch(Problem{Program: &ir.Program{}})
	s.best = chain("a=1", "p")
	trial := newTrial(differences(s.best, chain("a=2", "P"))[0])
	if !s.postpone(trial) || s.postpone(trial) {
		t.Error("it was not postponed just once")
	}
	if slates := s.propose(time.Second, time.Second, 2); len(slates) != 0 || len(s.propose(time.Second, time.Minute, 2)) != 1 {
		t.Errorf("it was not proposed at its true cost: %v", slates)
	}
}

func TestWhatWinsInOneLayerIsExpectedToInAnother(t *testing.T) {
	in := func(layer string) *decision {
		options := []string{"tile 6, plain", "tile 5, plain", "tile 6, packed", "tile 4, plain", "tile 4, packed"}
		return &decision{Decision: kernel.Decision{Kind: "any", Options: options, Layers: []string{layer}}, chosen: options[0]}
	}
	b := beliefs{}
	promise := func(option string) float64 { return b.predict(in("second"), option).improvement() }
	if promise("tile 5, plain") <= promise("tile 4, plain") {
		t.Error("the cost model's order does not count")
	}
	b.learn(in("first"), "tile 4, plain", -0.2)
	b.learn(in("first"), "tile 6, packed", 0.2)
	if promise("tile 4, plain") <= max(promise("tile 5, plain"), promise("tile 4, packed")) {
		t.Error("nothing was learnt")
	}
}
