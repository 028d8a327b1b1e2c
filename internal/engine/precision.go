package engine

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
)

// weightBits holds the precisions that quantise a float model, with the width of a weight in each.
var weightBits = map[string]int{"int8": 8, "int4": 4}

// quantises reports whether the target rounds weights to integers.
func (t *Target) quantises() bool { return weightBits[t.Precision] > 0 }

// mayTrain returns an error unless the job's precision has gradients.
func (j *Job) mayTrain() error {
	if j.Target.quantises() {
		return j.Net.Errorf("the precision %s is for inference only: train in fp32, and then run the result in %[1]s", j.Target.Precision)
	}
	return nil
}

// quantised returns p with its weights rounded as the precision asks, and the tensors that then stand for those. It does not change p.
func (j *Job) quantised(p *ir.Program) (_ *ir.Program, stored []*ir.Tensor, _ error) {
	if !j.Target.quantises() {
		return p, nil, nil
	}
	if len(p.Updates) > 0 {
		return nil, nil, j.mayTrain()
	}
	isKept, err := j.floatLayers(p)
	if err != nil {
		return nil, nil, err
	}
	q := *p
	return &q, passes.Quantise(&q, weightBits[j.Target.Precision], func(layer string) bool { return !isKept(layer) }), nil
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
