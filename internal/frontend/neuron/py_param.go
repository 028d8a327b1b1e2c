package neuron

import (
	"math"
	"slices"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/message"
)

// Param is a parameter as its class declares it.
type Param struct {
	Name        string
	Shape       []int // for one neuron
	Init        Init
	Rate, Decay float64
}

// Init says how a parameter's first values are drawn.
type Init struct {
	Kind initKind
	A, B float64
}

// initKind is a way to draw values.
type initKind string

// The kinds of Init.
const (
	constantInit initKind = "constant" // A
	UniformInit  initKind = "uniform"  // from A up to B
	NormalInit   initKind = "normal"   // with mean A and deviation B
	FanInInit    initKind = "fan_in"
	XavierInit   initKind = "xavier"
	KaimingInit  initKind = "kaiming"
)

func (in *interpreter) param(name string, declaration *ast.Call) Param {
	if len(declaration.Args) > 0 {
		in.fail(declaration.Args[0], `name this argument: Param(like="FIELD") or Param(shape=[N])`)
	}
	p := Param{Name: name, Rate: 1, Decay: 1}
	for keyword, arg := range in.arguments(declaration, "Param", []string{"like", "shape", "init", "rate_factor", "decay_factor"}) {
		if p.Shape != nil && (keyword == "like" || keyword == "shape") {
			in.fail(arg, "a Param has either like or shape: leave one out")
		}
		switch keyword {
		case "like":
			p.Shape = in.shapeLike(arg)
		case "shape":
			p.Shape = in.ownShape(arg)
		case "init":
			p.Init = in.initializer(arg)
		case "rate_factor":
			p.Rate = in.factor(arg, keyword)
		case "decay_factor":
			p.Decay = in.factor(arg, keyword)
		}
	}
	if p.Init.Kind == "" {
		if p.Init.Kind = FanInInit; p.Shape == nil {
			p.Init.Kind = constantInit
		}
	}
	return p
}

func (in *interpreter) shapeLike(arg ast.Expr) []int {
	v := in.eval(arg)
	name, _ := v.(string)
	if name != "" {
		v = in.members[name]
	}
	if model, ok := v.(*view); ok {
		return largest(model.shape()).Ints()
	}
	var known []string
	for name, member := range in.members {
		if _, ok := member.(*view); ok {
			known = append(known, name)
		}
	}
	slices.Sort(known)
	in.fail(arg, "like must name a field that the layer connects%s; there are: %s", message.DidYouMean(name, known), list(known))
	return nil
}

func (in *interpreter) ownShape(arg ast.Expr) []int {
	v := in.eval(arg)
	sizes, ok := v.(tuple)
	if !ok {
		sizes = tuple{v}
	}
	shape, elements := []int{}, 1.0
	for _, size := range sizes {
		n := in.asFixed(arg, size, "a size")
		if shape, elements = append(shape, n), elements*float64(n); n < 1 || elements > largestIndex {
			in.fail(arg, "a parameter has sizes of at least 1, and at most 2^40 elements")
		}
	}
	return shape
}

func (in *interpreter) finite(arg ast.Expr, what string) float64 {
	x := in.asConstant(arg, in.eval(arg), what)
	if math.IsNaN(x) || math.IsInf(x, 0) {
		in.fail(arg, "%s must be finite", what)
	}
	return x
}

func (in *interpreter) factor(arg ast.Expr, what string) float64 {
	x := in.finite(arg, what)
	if x < 0 {
		in.fail(arg, "%s cannot be negative", what)
	}
	return x
}

var namedInits = map[string]Init{
	"zeros": {constantInit, 0, 0}, "ones": {constantInit, 1, 0}, "normal": {NormalInit, 0, 1},
	"fan_in": {Kind: FanInInit}, "xavier": {Kind: XavierInit}, "kaiming": {Kind: KaimingInit},
}

func (in *interpreter) initializer(arg ast.Expr) Init {
	switch e := arg.(type) {
	case *ast.Str:
		if init, ok := namedInits[string(e.S)]; ok {
			return init
		}
	case *ast.Call:
		kind := initKind(nameOf(e.Func))
		if kind != UniformInit && kind != NormalInit {
			return Init{constantInit, in.finite(arg, "init"), 0}
		}
		if len(e.Args) == 2 && len(e.Keywords) == 0 {
			return Init{kind, in.finite(e.Args[0], "init"), in.finite(e.Args[1], "init")}
		}
	default:
		return Init{constantInit, in.finite(arg, "init"), 0}
	}
	in.fail(arg, `init is a number, uniform(low, high), normal(mean, deviation), "zeros", "ones", "normal", "fan_in", "xavier" or "kaiming"`)
	return Init{}
}
