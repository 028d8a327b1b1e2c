package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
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
	// target is the job's, or the one that it has fallen back to. Loads run at once, so they leave the job as it is.
	target atomic.Pointer[Target]
	// own is one more batch size to compile: the one that the caller named, or else the first that came.
	own int
	// lowered says that some call has been lowered, so that a failure to lower another is not the model's.
	lowered bool
}

func newVariants(j *Job) *variants {
	v := &variants{job: j, own: j.Batch}
	v.target.Store(j.Target)
	return v
}

func (v *variants) Close() error { return v.job.Close() }

// part returns a run of g, which is compiled if the model lacks it.
func (v *variants) part(g *frontend.Graph, r frontend.Request, first, items int) serve.Part {
	key := variantKey(g, r)
	load := func(ctx context.Context) (*serve.Program, plan.Executable, error) {
		job, log, start := v.job.On(v.target.Load()), v.job.Logger().With("variant", key), time.Now()
		target := job.Target
		log.Info("compiling")
		program, executable, err := job.code.load(ctx, job, g, true)
		v.target.CompareAndSwap(target, job.Target)
		if err == nil {
			log.Info("compiled", "seconds", time.Since(start).Seconds(), "kernels", len(program.Plan.Kernels))
		} else if ctx.Err() == nil {
			log.Error("compiling failed", "error", err)
		}
		return program, executable, err
	}
	return serve.Part{Variant: key, Load: load, First: first, Items: items}
}

// variantKey tells g from the programs for other requests, in the words of the --shape flag.
func variantKey(g *frontend.Graph, r frontend.Request) string {
	var words []string
	for _, t := range g.Inputs {
		word := t.Name() + "=" + message.Shape(t.Shape())
		if values := r.Values[t.Name()]; slices.Contains(g.Specialised, t.Name()) {
			word += fmt.Sprintf(":%s:%.16x", values.DType, sha256.Sum256(values.Data))
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// blame marks an error of lowering as the call's, if it is.
func (v *variants) blame(r frontend.Request, err error) error {
	misfit := func(in frontend.Input) bool {
		shape, given := r.Shapes[in.Name]
		return given && !in.Admits(shape) || !given && len(r.Values) > 0 && v.job.unsettled(in)
	}
	if errors.Is(err, storage.ErrChanged) || !v.lowered && !slices.ContainsFunc(v.job.Net.Source.Inputs(), misfit) {
		return err
	}
	return serve.BadInputf("%w", err)
}

func (v *variants) Route(inputs serve.Tensors) (*serve.Route, error) {
	request := v.request(inputs)
	g, err := v.lower(request)
	if err != nil {
		return nil, v.blame(request, err)
	}
	v.lowered = true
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
		route.Parts = []serve.Part{v.part(g, request, 0, 1)}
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

// lower returns the program for inference.
func (v *variants) lower(r frontend.Request) (*frontend.Graph, error) {
	if err := CheckInputs(v.job.Net, r.Shapes); err != nil {
		return nil, err
	}
	g, err := v.job.lower(r)
	if err != nil {
		return nil, err
	}
	if len(g.Outputs) == 0 {
		return nil, v.job.Net.Errorf("has no outputs")
	}
	forInference(g)
	return g, nil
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
	graphs := map[int]*frontend.Graph{}
	sizes = slices.DeleteFunc(slices.Compact(sizes), func(size int) bool {
		if size == 0 || size > items {
			return true
		}
		g, err := v.lower(v.resize(r, size))
		if err != nil {
			return true
		}
		got, independent := v.prove(prover, g, size)
		graphs[size] = g
		return !independent || got != want
	})
	if len(sizes) > 0 {
		serve.Split(items, sizes, func(size, first int) {
			parts = append(parts, v.part(graphs[size], r, first, items))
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
		g, err := v.lower(v.resize(v.request(nil), size))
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
