package ir

// SeedInput names the int64 scalar input that Builder.Random reads. Its value is below 1<<SeedBits.
const (
	SeedInput = "$seed"
	SeedBits  = 36
)

// Builder adds stages to a program. Its methods call the body function once,
// with the stage's variables as subscripts. Program.Verify reports mistakes.
type Builder struct {
	program *Program
	float   DType
	layer   string
	loop    *Loop
	seed    *Tensor
	streams int
}

// NewBuilder returns a builder that appends to p. Untyped bodies get the given float type.
func NewBuilder(p *Program, float DType) *Builder { return &Builder{program: p, float: float} }

// Program returns the program being built.
func (b *Builder) Program() *Program { return b.program }

// Float returns the floating-point type that the program computes in.
func (b *Builder) Float() DType { return b.float }

// Layer returns the name that SetLayer gave.
func (b *Builder) Layer() string { return b.layer }

// SetLayer names the layer that the next stages belong to.
func (b *Builder) SetLayer(name string) { b.layer = name }

// Map adds out[i...] = body(i).
func (b *Builder) Map(name string, shape Shape, body func(i []Index) *Expr) *Tensor {
	axes := NewAxes(shape, b.loop)
	return b.Add(name, shape, Stage{Kind: Map, Axes: axes, Body: body(Indices(axes))})
}

// Reduce adds out[i...] = the reduction of body(i, k) for every k in an array of shape over.
func (b *Builder) Reduce(name string, reducer Reducer, shape, over Shape, body func(i, k []Index) *Expr) *Tensor {
	axes, inner := NewAxes(shape, b.loop), NewVars("k", over)
	return b.Add(name, shape, Stage{Kind: Reduce, Reducer: reducer, Axes: axes, Over: inner, Body: body(Indices(axes), Indices(inner))})
}

// Scatter adds a tensor that gets one value, at its target, for every k in an
// array of shape over. A sum with affine targets is as fast as the equivalent Reduce.
func (b *Builder) Scatter(name string, reducer Reducer, shape, over Shape, body func(k []Index) (target []Index, value *Expr)) *Tensor {
	inner := NewVars("k", over)
	target, value := body(Indices(inner))
	return b.Add(name, shape, Stage{Kind: Scatter, Reducer: reducer, Over: inner, Target: target, Body: value})
}

// Scan adds the running reduction of body along an axis.
func (b *Builder) Scan(name string, reducer Reducer, shape Shape, along int, body func(i []Index) *Expr) *Tensor {
	axes := NewAxes(shape, b.loop)
	return b.Add(name, shape, Stage{Kind: Scan, Reducer: reducer, Axes: axes, Along: along, Body: body(Indices(axes))})
}

// Sort adds the int64 positions that put body in order along an axis: rising for ArgMin, falling for ArgMax.
func (b *Builder) Sort(name string, order Reducer, shape Shape, along int, body func(i []Index) *Expr) *Tensor {
	axes := NewAxes(shape, b.loop)
	return b.Add(name, shape, Stage{Kind: Sort, Reducer: order, Axes: axes, Along: along, Body: body(Indices(axes))})
}

// Add adds a stage over variables of the caller's, and returns its tensor. If
// s.Out is nil it makes one, of the body's type; positions are int64.
func (b *Builder) Add(name string, shape Shape, s Stage) *Tensor {
	if s.Body.weak {
		s.Body = s.Body.Cast(b.float)
	}
	if s.Body.dtype == Bool && s.Kind != Map && s.Kind != Append && s.Reducer == Sum {
		s.Body = s.Body.Cast(I64)
	}
	switch {
	case s.Out != nil:
	case s.Reducer.IsArg():
		s.Out = NewShaped(Computed, name, I64, shape)
	default:
		s.Out = NewShaped(Computed, name, s.Body.dtype, shape)
	}
	if s.Loop == nil {
		s.Loop = b.loop
	}
	if s.Layer == "" {
		s.Layer = b.layer
	}
	b.program.Stages = append(b.program.Stages, &s)
	return s.Out
}

// Loop makes the stages that build adds into a Loop. Each has the step as axis
// 0, so its i[0] is the step. State that is read before its stage is added is
// made by NewTensor, and then given its stage by Define. Loops do not nest.
func (b *Builder) Loop(steps Index, reverse bool, build func(step Index)) {
	b.loop = &Loop{Step: NewVarBelow("t", steps), Reverse: reverse}
	build(b.loop.Step.Index())
	b.loop = nil
}

// Define is Map for a computed tensor that exists already.
func (b *Builder) Define(t *Tensor, body func(i []Index) *Expr) {
	axes := NewAxes(t.exact, b.loop)
	b.Add(t.name, t.exact, Stage{Kind: Map, Out: t, Axes: axes, Body: body(Indices(axes)).Cast(t.dtype)})
}

// Random returns a number that is uniform in [0, 1). It depends on the run's
// seed and on the counter, and is independent of those from other calls of Random.
func (b *Builder) Random(counter Index) *Expr {
	if b.seed == nil {
		b.seed = NewTensor(Input, SeedInput, I64)
	}
	b.streams++
	key := b.seed.At().Add(Num(float64(b.streams << SeedBits)))
	return operation(OpRandom, b.float, false, key, Value(counter))
}

// WithCounter returns the number that the stream of e, which Random made, has for another int64 counter.
func (e *Expr) WithCounter(counter *Expr) *Expr {
	return operation(OpRandom, e.dtype, false, e.args[0], counter)
}

// Check adds a Check, where what names an element of t in the error.
func (b *Builder) Check(t *Tensor, low, high int, what string) {
	b.program.Checks = append(b.program.Checks, Check{Tensor: t, Low: low, High: high, What: what, Layer: b.layer})
}

// SetGradient replaces the derived gradient of t.
func (b *Builder) SetGradient(t *Tensor, rule Gradient) {
	if b.program.Gradients == nil {
		b.program.Gradients = map[*Tensor]Gradient{}
	}
	b.program.Gradients[t] = rule
}
