// Package passes transforms programs of stages. Differentiate derives gradients. Each other pass has a file of its
// own, keeps the outputs and updates within rounding, and changes no stage in place. Package compiler has their order.
//
// The examples are written as ir.Program prints: y[i<4] = sum(k<3) x[i, k] has an axis i of 4, and sums over k.
package passes
