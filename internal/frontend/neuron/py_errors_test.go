package neuron_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/neuron"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestAnErrorShowsItsLine(t *testing.T) {
	_, err := lower("class N(Neuron):\n\tdef forward(self):\n\t\tgröße = 1; self.value = sqtr(1)\n", "N", standard(), frontend.Request{})
	want := "neurons.py:3:27: unknown name \"sqtr\" (did you mean \"sqrt\"?)\n" +
		"    \t\tgröße = 1; self.value = sqtr(1)\n" +
		"    \t\t                        ^"
	if err == nil || err.Error() != want {
		t.Errorf("got\n%v\nwant\n%s", err, want)
	}
}

func member(line string) string { return forward("pass") + "    " + line + "\n" }

func backward(line string) string { return member("def backward(self):\n        " + line) }

func doublingCalls(depth int) string {
	source := "def f0(v): return v + 1\n"
	for n := range depth {
		source += fmt.Sprintf("def f%d(v): return f%d(f%[2]d(v))\n", n+1, n)
	}
	return source + forward(fmt.Sprintf("self.value = f%d(self.own)", depth))
}

func nestedLoops(depth int) string {
	var lines []string
	for n := range depth {
		lines = append(lines, strings.Repeat(" ", n)+"for i in range(2):")
	}
	return forward(append(lines, strings.Repeat(" ", depth)+"pass")...)
}

var refusedSources = []struct{ source, place, advice string }{
	{forward("while True: pass"), "3:9", "for _ in range(LIMIT)"},
	{"import numpy\n", "1:1", "delete this line"},
	{"from os import system\n", "1:1", "imports nothing"},
	{"exp(1)\n", "1:1", "never run"},
	{"class N: pass\n", "1:1", "class N(Neuron)"},
	{"class N(Neuron): pass\n", "1:1", "no forward method"},
	{"class M(Neuron): pass\n", "", `no neuron "N"; it has: M`},
	{"def f(n): return f(n - 1)\n" + forward("self.value = f(3)"), "1:18", "recursive"},
	{"def f(v):\n  if v > 0: return v\n" + forward("self.value = f(self.own)"), "1:1", "every path"},
	{"def f(a, b): return a\n" + forward("self.value = f(1)"), "4:22", "needs the argument b"},
	{"def f(): return self.own\n" + forward("self.value = f()"), "1:17", `unknown name "self"`},
	{forward("if not self.training: pass", "else: self.value = wieght"), "4:28", "write self.wieght"},
	{forward("self.value = np.exp(1)"), "3:22", "as in exp(x)"},
	{forward("self.value = math.gamma(1)"), "3:22", "no math.gamma"},
	{forward("self.value = softsign(1)"), "3:22", "define it with def"},
	{forward(`self.value = float("big")`), "3:22", "not a number"},
	{forward("self.output = self.own"), "3:9", "nothing sets self.value"},
	{forward("for i in indices(self.x): self.value += self.x[i - 1]"), "3:56", "range(len(...))"},
	{forward("h = [0] * 3"), "3:13", "in one step"},
	{forward("h = [v for v in self.x if v > 0]"), "3:35", "constant length"},
	{forward("v = 1", "  self.value = v"), "4:", "unexpected indent"},
	{forward("self.value = self.lung[0]"), "3:22", `did you mean "long"`},
	{forward("self.value = self.long * 2"), "3:22", "indices(self.long)"},
	{forward("self.value = self.grid[0, 1, 2]"), "3:22", "3 subscripts for self.grid, whose shape is [3 4]"},
	{forward("self.value = self.x[self.o / 2]"), "3:29", "divide with //"},
	{forward("self.value = self.x[1:2]"), "3:22", "one element at a time"},
	{forward("self.value = self.own[0]"), "3:22", "connect it with a slice"},
	{forward("self.value = (1, 2)[2]"), "3:22", "outside the tuple"},
	{forward("self.value = 1 // 0"), "3:22", "division by zero"},
	{forward("self.value = exp(1, 2)"), "3:22", "at most 1"},
	{forward("self.value = 1_000"), "3:", "without underscores"},
	{forward("total: float = 0"), "3:", "annotation"},
	{forward("self.value = (1"), "3:22", "never closed"},
	{forward("self.value = lambda: 1"), "3:22", "with def"},
	{forward("self.x[0] = 1"), "3:9", "cannot be changed"},
	{forward("self.o += 1"), "3:9", "cannot be changed"},
	{forward("self.grad_own += 1"), "3:9", "only in backward"},
	{forward("return 1"), "3:9", "assign to self.value"},
	{forward("self.value + 1"), "3:9", "not used"},
	{forward("break"), "3:9", "belong in a for loop"},
	{forward("if self.own > 0: v = 1", "self.value = v"), "4:22", "not set on every path"},
	{forward("for v in self.x: total += v"), "3:26", "read before it is set"},
	{forward("for i in range(int(self.own)): pass"), "3:18", "loop to a constant"},
	{forward("p = (0, 1)", "for i in range(5000): p = (p, p[0])"), "4:9", "p changes its form"},
	{forward("for i in range(2000):", " for j in range(5000): self.value = sin(self.value + 1)"), "4:10", "iterations in order"},
	{forward("self.value = " + strings.Repeat("-", 500) + "1"), "3:", "nested more than"},
	{forward("self.value = " + strings.Repeat("(1,", 5000) + strings.Repeat(")", 5000)), "3:", "nested more than"},
	{forward("#" + strings.Repeat("x", neuron.MaxSize)), "1:1", "larger than the limit"},
	{doublingCalls(30), "", "too large"},
	{nestedLoops(11), "13:19", "at most 10 deep"},
	{member("def __init__(self): pass"), "4:5", "no __init__"},
	{member(`w = Param(like="lung")`), "4:20", `did you mean "long"`},
	{member(`w = Param(shape=[0])`), "4:21", "at least 1"},
	{member(`w = Param(init="gauss")`), "4:20", "normal(mean, deviation)"},
	{member(`w = Param(size=3)`), "4:15", "like, shape, init"},
	{member(`w = random()`), "4:9", "drawn in a method"},
	{member(`own = 1`), "4:5", "rename one"},
	{member(`value = 1`), "4:5", "another name"},
	{backward("self.grad_own = 1"), "5:9", "+= in place of ="},
	{backward("self.grad_x += 1"), "5:9", "one element at a time"},
	{backward("self.grad_own += self.grad_own"), "5:26", "cannot be read"},
	{backward("self.value = 1"), "5:9", "cannot be changed"},
}

