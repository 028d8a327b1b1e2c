package passes_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

const (
	items, positions = 2, 17
	longestStep      = 4
)

// sequenceLayer makes a tensor [position, item] of another. Its reach is from 1 to 5, and with ahead it is not causal.
type sequenceLayer func(b *ir.Builder, x *ir.Tensor, reach, ahead int) *ir.Tensor

var sequenceLayers = []sequenceLayer{
	func(b *ir.Builder, x *ir.Tensor, reach, ahead int) *ir.Tensor { // a dilated window
		return b.Reduce("window", ir.Sum, x.Lengths(), ir.Dims(3), func(i, k []ir.Index) *ir.Expr {
			return x.AtOr(0.5, i[0].Sub(k[0].Times(reach)).Plus(ahead), i[1]).Div(ir.Value(k[0].Plus(2)).Cast(ir.F64))
		})
	},
	func(b *ir.Builder, x *ir.Tensor, reach, ahead int) *ir.Tensor { // padding, and then a window
		padded := b.Map("padded", ir.Shape{x.Length(0).Plus(reach), x.Length(1)}, func(i []ir.Index) *ir.Expr { return x.At(i[0].Plus(ahead-reach), i[1]) })
		return b.Reduce("pool", ir.Max, x.Lengths(), ir.Dims(reach+1), func(i, k []ir.Index) *ir.Expr { return padded.At(i[0].Add(k[0]), i[1]) })
	},
	func(b *ir.Builder, x *ir.Tensor, reach, ahead int) *ir.Tensor { // attention, to the whole past or to a window
		n, window := x.Length(0), []int{positions + 1, reach + 1}[reach%2]
		weights := b.Map("weights", ir.Shape{n, n, x.Length(1)}, func(i []ir.Index) *ir.Expr {
			score := x.At(i[0], i[2]).Mul(x.At(i[1], i[2])).Tanh()
			return ir.Select(ir.InRange(i[0].Sub(i[1]).Plus(ahead), window), score, ir.Num(math.Inf(-1))).Exp()
		})
		return b.Reduce("mixed", ir.Sum, x.Lengths(), ir.Shape{n}, func(i, k []ir.Index) *ir.Expr {
			return weights.At(i[0], k[0], i[1]).Mul(x.At(k[0], i[1])).Div(ir.Num(9))
		})
	},
	func(b *ir.Builder, x *ir.Tensor, reach, ahead int) *ir.Tensor { // a running sum or maximum, with the position in it
		return b.Scan("scan", []ir.Reducer{ir.Sum, ir.Max}[reach%2], x.Lengths(), 0, func(i []ir.Index) *ir.Expr {
			return x.At(i[0].Plus(ahead), i[1]).Div(ir.Value(i[0].Plus(1)).Cast(ir.F64))
		})
	},
	func(b *ir.Builder, x *ir.Tensor, reach, ahead int) *ir.Tensor { // a recurrence that mixes the items
		h := ir.NewShaped(ir.Computed, "h", ir.F64, x.Lengths())
		b.Loop(x.Length(0), ahead > 0, func(t ir.Index) {
			b.Define(h, func(i []ir.Index) *ir.Expr {
				return h.AtOr(0.25, t.Plus(reach*(2*ahead-1)), ir.Fixed(1).Sub(i[1])).Add(x.At(i...)).Tanh()
			})
		})
		return h
	},
	func(b *ir.Builder, x *ir.Tensor, reach, ahead int) *ir.Tensor { // the items and the positions as one axis, in either order
		shape, order := x.Lengths(), func([]ir.Index) {}
		if reach%2 == 1 {
			order = slices.Reverse[[]ir.Index]
		}
		order(shape)
		flat := b.Map("flat", ir.Shape{shape.Len()}, func(i []ir.Index) *ir.Expr {
			at := shape.Unflatten(i[0])
			order(at)
			return x.At(at...).Tanh()
		})
		return b.Map("unflat", x.Lengths(), func(i []ir.Index) *ir.Expr {
			at := []ir.Index{i[0].Plus(ahead), i[1]}
			order(at)
			return flat.At(shape.Flatten(at))
		})
	},
}

