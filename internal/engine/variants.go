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

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// This file compiles a net for the calls that it meets: for the first as it is, and then for ranges of sizes.
// What cannot be lowered or compiled for a range is served in parts if only its batch varies, or else compiled for each size.

// variants is the serve.Source of a job that compiles.
type variants struct {
	job *Job
	// target is the job's, or the one that it has fallen back to. Loads run at once, so they leave the job as it is.
	target atomic.Pointer[Target]
	// own is one more batch size to compile: the one that the caller named, or else the first that came.
	own int
	// lowered says that some call has been lowered, so that a failure to lower another is not the model's.
	lowered bool
	history *history
	// obstacle is the latest reason why it could not be compiled for a range, and warned says that the caller has had one.
	obstacle atomic.Pointer[error]
	warned   bool
}

func newVariants(j *Job) *variants {
	v := &variants{job: j, own: j.Batch, history: newHistory()}
	v.target.Store(j.Target)
	return v
}

func (v *variants) Close() error { return v.job.Close() }

// part returns a run of g, which is compiled if the model lacks it.
func (v *variants) part(g *frontend.Graph, r frontend.Request, first, items int) serve.Part {
	key := variantKey(g, r)
	return serve.Part{Variant: key, Load: v.loader(g, key), First: first, Items: items}
}

