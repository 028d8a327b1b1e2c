// Package latte compiles neural networks to native code, and trains and runs them.
//
// [Load] reads a [Net] from a net.yaml or an ONNX file, and [New] takes one that was built with
// package ensemble. [Net.Compile] makes a [Model] of it, for inference from any number of goroutines:
//
//	net, err := latte.Load("net.yaml", latte.WithWeights("net.safetensors"))
//	...
//	model, err := net.Compile(ctx)
//	...
//	outputs, err := model.Run(ctx, latte.Tensors{"image": latte.NewTensor(pixels, 1, 1, 28, 28)})
//
// A causal net can also be fed a few positions at a time, through a [Stream].
//
// [Net.NewTrainer] makes a [Trainer], which can go through a data set by itself, take the caller's
// batches, or run forward, backward and the update apart, with every value open to view.
//
// Kernels are compiled with the system's C compiler on first use, and cached on disk.
// A Net, a Model and a Trainer hold memory outside the Go heap, so each must be closed.
package latte
