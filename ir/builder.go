package ir

import "github.com/latte/latte/internal/ir"

// Builder takes a layer's stages. A layer finds one in its scope. The methods call their body function once,
// with the stage's variables as subscripts. Mistakes are reported when the net is compiled.
type Builder ir.Builder

func (b *Builder) stages() *ir.Builder { return (*ir.Builder)(b) }

// Float returns the floating-point type that the net computes in.
func (b *Builder) Float() DType { return b.stages().Float() }

// Map adds out[i...] = body(i).
func (b *Builder) Map(name string, shape []int, body func(i []Index) *Expr) *Tensor {
	return b.stages().Map(name, ir.Dims(shape...), body)
}

// Reduce adds out[i...] = the reduction of body(i, k) for every k in an array of shape over.
func (b *Builder) Reduce(name string, reducer Reducer, shape, over []int, body func(i, k []Index) *Expr) *Tensor {
	return b.stages().Reduce(name, reducer, ir.Dims(shape...), ir.Dims(over...), body)
}

// Scatter adds a tensor that gets one value, at its target, for every k in an array of shape over.
// A target outside the tensor is dropped. A sum with affine targets is as fast as the equivalent Reduce.
func (b *Builder) Scatter(name string, reducer Reducer, shape, over []int, body func(k []Index) (target []Index, value *Expr)) *Tensor {
	return b.stages().Scatter(name, reducer, ir.Dims(shape...), ir.Dims(over...), body)
}

// Scan adds the running reduction of body along an axis, up to and including each position.
func (b *Builder) Scan(name string, reducer Reducer, shape []int, along int, body func(i []Index) *Expr) *Tensor {
	return b.stages().Scan(name, reducer, ir.Dims(shape...), along, body)
}

// Sort adds the int64 positions that put body in order along an axis: rising for ArgMin, falling for ArgMax.
// Equal elements keep their order, and NaN counts as the largest.
func (b *Builder) Sort(name string, order Reducer, shape []int, along int, body func(i []Index) *Expr) *Tensor {
	return b.stages().Sort(name, order, ir.Dims(shape...), along, body)
}

// Loop runs the stages that build adds once for each step, counting down if reverse is set. Each has the step as axis
// 0, so its i[0] is the step. It may read the loop's earlier stages at this step, and any of them at a step that has
// run, a constant distance away. Loops do not nest.
func (b *Builder) Loop(steps int, reverse bool, build func(step Index)) {
	b.stages().Loop(ir.Fixed(steps), reverse, build)
}

// Declare returns a tensor that a Loop can read, at earlier steps, before Define gives it its stage.
func (b *Builder) Declare(name string, dtype DType, shape ...int) *Tensor {
	return ir.NewTensor(ir.Computed, name, dtype, shape...)
}

// Define is Map for a tensor from Declare.
func (b *Builder) Define(t *Tensor, body func(i []Index) *Expr) { b.stages().Define(t, body) }

// Random returns a number that is uniform in [0, 1). It depends on the run's
// seed and on the counter, and is independent of those from other calls of Random.
func (b *Builder) Random(counter Index) *Expr { return b.stages().Random(counter) }

// Check makes a run fail unless each element of an integer tensor lies from low to high, both included.
// The error calls such an element what, as in "label".
func (b *Builder) Check(t *Tensor, low, high int, what string) { b.stages().Check(t, low, high, what) }

// SetGradient replaces the derived gradient of t. The rule adds the stages that
// turn the gradient of t into one for each of the inputs. A nil gradient is zero.
func (b *Builder) SetGradient(t *Tensor, inputs []*Tensor, rule func(b *Builder, grad *Tensor) []*Tensor) {
	b.stages().SetGradient(t, ir.Gradient{Inputs: inputs, Build: func(backward *ir.Builder, grad *Tensor) []*Tensor {
		return rule((*Builder)(backward), grad)
	}})
}