func TestRefusedSources(t *testing.T) {
	for _, c := range refusedSources {
		t.Run(c.advice, func(t *testing.T) {
			_, err := lower(c.source, "N", standard(), frontend.Request{})
			testenv.WantError(t, err, strings.TrimSuffix("neurons.py:"+c.place, ":"), c.advice)
		})
	}
}

var refusedConnections = map[string]string{
	"x[:-1]": "does not count from the end", "x[o*o]": "not affine", "x[max(o, 1)]": "border: clamp",
	"x[o/2]": "divide with //", "x[0, 0]": "an item of x has shape [5]", "x[::0]": "cannot be 0", "x[::o]": "must be a constant",
	"x[p]": `unknown name "p"`, "x[o": "invalid syntax", "[o]": "source's name", "x[o] + 1": "one pair of brackets",
	"x[0][0]": "one pair of brackets", "x[2**50]": "beyond 2^40", "x[x.shape[1]]": "outside the tuple",
}

func connected(to string) ensemble.Ensemble {
	e := standard()
	e.Connect[0].To = to
	return e
}

func TestRefusedConnections(t *testing.T) {
	for to, advice := range refusedConnections {
		e := connected(to)
		e.Connect[0], e.Connect[1] = e.Connect[1], e.Connect[0]
		_, err := lower(forward("pass"), "N", e, frontend.Request{})
		testenv.WantError(t, err, fmt.Sprintf("connect: x: %q", to), advice)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	source := forward("for v in self.x:  # größe", "    self.value += v")
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(source)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	plain := build(t, source, "N", standard())
	for _, saved := range []string{
		"\ufeff" + source, strings.ReplaceAll(source, "\n", "\r\n"), strings.ReplaceAll(source, "\n", "\r"), string(wide),
		strings.ReplaceAll(source, "    ", "\t"), strings.TrimSpace(source), source + "   ", "\n  \n" + source + "\t# end",
	} {
		m := build(t, saved, "N", standard())
		wantClose(t, saved, m.evaluate(m.out), plain.evaluate(plain.out), 0)
	}
}

// wantNoFault accepts a program or an error of the user's, but no panic and nothing that the verifier refuses.
func wantNoFault(t *testing.T, source string, e ensemble.Ensemble) {
	_, err := lower(source, "N", e, frontend.Request{Batch: 2})
	if err == nil {
		return
	}
	for _, fault := range []string{"panicked", "runtime error", "another stage", "no earlier stage", "step of its loop", "a step that has run"} {
		if strings.Contains(err.Error(), fault) && !strings.Contains(source+fmt.Sprint(e.Connect, e.Shape), fault) {
			t.Fatal(err)
		}
	}
}

func FuzzNeuron(f *testing.F) {
	source, err := os.ReadFile(tour)
	if err != nil {
		f.Fatal(err)
	}
	parts := strings.Split(string(source), "\nclass ")
	for _, part := range parts[1:] {
		_, rest, _ := strings.Cut(part, "(")
		f.Add("class N(" + rest)
	}
	for _, c := range refusedSources {
		if len(c.source) < 200 {
			f.Add(c.source)
		}
	}
	f.Fuzz(func(t *testing.T, source string) { wantNoFault(t, source, standard()) })
}

func FuzzFormula(f *testing.F) {
	f.Add("grid[o//2:o//2+3:2, ...]", "grid.shape[1] * 2")
	for to := range refusedConnections {
		f.Add(to, "5")
	}
	f.Fuzz(func(t *testing.T, to, size string) {
		e := connected(to)
		e.Shape[0].Formula, e.Border = size, "reflect"
		wantNoFault(t, forward("for i in indices(self.x): self.value += self.x[i]"), e)
	})
}

func TestForgottenSelf(t *testing.T) {
	_, err := lower(forward("value = self.own"), "N", standard(), frontend.Request{})
	testenv.WantError(t, err, "neurons.py:", "output stays 0: write self.value")
	build(t, forward("value = self.own", "self.value = value"), "N", standard())
}
