package solver

import "github.com/latte/latte/internal/ir"

// method is one type of solver, with its defaults.
type method struct {
	// change adds the stages of the method's state, and returns what to subtract from the weight.
	change         func(u *update) field
	options        []string
	lr, eps, decay float64
	decoupled      bool // the decay shrinks the weight, and stays out of the gradient
}

var methods = map[string]method{
	"sgd":      {change: sgd, lr: 0.01, options: []string{"momentum"}},
	"nesterov": {change: nesterov, lr: 0.01, options: []string{"momentum"}},
	"adagrad":  {change: adagrad, lr: 0.01, eps: 1e-10, options: []string{"eps", "lr_decay", "initial_accumulator_value"}},
	"rmsprop":  {change: rmsprop, lr: 0.01, eps: 1e-8, options: []string{"alpha", "eps", "momentum", "centered"}},
	"adadelta": {change: adadelta, lr: 1, eps: 1e-6, options: []string{"rho", "eps"}},
	"adam":     {change: adam, lr: 0.001, eps: 1e-8, options: []string{"betas", "eps", "amsgrad"}},
	"adamw":    {change: adam, lr: 0.001, eps: 1e-8, options: []string{"betas", "eps", "amsgrad"}, decay: 0.01, decoupled: true},
}

// sgd is Caffe's: h = momentum*h + lr*g; w -= h.
func sgd(u *update) field { return u.momentum(u.grad.times(u.rate)) }

// nesterov is Caffe's: h = momentum*h + lr*g; w -= momentum*h + lr*g.
func nesterov(u *update) field {
	plain := u.grad.times(u.rate)
	if u.config.Momentum == 0 {
		return plain
	}
	h := u.momentum(plain)
	return func(i []ir.Index) *ir.Expr { return ir.Num(u.config.Momentum).Mul(h(i)).Add(plain(i)) }
}

// adagrad is s += g*g; w -= lr*g / (sqrt(s) + eps).
func adagrad(u *update) field {
	sum := u.advance(u.state("sum"), func(old *ir.Expr, i []ir.Index) *ir.Expr { return old.Add(u.grad.squared(i)) })
	return func(i []ir.Index) *ir.Expr {
		return u.rate.Mul(u.grad(i)).Div(sum(i).Add(ir.Num(u.config.InitialAccumulator)).Sqrt().Add(u.eps))
	}
}

// rmsprop is v = average(g*g); h = momentum*h + g / (sqrt(v) + eps); w -= lr*h.
func rmsprop(u *update) field {
	alpha := or(u.config.Alpha, 0.99)
	square := u.average(u.state("square_avg"), alpha, u.grad.squared)
	variance := square
	if u.config.Centered {
		mean := u.average(u.state("grad_avg"), alpha, u.grad)
		variance = func(i []ir.Index) *ir.Expr { return square(i).Sub(mean.squared(i)) }
	}
	return u.momentum(func(i []ir.Index) *ir.Expr { return u.grad(i).Div(variance(i).Sqrt().Add(u.eps)) }).times(u.rate)
}

// adadelta is v = average(g*g); d = g * sqrt(a + eps) / sqrt(v + eps); a = average(d*d); w -= lr*d.
func adadelta(u *update) field {
	rho := or(u.config.Rho, 0.9)
	square := u.average(u.state("square_avg"), rho, u.grad.squared)
	past := u.state("acc_delta")
	delta := field(func(i []ir.Index) *ir.Expr {
		return past.At(i...).Add(u.eps).Sqrt().Div(square(i).Add(u.eps).Sqrt()).Mul(u.grad(i))
	})
	u.average(past, rho, delta.squared)
	return delta.times(u.rate)
}

// adam is m = average(g); v = average(g*g); w -= lr*m / (sqrt(v) + eps), with m and v freed of their bias towards 0.
func adam(u *update) field {
	beta1, beta2 := u.config.betas()
	mean := u.average(u.state("exp_avg"), beta1, u.grad)
	square := u.average(u.state("exp_avg_sq"), beta2, u.grad.squared)
	if latest := square; u.config.AMSGrad {
		square = u.advance(u.state("max_exp_avg_sq"), func(old *ir.Expr, i []ir.Index) *ir.Expr { return old.Max(latest(i)) })
	}
	rate, unbias := u.rate.Mul(u.scalar(meanBiasInput)), u.scalar(rootBiasInput)
	return func(i []ir.Index) *ir.Expr {
		return rate.Mul(mean(i)).Div(square(i).Sqrt().Mul(unbias).Add(u.eps))
	}
}
