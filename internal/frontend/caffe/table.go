package caffe

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/latte/latte/internal/message"
)

// kind is one of Caffe's layer types.
type kind struct {
	old           string // its name in the old layers syntax, if it has one
	options       string // the field that holds its options
	bottoms, tops span
	translate     func(*source)
	isInput       bool
}

// span is a least and a most.
type span [2]int

var (
	none    = span{0, 0}
	one     = span{1, 1}
	two     = span{2, 2}
	several = span{1, math.MaxInt}
)

func feeder(old, options string, translate func(*source)) kind {
	return kind{old, options, none, several, translate, true}
}

func unary(old, options string, translate func(*source)) kind {
	return kind{old, options, one, one, translate, false}
}

// scorer is a loss or a metric, whose top may go unnamed.
func scorer(old, options string, bottoms int, translate func(*source)) kind {
	return kind{old, options, span{bottoms, bottoms}, span{0, 1}, translate, false}
}

// as translates a layer that has no options.
func as(layerType string) func(*source) { return func(s *source) { s.emit(layerType) } }

// kinds holds every supported type. A new one is added here.
var kinds = map[string]kind{
	"Input":      feeder("", "input_param", declared),
	"DummyData":  feeder("DUMMY_DATA", "dummy_data_param", dummyData),
	"Data":       feeder("DATA", "data_param", pictures),
	"ImageData":  feeder("IMAGE_DATA", "image_data_param", pictures),
	"WindowData": feeder("WINDOW_DATA", "window_data_param", pictures),
	"MemoryData": feeder("MEMORY_DATA", "memory_data_param", pictures),
	"HDF5Data":   feeder("HDF5_DATA", "hdf5_data_param", hdf5Data),

	"Convolution":   unary("CONVOLUTION", "convolution_param", convolution("conv")),
	"Deconvolution": unary("DECONVOLUTION", "convolution_param", convolution("conv_transpose")),
	"InnerProduct":  unary("INNER_PRODUCT", "inner_product_param", innerProduct),
	"Pooling":       unary("POOLING", "pooling_param", pooling),
	"LRN":           unary("LRN", "lrn_param", lrn),
	"BatchNorm":     unary("", "batch_norm_param", batchNorm),

	"ReLU":    unary("RELU", "relu_param", relu),
	"PReLU":   unary("", "prelu_param", prelu),
	"ELU":     unary("", "elu_param", elu),
	"Sigmoid": unary("SIGMOID", "sigmoid_param", as("sigmoid")),
	"TanH":    unary("TANH", "tanh_param", as("tanh")),
	"AbsVal":  unary("ABSVAL", "", as("abs")),
	"BNLL":    unary("BNLL", "", as("softplus")),
	"Power":   unary("POWER", "power_param", power),
	"Softmax": unary("SOFTMAX", "softmax_param", softmax),
	"Dropout": unary("DROPOUT", "dropout_param", dropout),
	"Scale":   {options: "scale_param", bottoms: span{1, 2}, tops: one, translate: scale},
	"Eltwise": {old: "ELTWISE", options: "eltwise_param", bottoms: span{2, math.MaxInt}, tops: one, translate: eltwise},

	"Flatten": unary("FLATTEN", "flatten_param", flatten),
	"Reshape": unary("", "reshape_param", reshape),
	"Permute": unary("", "permute_param", permute),
	"Concat":  {old: "CONCAT", options: "concat_param", bottoms: several, tops: one, translate: concat},
	"Crop":    {options: "crop_param", bottoms: two, tops: one, translate: crop},
	"Slice":   {old: "SLICE", options: "slice_param", bottoms: one, tops: several, translate: slice},
	"Split":   {old: "SPLIT", bottoms: one, tops: several, translate: split},
	"Silence": {old: "SILENCE", bottoms: several, tops: none, translate: func(*source) {}},

	"SoftmaxWithLoss":         scorer("SOFTMAX_LOSS", "softmax_param", 2, softmaxLoss),
	"SigmoidCrossEntropyLoss": scorer("SIGMOID_CROSS_ENTROPY_LOSS", "", 2, sigmoidLoss),
	"EuclideanLoss":           scorer("EUCLIDEAN_LOSS", "", 2, euclideanLoss),
	"ContrastiveLoss":         scorer("CONTRASTIVE_LOSS", "contrastive_loss_param", 3, contrastiveLoss),
	"Accuracy":                scorer("ACCURACY", "accuracy_param", 2, accuracy),
}

// modernName returns the present name of a type of the old layers syntax, or the old one if it is not supported.
func modernName(old string) string {
	for name, k := range kinds {
		if k.old == old && old != "" {
			return name
		}
	}
	return old
}

func (s span) String() string {
	switch {
	case s[0] == s[1]:
		return fmt.Sprint(s[0])
	case s[1] == math.MaxInt:
		return fmt.Sprint(s[0], " or more")
	}
	return fmt.Sprint(s[0], " or ", s[1])
}

// checkTypes lists, in one error, every type of the layers that is not supported.
func checkTypes(path string, layers []*source) error {
	var firsts []*source
	counts := map[string]int{}
	for _, l := range layers {
		if l.kind.translate != nil {
			continue
		}
		if counts[l.typeName]++; counts[l.typeName] == 1 {
			firsts = append(firsts, l)
		}
	}
	if len(firsts) == 0 {
		return nil
	}
	known := layerTypes()
	var list strings.Builder
	for _, l := range firsts {
		fmt.Fprintf(&list, "\n  %.60q%s: %d of them, first %.60q on line %d",
			l.typeName, message.DidYouMean(l.typeName, known), counts[l.typeName], l.name, l.Line())
	}
	return fmt.Errorf("%s: the net has layer types that are not supported:%s", path, list.String())
}

// layerTypes returns the names of the supported layer types, sorted.
func layerTypes() []string { return slices.Sorted(maps.Keys(kinds)) }
