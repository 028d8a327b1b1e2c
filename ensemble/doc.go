// Package ensemble describes neural networks: a [Net] of named layers, the
// library of layers, and the means to write new ones.
//
//	var net ensemble.Net
//	net.Input("image", ir.F32, 1, 28, 28)
//	net.Input("label", ir.I64)
//	net.Add("conv", ensemble.Conv{Filters: 20, Kernel: []int{5}})
//	net.Add("", ensemble.ReLU{})
//	net.Add("logits", ensemble.Dense{Units: 10})
//	net.Add("", ensemble.SoftmaxLoss{}).From("logits", "label")
//	net.Output("logits")
//
// A [Layer] is a few index expressions. The compiler derives its gradient and
// its kernels, so a layer of your own is treated just as the built-in ones are.
// [Register] makes it a type for net.yaml.
//
// Shapes in this package's comments start with the batch axis N. Options that
// name an axis count within one item, without the batch; a negative axis counts
// from the last. A list of sizes has one for each spatial axis, or one for all.
// An option that is zero or nil has its default, which is PyTorch's. Layers may
// gain options, so name the fields in their literals, and do not compare them with ==.
package ensemble