func (v *variants) loader(g *frontend.Graph, key string) serve.Loader {
	return func(ctx context.Context) (*serve.Program, plan.Executable, error) {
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
}

// variantKey tells g from the programs for other requests, in the words of the --shape flag.
// The length of an axis that varies comes before its range, as in "ids=1xn0[1..512]".
func variantKey(g *frontend.Graph, r frontend.Request) string {
	var words []string
	for _, t := range g.Inputs {
		var lengths []string
		for _, n := range t.Lengths() {
			if least, most := n.Bounds(); least < most {
				lengths = append(lengths, fmt.Sprintf("%s[%d..%d]", n, least, most))
			} else {
				lengths = append(lengths, n.String())
			}
		}
		word := t.Name() + "=" + strings.Join(lengths, "x")
		if values := r.Values[t.Name()]; slices.Contains(g.Specialised, t.Name()) {
			word += fmt.Sprintf(":%s:%.16x", values.DType, sha256.Sum256(values.Data))
		}
		words = append(words, word)
	}
	for _, requirement := range g.Program.Requirements {
		if requirement.Layer == "" {
			words = append(words, fmt.Sprintf("(%s >= 0)", requirement.Margin))
		}
	}
	return strings.Join(words, " ")
}

// blame marks an error of lowering as the call's, if it is.
func (v *variants) blame(r frontend.Request, err error) error {
	misfit := func(in frontend.Input) bool {
		shape, given := r.Shapes[in.Name]
		return given && !in.Admits(shape) || !given && len(r.Values) > 0 && v.job.unsettled(in) && !in.Label
	}
	if errors.Is(err, storage.ErrChanged) || !v.lowered && !slices.ContainsFunc(v.job.Net.Source.Inputs(), misfit) {
		return err
	}
	return serve.BadInputf("%w", err)
}

func (v *variants) Route(inputs serve.Tensors) (*serve.Route, error) {
	route, err := v.route(inputs)
	// A batch that is served in parts shares its compilations all the same.
	if obstacle := v.obstacle.Swap(nil); obstacle != nil && err == nil && !v.warned && len(route.Parts) == 1 {
		v.warned = true
		v.job.Warnf(eachSize, *obstacle)
	}
	return route, err
}

func (v *variants) route(inputs serve.Tensors) (*serve.Route, error) {
	r := v.request(inputs)
	if err := v.admit(r, nil); err != nil {
		return nil, err
	}
	if inputs == nil && v.job.Ranges.vary() {
		if route := v.general(v.job.Ranges, v.job.request(false, v.job.Batch), nil); route != nil {
			return route, nil
		}
	}
	g, err := v.lower(r)
	if err != nil {
		return nil, v.blame(r, err)
	}
	v.lowered = true
	route := &serve.Route{Specialised: g.Specialised}
	if route.Signature, err = SignatureOf(g); err != nil {
		return nil, v.job.Net.Errorf("%w", err)
	}
	for _, name := range serve.Names(route.Inputs) {
		if _, given := inputs[name]; !given && inputs != nil {
			return nil, serve.MissingInput(name)
		}
	}
	if v.own == 0 && r.Batch <= ladder[0] {
		v.own = r.Batch
	}
	v.note(r, g, inputs)
	large := r.Batch > ladder[0] && !v.job.Ranges.vary()
	if large {
		route.Parts = v.split(r, g)
	}
	if route.Parts == nil && inputs != nil {
		if route := v.widen(r, inputs); route != nil {
			return route, nil
		}
	}
	if !large {
		route.Parts = v.split(r, g)
	}
	if route.Parts == nil {
		route.Parts = []serve.Part{v.part(g, r, 0, 1)}
	}
	return route, nil
}

// admit refuses a call outside the declared shapes, if the caller has asked for that. The axes that are fed to a stream may have any length.
func (v *variants) admit(r frontend.Request, fed map[string]int) error {
	for _, in := range v.job.Net.Source.Inputs() {
		allowed, declared := v.job.Ranges[in.Name]
		if shape, given := v.job.Shapes[in.Name]; given {
			allowed, declared = exactly(shape), true
		}
		if d, is := fed[in.Name]; is && d < len(allowed) {
			allowed = slices.Replace(slices.Clone(allowed), d, d+1, serve.Range{Most: serve.MaxPositions})
		}
		if shape, given := r.Shapes[in.Name]; v.job.Strict && given && declared && !slices.EqualFunc(allowed, shape, serve.Range.Contains) {
			return serve.OutOfRange(in.Name, shape, allowed)
		}
	}
	return nil
}

// note adds a call to the history. Of the shapes that a model starts with, only those that the caller named count.
func (v *variants) note(r frontend.Request, g *frontend.Graph, inputs serve.Tensors) {
	if v.history.note(r.Shapes); inputs == nil && v.job.Batch > 0 {
		for _, t := range g.Inputs {
			v.history.note(map[string][]int{t.Name(): t.Shape()})
		}
	}
}

// widen returns a route for ranges round a call, or nil if the call is to be compiled as it is.
func (v *variants) widen(r frontend.Request, inputs serve.Tensors) *serve.Route {
	for _, generous := range []bool{true, false} {
		if route := v.general(v.history.ranges(v.job.Net.Source.Inputs(), v.job.Ranges, r.Shapes, generous), r, inputs); route != nil {
			return route
		}
	}
	return nil
}

// general returns a route for as much of the ranges as the net allows, if that takes the inputs.
func (v *variants) general(ranges Ranges, r frontend.Request, inputs serve.Tensors) *serve.Route {
	if !ranges.vary() || v.history.isRefused(ranges) {
		return nil
	}
	g, err := v.job.lowerRanges(ranges, r)
	if err != nil {
		v.explain(err)
		pinned, is := errors.AsType[*pinnedError](err)
		if !is || inputs == nil {
			return nil
		}
		for _, a := range pinned.axes {
			n := r.Batch
			if shape, given := r.Shapes[a.input]; given {
				n = shape[a.d]
			}
			ranges[a.input][a.d] = serve.Range{Least: n, Most: n}
		}
		return v.general(ranges, r, inputs)
	}
	if err := g.signature.Takes(inputs); inputs != nil && err != nil || len(g.signature.Sizes) == 0 {
		v.job.Logger().Info("compiling for one size", "reason", err)
		return nil
	}
	route := &serve.Route{Signature: g.signature, Specialised: g.Specialised}
	for _, t := range g.Inputs {
		if !slices.Contains(serve.Names(route.Inputs), t.Name()) {
			spec, _ := serve.Describe(t.Name(), t) // Its lengths are sums of sizes.
			if slices.ContainsFunc(v.job.Net.Source.Inputs(), func(in frontend.Input) bool {
				return in.Name == spec.Name && in.Label && v.job.unsettled(in) && ranges[in.Name] == nil
			}) {
				spec = serve.Spec{Name: spec.Name} // Nothing has given it a shape, so any will do.
			}
			route.Ignored = append(route.Ignored, spec)
		}
	}
	part := v.part(g.Graph, r, 0, 1)
	load := part.Load
	part.Load = func(ctx context.Context) (*serve.Program, plan.Executable, error) {
		program, executable, err := load(ctx)
		if v.history.compiled(ranges, err == nil); err != nil && ctx.Err() == nil {
			v.explain(err)
			err = serve.ErrReroute
		}
		return program, executable, err
	}
	route.Parts = []serve.Part{part}
	return route
}

// explain notes why the net is not compiled once for some ranges.
func (v *variants) explain(cause error) {
	v.obstacle.Store(&cause)
	v.job.Logger().Warn("cannot compile for a range", "reason", cause)
}

const eachSize = "each size is compiled by itself: %v"

// request asks for the net with the shapes and values of a call.
func (v *variants) request(inputs serve.Tensors) frontend.Request {
	r := v.job.request(false, v.job.Batch)
	r.Shapes, r.Values = map[string][]int{}, map[string]array.Array{}
	if len(inputs) == 0 {
		maps.Copy(r.Shapes, v.job.Ranges.typicalShapes())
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
	for name, ranges := range v.job.Ranges { // A range may replace a length that the model's file has, and so may a size in it.
		if shape, given := r.Shapes[name]; given && slices.ContainsFunc(ranges, varies) {
			if r.Lengths == nil {
				r.Lengths = map[string]ir.Shape{}
			}
			r.Lengths[name] = ir.Dims(shape...)
		}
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
