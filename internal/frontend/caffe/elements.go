package caffe

func relu(s *source) {
	setUnless(&s.emit("relu").mapping, "slope", s.options.Float("negative_slope", 0), 0)
}

func prelu(s *source) {
	l := s.emit("prelu")
	setUnless(&l.mapping, "per_channel", !s.options.Bool("channel_shared", false), false)
	s.learns(l, "weight", "filler", nil)
}

func elu(s *source) { setUnless(&s.emit("elu").mapping, "alpha", s.options.Float("alpha", 1), 1) }

func power(s *source) {
	l := s.emit("power")
	setUnless(&l.mapping, "exponent", s.options.Float("power", 1), 1)
	setUnless(&l.mapping, "scale", s.options.Float("scale", 1), 1)
	setUnless(&l.mapping, "shift", s.options.Float("shift", 0), 0)
}

func softmax(s *source) { setUnless(&s.emit("softmax").mapping, "axis", s.itemAxis("axis", 1), 0) }

func dropout(s *source) { s.emit("dropout").set("rate", s.options.Float("dropout_ratio", 0.5)) }

func scale(s *source) {
	if len(s.from) == 1 {
		l := s.emit("scale")
		s.require("axis", 1)
		s.require("num_axes", 1)
		s.learns(l, "weight", "filler", nil)
		s.learnsBias(l, false, nil)
		return
	}
	if s.options.Int("axis", 1) != 0 || s.options.Bool("bias_term", false) {
		s.options.Failf("axis", "with two bottoms, only axis: 0 with no bias_term is supported")
	}
	s.options.Ignore("num_axes", "filler", "bias_filler")
	s.emit("gate")
}

func eltwise(s *source) {
	operation, weights := s.options.Enum("operation", "SUM", "PROD", "SUM", "MAX"), s.options.Floats("coeff")
	s.options.Ignore("stable_prod_grad")
	l := s.emit(map[string]string{"PROD": "mul", "SUM": "add", "MAX": "max"}[operation])
	switch {
	case len(weights) == 0:
	case len(weights) != len(s.from) || operation == "PROD":
		s.options.Failf("coeff", "coeff needs the operation SUM, and one number for each of the %d bottoms", len(s.from))
	case operation == "SUM":
		l.set("weights", weights)
	}
}
