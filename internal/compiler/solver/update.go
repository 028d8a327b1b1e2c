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
)

// Scalar returns the value of one of the update's scalar inputs at a step of a run that has
// total steps. It reports false for any other name.
func (c *Config) Scalar(name string, step, total int) (float64, bool) {
	beta1, beta2 := c.betas()
	switch name {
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
			updates = append(updates, &update{step: s, param: p, grad: s.clipValue(p.Tensor, gradients[p.Tensor])})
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

func (s *step) clipValue(weight, grad *ir.Tensor) field {
	limit := s.config.ClipValue
	switch {
	case grad == nil:
		return func([]ir.Index) *ir.Expr { return ir.Const(weight.DType(), 0) }
	case limit > 0:
		return func(i []ir.Index) *ir.Expr { return grad.At(i...).Max(ir.Num(-limit)).Min(ir.Num(limit)) }
	}
	return elements(grad)
}

// clipNorm scales all gradients by one factor, so that their joint L2 norm is at most ClipNorm.
func (s *step) clipNorm(updates []*update) {
	total := ir.Num(0)
	for _, u := range updates {
		w := u.param.Tensor
		sum := s.b.Reduce("$norm/"+w.Name(), ir.Sum, nil, w.Shape(), func(_, k []ir.Index) *ir.Expr { return u.grad.squared(k) })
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

func (u *update) add() {
	w, m := u.param.Tensor, u.config.method()
	u.rate = u.scalar(rateInput).Mul(ir.Num(u.param.Rate))
	decays := u.config.decay()*u.param.Decay != 0
	if grad := u.grad; decays && !m.decoupled {
		u.grad = func(i []ir.Index) *ir.Expr { return grad(i).Add(u.penalty(i)) }
	}
	change := m.change(u)
	u.advance(w, func(old *ir.Expr, i []ir.Index) *ir.Expr {
		if decays && m.decoupled {
			old = old.Sub(u.rate.Mul(u.penalty(i)))
		}
		return old.Sub(change(i))
	})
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
	t := ir.NewTensor(ir.Param, "$"+kind+"/"+w.Name(), w.DType(), w.Shape()...)
	u.states = append(u.states, t)
	return t
}

// advance adds the stage and the Update that replace t, and returns its new value.
func (u *update) advance(t *ir.Tensor, next func(old *ir.Expr, i []ir.Index) *ir.Expr) field {
	value := u.b.Map(t.Name()+".next", t.Shape(), func(i []ir.Index) *ir.Expr { return next(t.At(i...), i) })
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
