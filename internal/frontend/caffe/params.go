package caffe

import (
	"slices"
)

// weighted lists the types whose layers may have weights in a .caffemodel.
var weighted = []string{"Convolution", "Deconvolution", "InnerProduct", "BatchNorm", "PReLU", "Scale"}

// parameter is one of a layer's blobs.
type parameter struct {
	layer, name string
	init        any      // nil keeps the layer's own
	rate, decay *float64 // nil if they were not given
	owner       *parameter
}

// learns adds a parameter to a layer, with the filler in a field of its options.
func (s *source) learns(l *layer, name, filler string, otherwise any) {
	p := &parameter{layer: l.name, name: name, init: otherwise}
	if s.options.Has(filler) {
		p.init = initOf(s.options.Message(filler))
	}
	l.params = append(l.params, p)
}

// learnsProduct adds the parameters of a convolution or an inner product, which Caffe starts at 0.
func (s *source) learnsProduct(l *layer) {
	s.learns(l, "weight", "weight_filler", 0)
	s.learnsBias(l, true, 0)
}

func (s *source) learnsBias(l *layer, byDefault bool, otherwise any) {
	if s.options.Bool("bias_term", byDefault) {
		s.learns(l, "bias", "bias_filler", otherwise)
		return
	}
	s.options.Ignore("bias_filler")
	l.set("bias", false)
}

// initOf translates a FillerParameter.
func initOf(filler *textMessage) any {
	value, low, high := filler.Float("value", 0), filler.Float("min", 0), filler.Float("max", 1)
	normal := mapping{{"type", "normal"}}
	setUnless(&normal, "mean", filler.Float("mean", 0), 0)
	normal.set("std", filler.Float("std", 1))
	setUnless(&normal, "sparse", filler.Int("sparse", -1), -1)
	fan := map[string]string{"FAN_IN": "in", "FAN_OUT": "out", "AVERAGE": "mean"}[filler.Enum("variance_norm", "FAN_IN", "FAN_IN", "FAN_OUT", "AVERAGE")]
	switch name := filler.String("type"); name {
	case "", "constant":
		return value
	case "uniform":
		return mapping{{"type", "uniform"}, {"low", low}, {"high", high}}
	case "gaussian":
		return normal
	case "xavier":
		return mapping{{"type", "xavier"}, {"fan", fan}}
	case "msra":
		return mapping{{"type", "kaiming"}, {"fan", fan}}
	case "bilinear":
		return name
	default:
		filler.Failf("type", "filler type %.60q is not supported: use constant, uniform, gaussian, xavier, msra or bilinear", name)
	}
	return nil
}

// spec is a ParamSpec.
type spec struct {
	name        string
	rate, decay *float64
}

func (s *source) specs() (specs []spec) {
	if !s.old {
		for _, m := range s.Messages("param") {
			m.Ignore("share_mode")
			specs = append(specs, spec{m.String("name"), optional(m, "lr_mult"), optional(m, "decay_mult")})
		}
		return specs
	}
	names, rates, decays := s.Strings("param"), s.Floats("blobs_lr"), s.Floats("weight_decay")
	specs = make([]spec, max(len(names), len(rates), len(decays)))
	for i, name := range names {
		specs[i].name = name
	}
	for i := range rates {
		specs[i].rate = &rates[i]
	}
	for i := range decays {
		specs[i].decay = &decays[i]
	}
	return specs
}

func optional(m *textMessage, field string) *float64 {
	if !m.Has(field) {
		return nil
	}
	return new(m.Float(field, 0))
}

// finishParams gives the layer's parameters their factors and owners. BatchNorm's blobs are statistics, which take no factors.
func (s *source) finishParams() {
	var params []*parameter
	if len(s.made) > 0 {
		params = s.made[0].params
	}
	for i, given := range s.specs() {
		switch {
		case s.typeName == "BatchNorm":
			s.checkUnshared(given.name)
		case i >= len(params):
			s.Failf("param", "it has settings for %d or more parameters, but only %d parameters", i+1, len(params))
		default:
			params[i].rate, params[i].decay = given.rate, given.decay
			s.share(params[i], given.name)
		}
	}
}

func (s *source) checkUnshared(name string) {
	if name != "" && s.net.shared[name] != nil {
		s.Failf("param", "sharing the running statistics %q is not supported", name)
	}
	s.net.shared[name] = &parameter{}
}

// share ties a parameter to the first that has its name. As in Caffe, either may give their factors.
func (s *source) share(p *parameter, name string) {
	switch owner := s.net.shared[name]; {
	case name == "":
	case owner == nil:
		s.net.shared[name] = p
	default:
		p.owner = owner
		owner.rate, owner.decay = s.agree("lr_mult", owner.rate, p.rate), s.agree("decay_mult", owner.decay, p.decay)
	}
}

func (s *source) agree(field string, owners, own *float64) *float64 {
	if owners == nil {
		return own
	}
	if own != nil && *own != *owners {
		s.Failf("param", "a shared parameter has %s %v here, but %v in an earlier layer", field, *own, *owners)
	}
	return owners
}

// settings returns the keys that speak of the layer's parameters.
func (l *layer) settings() (keys mapping) {
	var init, rate, decay, tie mapping
	var frozen []string
	for _, p := range l.params {
		if p.owner != nil {
			tie.set(p.name, p.owner.layer+"."+p.owner.name)
			continue
		}
		if p.init != nil {
			init.set(p.name, p.init)
		}
		if p.rate != nil && *p.rate == 0 {
			frozen = append(frozen, p.name)
			continue
		}
		if p.rate != nil {
			setUnless(&rate, p.name, *p.rate, 1)
		}
		if p.decay != nil {
			setUnless(&decay, p.name, *p.decay, 1)
		}
	}
	keys = mapping{{"init", init}, {"rate_factor", rate}, {"decay_factor", decay}, {"tie", tie}}
	keys = slices.DeleteFunc(keys, func(p pair) bool { return len(p.value.(mapping)) == 0 })
	if l.frozen {
		keys.set("frozen", true)
	} else if len(frozen) > 0 {
		keys.set("frozen", frozen)
	}
	return keys
}
