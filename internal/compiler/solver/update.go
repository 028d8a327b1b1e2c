package solver

import (
	"math"
	"strings"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// The update's scalar inputs. They change with each step, so the host computes them.
const (
	rateInput     = "$lr"
	meanBiasInput = "$adam_mean_scale"
	rootBiasInput = "$adam_root_scale"
	averageInput  = "$ema_rate"
	endsStepInput = "$ends_step"
)

// Scalar returns the value of one of the update's scalar inputs after so many batches of a run
// that has total steps. It reports false for any other name.
func (c *Config) Scalar(name string, batches, total int) (float64, bool) {
	step := batches / c.Batches()
	beta1, beta2 := c.betas()
	switch name {
	case endsStepInput:
		return float64((batches+1)/c.Batches() - step), true
	case averageInput:
		// This frees the average of its start, as Adam does: after the first step it is that step's weights.
		return (1 - c.EMA) / (1 - math.Pow(c.EMA, float64(step+1))), true
	case rateInput:
		return c.Rate(step, total) / (1 + float64(step)*c.LRDecay), true
	case meanBiasInput:
		return 1 / (1 - math.Pow(beta1, float64(step+1))), true
	case rootBiasInput:
		return 1 / math.Sqrt(1-math.Pow(beta2, float64(step+1))), true
	}
	return 0, false
}

// GradientName names the gradient of a parameter, as an input of Program.
func GradientName(param string) string { return "$grad/" + param }

// AverageName names the moving average of a parameter in the solver's state.
func AverageName(param string) string { return stateName(averageKind, param) }

// SumName names the sum of a parameter's gradients over the batches so far of a step that has several.
func SumName(param string) string { return stateName(sumKind, param) }

const averageKind, sumKind = "ema", "grad_sum"

func stateName(kind, param string) string { return "$" + kind + "/" + param }

// Append adds the stages and Updates that move each trained parameter one step. A
// parameter that gradients lacks has a gradient of zero. It returns the solver's state:
// new parameters that start at zero, in an order that follows params. c must be valid.
func (c *Config) Append(b *ir.Builder, params []*frontend.Param, gradients map[*ir.Tensor]*ir.Tensor) []*ir.Tensor {
	s := &step{config: c, b: b, eps: ir.Num(c.eps()), scalars: map[string]*ir.Tensor{}}
	defer b.SetLayer(b.Layer())
	b.SetLayer("solver")
	var updates []*update
	for _, p := range params {
		if p.Trained {
			u := &update{step: s, param: p}
			u.grad = s.clipValue(u.gradient(gradients[p.Tensor]))
			updates = append(updates, u)
		}
	}
	if c.ClipNorm > 0 {
		s.clipNorm(updates)
	}
	for _, u := range updates {
		u.add()
	}
	return s.states
}

// Program returns the update alone, with an input for each trained parameter's gradient, and its state.
func (c *Config) Program(params []*frontend.Param, float ir.DType) (*ir.Program, []*ir.Tensor) {
	gradients := map[*ir.Tensor]*ir.Tensor{}
	for _, p := range params {
		gradients[p.Tensor] = ir.NewTensor(ir.Input, GradientName(p.Tensor.Name()), p.Tensor.DType(), p.Tensor.Shape()...)
	}
	program := &ir.Program{}
	return program, c.Append(ir.NewBuilder(program, float), params, gradients)
}

// field is an expression for each element of a parameter.
type field func(i []ir.Index) *ir.Expr

func elements(t *ir.Tensor) field { return func(i []ir.Index) *ir.Expr { return t.At(i...) } }

func (f field) squared(i []ir.Index) *ir.Expr { return f(i).Mul(f(i)) }

func (f field) times(factor *ir.Expr) field {
	return func(i []ir.Index) *ir.Expr { return factor.Cast(f(i).DType()).Mul(f(i)) }
}

// step holds what the updates of all parameters share.
type step struct {
	config  *Config
	b       *ir.Builder
	eps     *ir.Expr
	scalars map[string]*ir.Tensor
	states  []*ir.Tensor
}

func (s *step) clipValue(grad field) field {
	limit := s.config.ClipValue
	if limit == 0 {
		return grad
	}
	return func(i []ir.Index) *ir.Expr { return grad(i).Max(ir.Num(-limit)).Min(ir.Num(limit)) }
}

// clipNorm scales all gradients by one factor, so that their joint L2 norm is at most ClipNorm.
func (s *step) clipNorm(updates []*update) {
	total := ir.Num(0)
	for _, u := range updates {
		w := u.param.Tensor
		sum := s.b.Reduce("$norm/"+w.Name(), ir.Sum, nil, w.Lengths(), func(_, k []ir.Index) *ir.Expr { return u.grad.squared(k) })
		total = total.Add(sum.At())
	}
	limit := ir.Num(s.config.ClipNorm)
	factor := s.b.Map("$clip", nil, func([]ir.Index) *ir.Expr { return limit.Div(limit.Max(total.Sqrt())) })
	for _, u := range updates {
		u.grad = u.grad.times(factor.At())
	}
}

// update builds the stages for one parameter.
type update struct {
	*step
	param *frontend.Param
	grad  field
	rate  *ir.Expr
}

// gradient returns the step's, given the batch's, which is nil for zero.
//
// A step of several batches runs the same program for each, so that it needs nothing new of any device or any way of
// sharing the work. The last batch uses the sum, and the others keep all the rest as it is:
//
//	sum      = grad_sum + g
//	grad_sum = 0 if ends_step else sum
//	w        = w - lr*sum/batches if ends_step else w
func (u *update) gradient(batch *ir.Tensor) field {
	grad, batches := elements(batch), u.config.Batches()
	if batch == nil {
		grad = func([]ir.Index) *ir.Expr { return ir.Const(u.param.Tensor.DType(), 0) }
	}
	if batches == 1 {
		return grad
	}
	earlier := u.state(sumKind)
	sum := u.b.Map(earlier.Name()+".all", earlier.Lengths(), func(i []ir.Index) *ir.Expr { return earlier.At(i...).Add(grad(i)) })
	u.replace(earlier, func(i []ir.Index) *ir.Expr { return ir.Select(u.endsStep(), ir.Const(sum.DType(), 0), sum.At(i...)) })
	return elements(sum).times(ir.Num(1 / float64(batches)))
}

func (u *update) endsStep() *ir.Expr { return ir.Num(0).Less(u.scalar(endsStepInput)) }

func (u *update) add() {
	w, m := u.param.Tensor, u.config.method()
	u.rate = u.scalar(rateInput).Mul(ir.Num(u.param.Rate))
	decays := u.config.decay()*u.param.Decay != 0
	if grad := u.grad; decays && !m.decoupled {
		u.grad = func(i []ir.Index) *ir.Expr { return grad(i).Add(u.penalty(i)) }
	}
	change := m.change(u)
	moved := u.advance(w, func(old *ir.Expr, i []ir.Index) *ir.Expr {
		if decays && m.decoupled {
			old = old.Sub(u.rate.Mul(u.penalty(i)))
		}
		return old.Sub(change(i))
	})
	if u.config.EMA > 0 {
		u.advance(u.state(averageKind), func(old *ir.Expr, i []ir.Index) *ir.Expr {
			return old.Add(u.scalar(averageInput).Mul(moved(i).Sub(old)))
		})
	}
}

// penalty is the gradient of the weight decay.
func (u *update) penalty(i []ir.Index) *ir.Expr {
	w := u.param.Tensor.At(i...)
	if strings.EqualFold(u.config.Regularization, "l1") {
		w = ir.Unary(ir.OpSign, w)
	}
	return ir.Num(u.config.decay() * u.param.Decay).Mul(w)
}

func (u *update) scalar(name string) *ir.Expr {
	if u.scalars[name] == nil {
		u.scalars[name] = ir.NewTensor(ir.Input, name, u.b.Float())
	}
	return u.scalars[name].At().Cast(u.param.Tensor.DType())
}

// state makes a parameter of the solver's own, shaped like the weight.
func (u *update) state(kind string) *ir.Tensor {
	w := u.param.Tensor
	t := ir.NewTensor(ir.Param, stateName(kind, w.Name()), w.DType(), w.Shape()...)
	u.states = append(u.states, t)
	return t
}

// advance replaces t once in each step, and returns its new value.
func (u *update) advance(t *ir.Tensor, next func(old *ir.Expr, i []ir.Index) *ir.Expr) field {
	return u.replace(t, func(i []ir.Index) *ir.Expr {
		old := t.At(i...)
		if u.config.Batches() == 1 {
			return next(old, i)
		}
		return ir.Select(u.endsStep(), next(old, i), old)
	})
}

// replace adds the stage and the Update that replace t for each batch, and returns its new value.
func (u *update) replace(t *ir.Tensor, next field) field {
	value := u.b.Map(t.Name()+".next", t.Lengths(), next)
	program := u.b.Program()
	program.Updates = append(program.Updates, ir.Update{Target: t, Value: value})
	return elements(value)
}

// average is t = keep*t + (1-keep)*x.
func (u *update) average(t *ir.Tensor, keep float64, x field) field {
	return u.advance(t, func(old *ir.Expr, i []ir.Index) *ir.Expr {
		return ir.Num(keep).Mul(old).Add(ir.Num(1 - keep).Mul(x(i)))
	})
}

// momentum is h = momentum*h + x. Without momentum it keeps no state.
func (u *update) momentum(x field) field {
	if u.config.Momentum == 0 {
		return x
	}
	return u.advance(u.state("momentum"), func(old *ir.Expr, i []ir.Index) *ir.Expr {
		return ir.Num(u.config.Momentum).Mul(old).Add(x(i))
	})
}
