package ensemble

import "github.com/latte/latte/ir"

func init() {
	for name, layer := range map[string]Layer{
		"conv": Conv{}, "conv_transpose": ConvTranspose{}, "dense": Dense{}, "matmul": MatMul{}, "embedding": Embedding{},
		"positions": Positions{}, "attention": Attention{}, "rnn": RNN{}, "lstm": LSTM{}, "gru": GRU{},

		"max_pool": MaxPool{}, "avg_pool": AvgPool{}, "interpolate": Interpolate{}, "flow_warp": FlowWarp{},

		"batch_norm": BatchNorm{}, "layer_norm": LayerNorm{}, "rms_norm": RMSNorm{}, "group_norm": GroupNorm{},
		"lrn": LRN{}, "spatial_lrn": SpatialLRN{},

		"relu": ReLU{}, "prelu": PReLU{}, "elu": ELU{}, "gelu": GELU{}, "silu": SiLU{}, "tanh": Tanh{}, "sigmoid": Sigmoid{},
		"softplus": Softplus{}, "abs": Abs{}, "power": Power{}, "softmax": Softmax{}, "log_softmax": LogSoftmax{},
		"add": Add{}, "mul": Mul{}, "max": Max{}, "gate": Gate{}, "scale": Scale{},
		"dropout": Dropout{}, "identity": Identity{}, "stop_gradient": StopGradient{},

		"concat": Concat{}, "reshape": Reshape{}, "flatten": Flatten{}, "transpose": Transpose{},
		"slice": Slice{}, "chunk": Chunk{}, "crop": Crop{},

		"softmax_loss": SoftmaxLoss{}, "sigmoid_loss": SigmoidLoss{}, "mse_loss": MSELoss{}, "euclidean_loss": EuclideanLoss{},
		"triplet_loss": TripletLoss{}, "contrastive_loss": ContrastiveLoss{}, "accuracy": Accuracy{},

		"import": Import{},
	} {
		Register(name, layer)
	}
}

// optionalParam declares a weight unless it is switched off, and then returns nil.
func optionalParam(s *Scope, wanted *bool, name string, init Init, shape ...int) *ir.Tensor {
	if !orDefault(wanted, true) {
		return nil
	}
	return s.Param(name, init, shape...)
}

func orDefault[T any](option *T, otherwise T) T {
	if option == nil {
		return otherwise
	}
	return *option
}
