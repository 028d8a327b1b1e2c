package engine

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// This file compiles a net for the shapes that it is called with. Where the items of a batch are
// provably independent it serves the batch in parts, so that all batch sizes share a handful of compilations.

// ladder holds the batch sizes that are compiled to serve all others.
var ladder = []int{64, 16, 4, 1}

// variantNet is what variants are made of.
type variantNet interface {
	Inputs() []frontend.Input
	// Lower returns the net finished for inference.
	Lower(frontend.Request) (*frontend.Graph, error)
	// Load compiles a graph from Lower, and sets up its weights.
	Load(context.Context, *frontend.Graph) (*serve.Program, plan.Executable, error)
	Close() error
}

// source is the serve.Source of a Net.
type source struct {
	net variantNet
	// base settles the shapes of a call with no inputs.
	base frontend.Request
	// own is one more batch size to compile: the one that the caller named, or else the first that came.
	own    int
	graphs map[string]*frontend.Graph // those of the last route
}

// newVariants returns a source that owns net. Base has the type of floats, and any batch size and shapes that the caller named.
func newVariants(net variantNet, base frontend.Request) serve.Source { return newSource(net, base) }

func newSource(net variantNet, base frontend.Request) *source {
	return &source{net: net, base: base, own: base.Batch, graphs: map[string]*frontend.Graph{}}
}

func (v *source) Close() error { return v.net.Close() }

func (v *source) Load(ctx context.Context, variant string) (*serve.Program, plan.Executable, error) {
	return v.net.Load(ctx, v.graphs[variant])
}

func (v *source) Route(_ context.Context, inputs serve.Tensors) (*serve.Route, error) {
	clear(v.graphs)
	request := v.request(inputs)
	g, key, err := v.lower(request)
	if err != nil {
		return nil, err
	}
	route, needed := &serve.Route{Specialised: g.Specialised}, passes.Needed(g.Program)
	for _, t := range g.Inputs {
		if _, given := inputs[t.Name()]; needed[t] && !given && inputs != nil {
			return nil, serve.MissingInput(t.Name())
		} else if needed[t] {
			route.Inputs = append(route.Inputs, serve.SpecOf(t.Name(), t))
		}
	}
	for _, output := range g.Outputs {
		route.Outputs = append(route.Outputs, serve.SpecOf(output.Name, output.Tensor))
	}
	if v.own == 0 && request.Batch <= ladder[0] {
		v.own = request.Batch
	}
	if route.Parts = v.split(request, g); route.Parts == nil {
		route.Parts = []serve.Part{{Variant: key, Items: 1}}
	}
	return route, nil
}

// request asks for the net with the shapes and values of a call.
func (v *source) request(inputs serve.Tensors) frontend.Request {
	r := v.base
	r.Shapes, r.Values = map[string][]int{}, map[string]array.Array{}
	if len(inputs) == 0 {
		maps.Copy(r.Shapes, v.base.Shapes)
	}
	for name, t := range inputs {
		r.Shapes[name], r.Values[name] = t.Shape(), serve.Array(t)
	}
	for _, in := range slices.Backward(v.net.Inputs()) {
		if shape := r.Shapes[in.Name]; in.Batched() && len(shape) > 0 {
			r.Batch = shape[0]
		}
	}
	return r
}

// lower returns the program for inference, and a key that tells it from those for other requests.
func (v *source) lower(r frontend.Request) (*frontend.Graph, string, error) {
	g, err := v.net.Lower(r)
	if err != nil {
		return nil, "", err
	}
	var key strings.Builder
	for _, t := range g.Inputs {
		fmt.Fprint(&key, t.Shape())
	}
	for _, name := range g.Specialised {
		fmt.Fprintf(&key, " %s %x", r.Values[name].DType, sha256.Sum256(r.Values[name].Data))
	}
	v.graphs[key.String()] = g
	return g, key.String(), nil
}

// split covers a batch with the sizes that provably compute the same for each item. It returns nil if
// the batch is to be compiled as it is.
func (v *source) split(r frontend.Request, whole *frontend.Graph) (parts []serve.Part) {
	items := r.Batch
	if items <= 1 || items == v.own || slices.Contains(ladder, items) {
		return nil
	}
	prover := frontend.NewItemProver()
	want, independent := v.prove(prover, whole, items)
	if !independent {
		return nil
	}
	sizes := append([]int{v.own}, ladder...)
	slices.SortFunc(sizes, func(a, b int) int { return b - a })
	keys := map[int]string{}
	sizes = slices.DeleteFunc(slices.Compact(sizes), func(size int) bool {
		if size == 0 || size > items {
			return true
		}
		g, key, err := v.lower(v.resize(r, size))
		if err != nil {
			return true
		}
		got, independent := v.prove(prover, g, size)
		keys[size] = key
		return !independent || got != want
	})
	if len(sizes) > 0 {
		serve.Split(items, sizes, func(size, first int) {
			parts = append(parts, serve.Part{Variant: keys[size], First: first, Items: items})
		})
	}
	return parts
}

func (v *source) prove(prover *frontend.ItemProver, g *frontend.Graph, items int) (frontend.ItemSignature, bool) {
	var inputs []*ir.Tensor
	declared := v.net.Inputs()
	for _, t := range g.Inputs {
		if slices.ContainsFunc(declared, func(in frontend.Input) bool { return in.Name == t.Name() && in.Batched() }) {
			if slices.Contains(g.Specialised, t.Name()) {
				return frontend.ItemSignature{}, false
			}
			inputs = append(inputs, t)
		}
	}
	return prover.Prove(g.Program, inputs, items)
}

// resize returns r for another batch size.
func (v *source) resize(r frontend.Request, items int) frontend.Request {
	r.Batch, r.Shapes, r.Values = items, maps.Clone(r.Shapes), maps.Clone(r.Values)
	for _, in := range v.net.Inputs() {
		if shape := r.Shapes[in.Name]; in.Batched() && len(shape) > 0 {
			r.Shapes[in.Name] = append([]int{items}, shape[1:]...)
			delete(r.Values, in.Name)
		}
	}
	return r
}
