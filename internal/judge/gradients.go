package judge

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

// GradientName is the name of the output that WithGradients adds for t.
func GradientName(t *ir.Tensor) string { return "$gradient/" + t.Name() }

// LossName is the name of the output that WithGradients differentiates.
const LossName = "$loss"

// WithGradients returns a copy of p with more outputs: a scalar that mixes the
// elements of result by fixed, uneven weights, and its gradient for each of wrt.
func WithGradients(p *ir.Program, result *ir.Tensor, wrt []*ir.Tensor) (*ir.Program, error) {
	q := &ir.Program{Stages: slices.Clone(p.Stages), Outputs: slices.Clone(p.Outputs), Updates: p.Updates, Gradients: p.Gradients}
	b := ir.NewBuilder(q, result.DType())
	random, weights := rand.New(rand.NewPCG(1, 2)), array.New(result.DType(), result.Shape()...)
	for n := range weights.Len() {
		weights.Set(n, 2*random.Float64()-0.75)
	}
	mix := ir.NewConstant("mix", result.DType(), weights.Data, result.Shape()...)
	loss := b.Reduce("loss", ir.Sum, nil, result.Lengths(), func(_, k []ir.Index) *ir.Expr { return result.At(k...).Mul(mix.At(k...)) })
	gradients, err := passes.Differentiate(q, result.DType(), map[*ir.Tensor]*ir.Tensor{loss: nil}, wrt)
	if err != nil {
		return nil, err
	}
	q.Outputs = append(q.Outputs, ir.Output{Name: LossName, Tensor: loss})
	for _, t := range wrt {
		if gradients[t] == nil {
			gradients[t] = b.Map("zero", t.Lengths(), func([]ir.Index) *ir.Expr { return ir.Const(t.DType(), 0) })
		}
		q.Outputs = append(q.Outputs, ir.Output{Name: GradientName(t), Tensor: gradients[t]})
	}
	return q, nil
}

// Gradients compares, in the evaluator, the gradients of result for the inputs
// and parameters in wrt with central differences, at a few elements of each.
func Gradients(p *ir.Program, result *ir.Tensor, wrt []*ir.Tensor, values Values) error {
	const samples, tolerance = 6, 1e-5
	q, err := WithGradients(p, result, wrt)
	if err != nil {
		return err
	}
	derived, err := Evaluate(q, values)
	if err != nil {
		return err
	}
	forward := &ir.Program{Stages: q.Stages, Outputs: q.Outputs[len(p.Outputs):][:1]}
	random := rand.New(rand.NewPCG(3, 4))
	for _, t := range wrt {
		gradient := derived[GradientName(t)].Floats()
		for _, at := range random.Perm(t.Len())[:min(samples, t.Len())] {
			want, err := centralDifference(forward, values, t, at)
			if err != nil {
				return err
			}
			if !(math.Abs(gradient[at]-want) <= tolerance*max(1, math.Abs(want))) {
				return fmt.Errorf("the gradient of %q at element %d is %g, but finite differences give %g", t.Name(), at, gradient[at], want)
			}
		}
	}
	return nil
}

func centralDifference(forward *ir.Program, values Values, t *ir.Tensor, at int) (slope float64, err error) {
	const step = 1e-6
	moved := maps.Clone(values)
	for _, side := range []float64{-step, step} {
		elements := values[t.Name()].Floats()
		elements[at] += side
		moved[t.Name()] = array.Of(elements, t.Shape()...)
		results, err := Evaluate(forward, moved)
		if err != nil {
			return 0, err
		}
		slope += results[LossName].At(0) / (2 * side)
	}
	return slope, nil
}

// Random returns seeded values for the tensors: floats from -1 up to 1, and zeros for other types.
func Random(seed uint64, tensors ...*ir.Tensor) Values {
	random, values := rand.New(rand.NewPCG(seed, 0)), Values{}
	for _, t := range tensors {
		values[t.Name()] = array.New(t.DType(), t.Shape()...)
		for n := range t.Len() {
			if t.DType().IsFloat() {
				values[t.Name()].Set(n, 2*random.Float64()-1)
			}
		}
	}
	return values
}