// randomSequenceNet returns an aligned program, and its values at the whole length.
func randomSequenceNet(t *testing.T, random *rand.Rand, x []float64, ahead int) (*ir.Program, *ir.Size, []float64) {
	length := ir.NewSize("n", 1, positions, positions)
	whole := []ir.Index{length, ir.Fixed(positions)}[random.IntN(2)]
	b, input := ir.NewBuilder(&ir.Program{}, ir.F64), ir.NewShaped(ir.Input, "x", ir.F64, ir.Shape{whole, ir.Fixed(items)})
	y := input
	for depth := range 1 + random.IntN(4) {
		b.SetLayer(fmt.Sprint(depth))
		y, ahead = sequenceLayers[random.IntN(len(sequenceLayers))](b, y, 1+random.IntN(5), ahead), 0
	}
	p := b.Program()
	p.Outputs = []ir.Output{{Name: "y", Tensor: y}}
	want, err := ir.NewEvaluator(p, byName(map[string][]float64{"x": x, length.Sizes()[0].Tensor().Name(): {positions}})).Values(y)
	if err != nil {
		t.Fatal(err)
	}
	passes.Align(p, map[*ir.Tensor]int{input: 0}, whole, length)
	return p, length.Sizes()[0], want
}

// byName gives an evaluator its inputs. State that nothing has written is NaN.
func byName(values map[string][]float64) func(*ir.Tensor) []float64 {
	return func(t *ir.Tensor) []float64 {
		switch {
		case t.Role() == ir.Computed:
			return nil
		case t.Role() == ir.State && values[t.Name()] == nil:
			return slices.Repeat([]float64{math.NaN()}, t.Len())
		}
		return values[t.Name()]
	}
}

func TestStepsMakeUpAWholeRun(t *testing.T) {
	for seed := range uint64(200) {
		random, x := rand.New(rand.NewPCG(seed, 0)), make([]float64, positions*items)
		for i := range x {
			x[i] = random.NormFloat64()
		}
		p, length, want := randomSequenceNet(t, random, x, 0)
		values := map[string][]float64{}
		for position, turn := 0, 0; position < positions; turn++ {
			count := min(1+random.IntN(longestStep), positions-position)
			feed := passes.Feed{Count: ir.NewSize("feed", 1, longestStep, 2), Chunk: longestStep, LastOnly: random.IntN(4) == 0}
			if count == 1 {
				feed.Count = ir.Fixed(1)
			}
			step, err := passes.Incremental(p, length, feed)
			if err != nil {
				t.Fatalf("seed %d: %v\n%s", seed, err, p)
			}
			passes.Restrict(step.Program)
			values["x"], values[ir.CountSize] = x[position*items:][:count*items], []float64{float64(count)}
			values[ir.PositionSize], values[ir.TurnSize] = []float64{float64(position)}, []float64{float64(turn % 2)}
			position += count
			got := runStep(t, step.Program, values)
			if !slices.EqualFunc(got, want[position*items-len(got):position*items], func(a, b float64) bool { return math.Abs(a-b) < 1e-12 }) {
				t.Fatalf("seed %d, before position %d: got %v, want the end of %v\n%s\n%s", seed, position, got, want[:position*items], p, step)
			}
		}
	}
}

// runStep returns the output, and leaves the state in values.
func runStep(t *testing.T, p *ir.Program, values map[string][]float64) []float64 {
	evaluator, state := ir.NewEvaluator(p, byName(values)), map[string][]float64{}
	got, err := evaluator.Values(p.Outputs[0].Tensor)
	for _, s := range p.Stages {
		if s.Kind == ir.Append && err == nil {
			state[s.Out.Name()], err = evaluator.Values(s.Out)
		}
	}
	if err = errors.Join(p.Verify(), err); err != nil {
		t.Fatalf("%v\n%s", err, p)
	}
	maps.Copy(values, state)
	return got
}

func TestALayerThatLooksAheadIsRefused(t *testing.T) {
	for seed := range uint64(60) {
		p, length, _ := randomSequenceNet(t, rand.New(rand.NewPCG(seed, 1)), make([]float64, positions*items), 1)
		_, err := passes.Incremental(p, length, passes.Feed{Count: ir.Fixed(1), Chunk: 1})
		if ahead, is := errors.AsType[*passes.LookAheadError](err); !is || ahead.Layer != "0" {
			t.Errorf("seed %d: %v\n%s", seed, err, p)
		}
	}
}
