// Package ir is lattec's intermediate representation. A [Program] is a list of
// stages, and each [Stage] defines one [Tensor] by an index expression:
//
//	out[i...] = reduce over k... of an expression
//
// Shapes are constants. Subscripts are affine in the stage's variables, with
// division and remainder by constants, or they depend on data. A read outside
// a tensor gives a fill value, so no stage can reach stray memory.
//
// Layers are written with a [Builder]. A matrix product is
//
//	b.Reduce("c", ir.Sum, []int{m, n}, []int{k}, func(i, k []ir.Index) *ir.Expr {
//		return x.At(i[0], k[0]).Mul(w.At(k[0], i[1]))
//	})
//
// Tensors, expressions and indices never change once made. The [Evaluator]
// gives a program its meaning, in float64.
//
// The public package ir has aliases of DType, Reducer, Tensor, Index and Expr. The methods that it lists are promised.
package ir
