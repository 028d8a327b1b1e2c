package caffe

import "slices"

// sizes reads an option that is given as a list, or else as STEM_h and STEM_w. The result is empty if it is neither.
func (s *source) sizes(field, stem string, otherwise int) []int {
	list := s.options.Ints(field)
	if !s.options.Has(stem+"_h", stem+"_w") {
		return list
	}
	if len(list) > 0 {
		s.options.Failf(field, "give %s, or %s_h and %s_w, but not both", field, stem, stem)
	}
	if otherwise > 0 && s.options.Has(stem+"_h") != s.options.Has(stem+"_w") {
		s.options.Failf("", "%s_h and %s_w must be given together", stem, stem)
	}
	return []int{s.options.Int(stem+"_h", otherwise), s.options.Int(stem+"_w", otherwise)}
}

// setSizes leaves out sizes that are all the default.
func (l *layer) setSizes(key string, sizes []int, usual int) {
	if slices.ContainsFunc(sizes, func(size int) bool { return size != usual }) {
		l.set(key, short(sizes))
	}
}

func (s *source) kernel() []int {
	kernel := s.sizes("kernel_size", "kernel", 1)
	if len(kernel) == 0 {
		s.missing = "kernel_size"
	}
	return kernel
}

func convolution(layerType string) func(*source) {
	return func(s *source) {
		l := s.emit(layerType)
		l.set("filters", s.count("num_output", 0))
		l.set("kernel", short(s.kernel()))
		l.setSizes("stride", s.sizes("stride", "stride", 1), 1)
		l.setSizes("pad", s.sizes("pad", "pad", 0), 0)
		l.setSizes("dilation", s.options.Ints("dilation"), 1)
		setUnless(&l.mapping, "groups", s.count("group", 1), 1)
		s.require("axis", 1)
		s.options.Ignore("force_nd_im2col")
		s.learnsProduct(l)
	}
}

func innerProduct(s *source) {
	axis := s.options.Int("axis", 1)
	if axis != 1 && axis != -1 { // The axes from that one on make each vector.
		vectors := s.add(s.net.claim(s.title()+"_input"), "reshape", s.from)
		vectors.set("shape", append(s.keptAxes(axis), -1))
		s.from = []string{vectors.name}
	}
	l := s.emit("dense")
	l.set("units", s.count("num_output", 0))
	setUnless(&l.mapping, "last_axis", axis != 1, false)
	s.options.Bool("transpose", false) // It says only how the weights are stored, as their own file does too.
	s.learnsProduct(l)
}

func pooling(s *source) {
	method := s.options.Enum("pool", "MAX", "MAX", "AVE", "STOCHASTIC")
	if method == "STOCHASTIC" {
		s.options.Failf("pool", "STOCHASTIC pooling is not supported")
	}
	l := s.emit(map[string]string{"MAX": "max_pool", "AVE": "avg_pool"}[method])
	stride, pad := s.sizes("stride", "stride", 1), s.sizes("pad", "pad", 0)
	if len(stride) == 0 {
		stride = []int{1}
	}
	// ceil_mode is how several forks of Caffe spell round_mode.
	rounding, ceil := s.options.Enum("round_mode", "CEIL", "CEIL", "FLOOR"), s.options.Bool("ceil_mode", true)
	if s.options.Bool("global_pooling", false) {
		if len(s.sizes("kernel_size", "kernel", 1)) > 0 || slices.Max(stride) > 1 || slices.Max(append(pad, 0)) > 0 {
			s.options.Failf("global_pooling", "global pooling takes no kernel, stride or pad")
		}
		l.set("global", true)
		return
	}
	kernel := s.kernel()
	l.set("kernel", short(kernel))
	l.set("stride", short(stride))
	l.setSizes("pad", pad, 0)
	switch {
	case rounding == "FLOOR" || !ceil || len(kernel) == 0:
	case slices.Max(stride) > slices.Min(kernel): // Only then can a window start past the input.
		l.set("keep_empty", true)
	default:
		l.set("ceil", true)
	}
}

func lrn(s *source) {
	within := s.options.Enum("norm_region", "ACROSS_CHANNELS", "ACROSS_CHANNELS", "WITHIN_CHANNEL") == "WITHIN_CHANNEL"
	size, k := s.count("local_size", 5), s.options.Float("k", 1)
	if size%2 == 0 {
		s.options.Failf("local_size", "local_size is %d, but must be odd", size)
	}
	l := s.emit("lrn")
	l.mapping = mapping{{"size", size}, {"alpha", s.options.Float("alpha", 1)}, {"beta", s.options.Float("beta", 0.75)}}
	if within {
		l.kind = "spatial_lrn" // Caffe leaves k out here.
	} else {
		setUnless(&l.mapping, "k", k, 1)
	}
}

func batchNorm(s *source) {
	l := s.emit("batch_norm")
	l.mapping = mapping{{"affine", false}, {"debias", true}, {"momentum", rounded(1 - s.options.Float("moving_average_fraction", 0.999))}}
	setUnless(&l.mapping, "eps", s.options.Float("eps", 1e-5), 1e-5)
	l.frozen = s.options.Bool("use_global_stats", false)
	if !s.tested.Message(s.kind.options).Bool("use_global_stats", true) && s.in[test] {
		l.set("batch_moments", true)
	}
}
