package engine

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
)

// integerBits holds the precisions that round weights to integers, with their widths.
var integerBits = map[string]int{"int8": 8, "int4": 4}

// weightBits returns the width that inference rounds the weights to before it is compiled, or 0. A GPU's bf16 is its back end's business.
func (t *Target) weightBits() int {
	if t.Name == "c" && t.Precision == "bf16" {
		return 16
	}
	return integerBits[t.Precision]
}

// mayTrain returns an error unless the job's precision has gradients.
func (j *Job) mayTrain() error {
	if integerBits[j.Target.Precision] > 0 {
		return j.Net.Errorf("the precision %s is for inference only: train in fp32, and then run the result in %[1]s", j.Target.Precision)
	}
	if j.Target.weightBits() > 0 {
		j.Warnf("a CPU trains in fp32: its %s is for inference", j.Target.Precision)
	}
	return nil
}

// quantised returns p with its weights rounded as the precision asks, and the tensors that then stand for those. It does not change p.
// Weights that a step updates stay as they are.
func (j *Job) quantised(p *ir.Program) (_ *ir.Program, stored []*ir.Tensor, _ error) {
	if j.Target.weightBits() == 0 || len(p.Updates) > 0 {
		return p, nil, nil
	}
	isKept, err := j.floatLayers(p)
	if err != nil {
		return nil, nil, err
	}
	q := *p
	return &q, passes.Quantise(&q, j.Target.weightBits(), func(layer string) bool { return !isKept(layer) }), nil
}

// floatLayers returns a test for the layers that the caller keeps in float. Each of the caller's names must be that of some layer.
func (j *Job) floatLayers(p *ir.Program) (func(layer string) bool, error) {
	var layers []string
	for _, s := range p.Stages {
		layers = append(layers, s.Layer)
	}
	layers = slices.Compact(layers)
	patterns := make([]*regexp.Regexp, len(j.FloatLayers))
	for n, name := range j.FloatLayers {
		var err error
		patterns[n], err = regexp.Compile(fmt.Sprintf("^(?s:%s)$", strings.ReplaceAll(regexp.QuoteMeta(name), `\*`, ".*")))
		if err != nil || !slices.ContainsFunc(layers, patterns[n].MatchString) {
			return nil, j.Net.Errorf("has no layer %q to keep in float%s", name, message.DidYouMean(name, layers))
		}
	}
	return func(layer string) bool {
		return slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(layer) })
	}, nil
}

// warnOfNoGain says so if the target has no faster arithmetic for the precision that the caller chose.
func (j *Job) warnOfNoGain() {
	const noticeable = 1.2
	bits := j.Target.weightBits()
	if bits == 0 {
		if len(j.FloatLayers) > 0 {
			j.Warnf("the precision %s rounds no layer's weights, so there is none to keep in float", j.Target.Precision)
		}
		return
	}
	if m := j.Target.Backend.Multiplier(nil); !j.Elsewhere && (m.MaxRows > 0 || m.Speedup(bits) < noticeable) {
		j.Warnf("on %s the precision %s is faster only where each weight is used once or twice, as in generating text", j.Target.Hardware, j.Target.Precision)
	}
}

// roundings holds the codes and scales that have been computed, by the text of the program that did. The programs of a bundle mostly round alike.
type roundings map[string]map[string]array.Array

// roundNow rounds g's weights as the precision asks, and makes the results constants. A bundle then needs no float of them.
func (j *Job) roundNow(ctx context.Context, g *frontend.Graph, done roundings) error {
	p, stored, err := j.quantised(g.Program)
	if err != nil || len(stored) == 0 {
		return err
	}
	// What a step adds to a stream's state counts as a result, and would keep the whole net alive.
	rounding := &ir.Program{Stages: slices.DeleteFunc(slices.Clone(p.Stages), func(s *ir.Stage) bool { return s.Kind == ir.Append })}
	for n, t := range stored {
		rounding.Outputs = append(rounding.Outputs, ir.Output{Name: strconv.Itoa(n), Tensor: t})
	}
	passes.DeadCode(rounding)
	text := rounding.String()
	if done[text] == nil {
		if done[text], err = j.compute(ctx, g, rounding); err != nil {
			return err
		}
	}
	constants := map[*ir.Tensor]*ir.Tensor{}
	for n, t := range stored {
		constants[t] = ir.NewConstant(t.Name(), t.DType(), done[text][strconv.Itoa(n)].Data, t.Shape()...)
	}
	passes.Redirect(p, constants)
	*g.Program = *p
	return nil
}

// compute returns the outputs of a program that reads only g's parameters, with none of those rounded.
func (j *Job) compute(ctx context.Context, g *frontend.Graph, p *ir.Program) (_ map[string]array.Array, err error) {
	needed := passes.Needed(p)
	params, err := j.values(g, func(param *frontend.Param) bool { return needed[param.Tensor] }, true)
	if err != nil {
		return nil, err
	}
	exact := *j
	exact.FloatLayers = []string{"*"}
	r, err := exact.Load(ctx, p, compiler.Options{})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	if err := r.SetUp(params); err != nil {
		return nil, err
	}
	return r.Outputs, r.Session.Run(r.Plan.Step())
}
