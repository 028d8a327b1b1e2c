package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/graph"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/itemwise"
	"github.com/latte/latte/internal/passes"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// ladder holds the batch sizes that are compiled to serve all others.
var ladder = []int{64, 16, 4, 1}

// variants is the serve.Source that compiles a job's net for the shapes that it is called with.
type variants struct {
	job *Job
	// own is one more batch size to compile: the one that the caller named, or else the first that came.
	own    int
	graphs map[string]*graph.Graph // those of the last route
}

// Serve returns a model that owns the job. It compiles for example, or without
// one for the job's own shapes, unless those leave a size open.
func (j *Job) Serve(ctx context.Context, example serve.Tensors) (*serve.Model, error) {
	var source serve.Source = &variants{job: j, own: j.Batch}
	if j.bundle != nil {
		source = servedBundle{j.bundle.machine, j}
	}
	model := serve.NewModel(source, j.Target.Instances, j.Seed)
	if example == nil && slices.ContainsFunc(j.Net.Source.Inputs(), j.unsettled) {
		return model, nil
	}
	if err := model.Prepare(ctx, example); err != nil {
		return nil, errors.Join(err, model.Close())
	}
	return model, nil
}

func (v *variants) Close() error { return v.job.Close() }

func (v *variants) Load(ctx context.Context, variant string) (*serve.Program, plan.Executable, error) {
	return v.job.loadFixed(ctx, v.graphs[variant], true)
}

func (v *variants) Route(_ context.Context, inputs serve.Tensors) (*serve.Route, error) {
	if err := knows(v.job.Net, inputs); err != nil {
		return nil, err
	}
	v.graphs = map[string]*graph.Graph{}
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
			route.Inputs = append(route.Inputs, spec(t.Name(), t))
		}
	}
	for _, output := range g.Outputs {
		route.Outputs = append(route.Outputs, spec(output.Name, output.Tensor))
	}
	if v.own == 0 && request.Batch <= ladder[0] {
		v.own = request.Batch
	}
	if route.Parts = v.split(request, g); route.Parts == nil {
		route.Parts = []serve.Part{{Variant: key, Items: 1}}
	}
	return route, nil
}

func spec(name string, t *ir.Tensor) serve.Spec {
	return serve.Spec{Name: name, DType: t.DType(), Shape: t.Shape()}
}

// request asks for the net with the shapes and values of a call.
func (v *variants) request(inputs serve.Tensors) graph.Request {
	r := v.job.request(false, v.job.Batch)
	r.Shapes, r.Values = map[string][]int{}, map[string]array.Array{}
	if len(inputs) == 0 {
		maps.Copy(r.Shapes, v.job.Shapes)
	}
	for name, t := range inputs {
		r.Shapes[name], r.Values[name] = t.Shape(), serve.Array(t)
	}
	for _, in := range slices.Backward(v.job.Net.Source.Inputs()) {
		if shape := r.Shapes[in.Name]; batched(in) && len(shape) > 0 {
			r.Batch = shape[0]
		}
	}
	return r
}

// lower returns the program for inference, and a key that tells it from those for other requests.
func (v *variants) lower(r graph.Request) (*graph.Graph, string, error) {
	g, err := v.job.lower(r)
	if err != nil {
		return nil, "", err
	}
	if len(g.Outputs) == 0 {
		return nil, "", v.job.Net.errorf("has no outputs")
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
func (v *variants) split(r graph.Request, whole *graph.Graph) (parts []serve.Part) {
	items := r.Batch
	if items <= 1 || items == v.own || slices.Contains(ladder, items) {
		return nil
	}
	prover := itemwise.NewProver()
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

func (v *variants) prove(prover *itemwise.Prover, g *graph.Graph, items int) (itemwise.Signature, bool) {
	var inputs []*ir.Tensor
	for _, t := range g.Inputs {
		if in, _ := v.job.Net.Input(t.Name()); batched(in) {
			if slices.Contains(g.Specialised, t.Name()) {
				return itemwise.Signature{}, false
			}
			inputs = append(inputs, t)
		}
	}
	return prover.Prove(g.Program, inputs, items)
}

// resize returns r for another batch size.
func (v *variants) resize(r graph.Request, items int) graph.Request {
	r.Batch, r.Shapes, r.Values = items, maps.Clone(r.Shapes), maps.Clone(r.Values)
	for _, in := range v.job.Net.Source.Inputs() {
		if shape := r.Shapes[in.Name]; batched(in) && len(shape) > 0 {
			r.Shapes[in.Name] = append([]int{items}, shape[1:]...)
			delete(r.Values, in.Name)
		}
	}
	return r
}
