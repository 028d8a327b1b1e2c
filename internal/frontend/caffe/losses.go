package caffe

// score adds a loss or a metric of the prediction in the first bottom.
func (s *source) score(layerType string) *layer {
	s.scores, s.bottoms[0].scored = true, true
	for _, b := range s.bottoms[1:] {
		b.read = b.read || s.in[test]
	}
	return s.emit(layerType)
}

// loss is score for a layer that training lowers, unless only the test net has it.
func (s *source) loss(layerType string) *layer {
	l := s.score(layerType)
	if !s.in[train] {
		s.weight = 0
	}
	setUnless(&l.mapping, "loss_weight", s.weight, 1)
	return l
}

// classes makes integers of an input that holds the labels of classes. Caffe keeps them as floats.
func (s *source) classes() {
	s.require("axis", 1)
	if in := s.net.fed[s.from[1]]; in != nil {
		in.labels = true
	}
}

// normalization returns what a LossParameter divides the sum of the losses by.
func (s *source) normalization(otherwise string) string {
	options := s.Message("loss_param")
	if options.Has("normalize") {
		otherwise = map[bool]string{true: "VALID", false: "BATCH_SIZE"}[options.Bool("normalize", true)]
	}
	return options.Enum("normalization", otherwise, "FULL", "VALID", "BATCH_SIZE", "NONE")
}

func softmaxLoss(s *source) {
	l, options := s.loss("softmax_loss"), s.Message("loss_param")
	s.classes()
	ignores := options.Has("ignore_label")
	if ignores {
		l.set("ignore", options.Int("ignore_label", 0))
	}
	if by := s.normalization("VALID"); by != "VALID" && (by != "FULL" || ignores) {
		options.Failf("", "normalization %s is not supported: use VALID, and scale the learning rate", by)
	}
}

func sigmoidLoss(s *source) {
	l, by := s.loss("sigmoid_loss"), s.normalization("BATCH_SIZE")
	if by == "NONE" {
		s.Failf("loss_param", "normalization NONE is not supported: use BATCH_SIZE, and scale the learning rate")
	}
	setUnless(&l.mapping, "sum", by == "BATCH_SIZE", false)
}

func euclideanLoss(s *source) {
	s.loss("euclidean_loss")
	s.Ignore("loss_param") // As Caffe does.
}

func contrastiveLoss(s *source) {
	l := s.loss("contrastive_loss")
	setUnless(&l.mapping, "margin", s.options.Float("margin", 1), 1)
	setUnless(&l.mapping, "squared", s.options.Bool("legacy_version", false), false)
	s.bottoms[1].scored, s.bottoms[1].read = true, false
}

func accuracy(s *source) {
	setUnless(&s.score("accuracy").mapping, "top_k", s.count("top_k", 1), 1)
	s.classes()
}
