package caffe

// Message is a parsed prototxt.
type Message = textMessage

// The parts of Read that tests of the whole translation need.
var (
	ParsePrototxt = parsePrototxt
	Translate     = translateNet
	Types         = layerTypes
)
