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

// variants is the serve.Source of a job that compiles.
type variants struct {
	job *Job
	// own is one more batch size to compile: the one that the caller named, or else the first that came.
	own    int
	graphs map[string]*frontend.Graph // those of the last route
}

func newVariants(j *Job) *variants {
	return &variants{job: j, own: j.Batch, graphs: map[string]*frontend.Graph{}}
}

func (v *variants) Close() error { return v.job.Close() }

func (v *variants) Load(ctx context.Context, variant string) (*serve.Program, plan.Executable, error) {
	return v.job.code.load(ctx, v.job, v.graphs[variant], true)
}

func (v *variants) Route(_ context.Context, inputs serve.Tensors) (*serve.Route, error) {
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
func (v *variants) request(inputs serve.Tensors) frontend.Request {
	r := v.job.request(false, v.job.Batch)
	r.Shapes, r.Values = map[string][]int{}, map[string]array.Array{}
	if len(inputs) == 0 {
		maps.Copy(r.Shapes, v.job.Shapes)
	}
	for name, t := range inputs {
		r.Shapes[name], r.Values[name] = t.Shape(), serve.Array(t)
	}
	for _, in := range slices.Backward(v.job.Net.Source.Inputs()) {
		if shape := r.Shapes[in.Name]; in.Batched() && len(shape) > 0 {
			r.Batch = shape[0]
		}
	}
	return r
}

// lower returns the program for inference, and a key that tells it from those for other requests.
func (v *variants) lower(r frontend.Request) (*frontend.Graph, string, error) {
	if err := CheckInputs(v.job.Net, r.Shapes); err != nil {
		return nil, "", err
	}
	g, err := v.job.lower(r)
	if err != nil {
		return nil, "", err
	}
	if len(g.Outputs) == 0 {
		return nil, "", v.job.Net.Errorf("has no outputs")
	}
	forInference(g)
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
func (v *variants) split(r frontend.Request, whole *frontend.Graph) (parts []serve.Part) {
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

func (v *variants) prove(prover *frontend.ItemProver, g *frontend.Graph, items int) (frontend.ItemSignature, bool) {
	var inputs []*ir.Tensor
	declared := v.job.Net.Source.Inputs()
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
func (v *variants) resize(r frontend.Request, items int) frontend.Request {
	r.Batch, r.Shapes, r.Values = items, maps.Clone(r.Shapes), maps.Clone(r.Values)
	for _, in := range v.job.Net.Source.Inputs() {
		if shape := r.Shapes[in.Name]; in.Batched() && len(shape) > 0 {
			r.Shapes[in.Name] = append([]int{items}, shape[1:]...)
			delete(r.Values, in.Name)
		}
	}
	return r
}

// witness is a batch size that shows whether items depend on each other, which a batch of one cannot.
const witness = 3

// smaller returns the net at the sizes that serve any batch together with own, which is the net as the job
// settles it. If they do not all provably compute the same for each item, it returns false.
func (v *variants) smaller(own *frontend.Graph) (smaller []*frontend.Graph, independent bool) {
	if !slices.ContainsFunc(v.job.Net.Source.Inputs(), frontend.Input.Batched) {
		return nil, false
	}
	prover := frontend.NewItemProver()
	want, independent := v.prove(prover, own, own.Items())
	if !independent {
		return nil, false
	}
	sizes := slices.DeleteFunc(slices.Clone(ladder), func(size int) bool { return size >= own.Items() })
	for _, size := range append(sizes, witness) {
		g, _, err := v.lower(v.resize(v.request(nil), size))
		if err != nil {
			return nil, false
		}
		if got, proved := v.prove(prover, g, size); !proved || got != want {
			return nil, false
		}
		smaller = append(smaller, g)
	}
	return smaller[:len(sizes)], true
}
