// Package frontend is what every front end hands to the compiler: a forward
// program, with the parameters, losses and layers that go with it.
package frontend

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

// Source is a model as it was read, before its shapes are settled.
type Source interface {
	// Inputs describes what the model takes.
	Inputs() []Input
	// Lower builds the forward program. It may be called many times, also at once.
	Lower(Request) (*Graph, error)
	// Close lets go of the model's files. Arrays from Param.Initial end with it.
	Close() error
}

// Input describes one input of a Source.
type Input struct {
	Name  string
	DType ir.DType
	Shape []int // with the batch axis, if there is one; -1 where a size is free
	// Axes is nil, or has a name for each free size that the model gives one. A name is one size in all inputs.
	Axes []string
	// Label says that only losses and metrics read it.
	Label bool
}

// Outliner is a Source that can describe itself without being lowered.
type Outliner interface{ Outline() Outline }

// Outline is what a model gives, does and holds.
type Outline struct {
	// Outputs has a nil Shape where the model does not say what it is.
	Outputs   []Input
	Operators map[string]int
	Weights   []Weight
}

// Weight describes a stored array. Type is that of its elements in the file.
type Weight struct {
	Name, Type string
	Shape      []int
	Bytes      int64
}

// Request settles what a Source leaves open.
type Request struct {
	// Training asks for batch statistics and dropout, and for the updates of running statistics.
	Training bool
	// Unscored says that no loss or metric is wanted, so that a label needs no shape.
	Unscored bool
	// Float is the type of every floating-point input, parameter and value: ir.F32 or ir.F64.
	// With ir.F32, a model that names float64 itself keeps it.
	Float ir.DType
	// Batch is the size of a free first axis of the inputs that Shapes leaves out. 0 means 1.
	Batch int
	// Shapes gives inputs their whole shapes.
	Shapes map[string][]int
	// Lengths does so with axes that have limits, and comes first. Such a graph is for inference.
	Lengths map[string]ir.Shape
	// Values holds inputs' values where the caller has them. A Source looks only
	// at those that decide a shape, and lists them in Graph.Specialised.
	Values map[string]array.Array
}

// ShapeOf returns the shape that r gives an input, if any.
func (r Request) ShapeOf(input string) (shape ir.Shape, given bool) {
	if shape, given = r.Lengths[input]; given {
		return slices.Clone(shape), true
	}
	fixed, given := r.Shapes[input]
	return ir.Dims(fixed...), given
}

// Pinned reports whether lowering has so far taken an axis that varies for one of fixed length.
func (r Request) Pinned() bool {
	for _, shape := range r.Lengths {
		for _, n := range shape {
			if slices.ContainsFunc(n.Sizes(), (*ir.Size).Pinned) {
				return true
			}
		}
	}
	return false
}

// FixedError says why a model cannot be compiled once for a range of sizes.
type FixedError struct{ Layer, Why string }

func (e *FixedError) Error() string { return fmt.Sprintf("layer %q %s", e.Layer, e.Why) }

// Graph is a lowered model.
type Graph struct {
	// Program has the stages, the Updates of running statistics and the Checks. The caller picks its Outputs.
	Program *ir.Program
	Inputs  []*ir.Tensor // in the model's order, under the model's names
	Outputs []ir.Output  // what inference gives
	Params  []*Param
	Loss    *ir.Tensor  // the scalar that training lowers, or nil
	Metrics []ir.Output // scalar means over the batch, such as accuracy
	Layers  []Layer
	// Specialised names the inputs whose values, and not only shapes, the program was built for.
	Specialised []string
	// Warnings name settings of the model that have no effect.
	Warnings []string
}

// Param is a weight or a running statistic. Its tensor's name is the name that it is stored under.
type Param struct {
	Tensor *ir.Tensor
	// Trained is false for statistics and frozen weights.
	Trained bool
	// Rate and Decay multiply the solver's learning rate and weight decay.
	Rate, Decay float64
	// Initial returns the values that the model's file holds, which may map it
	// read-only, or else draws them. The result depends only on the seed and the name.
	Initial func(seed uint64) (array.Array, error)
	// Stored says that Initial returns values from the model's file.
	Stored bool
}

// Layer describes a layer for reports. Its stages have its name in ir.Stage.Layer.
type Layer struct {
	Name, Type string
	From       []string
	Value      *ir.Tensor
	Position   string // such as "net.yaml:12", or empty
	Surrogate  bool   // its gradient differs from its derivative on purpose
	Neuron     string // where the code of an ensemble's neuron is, in the same form
}

// ShapeFlag returns the flag that would settle an input's shape, whose free sizes are -1, with a letter for each of those.
func ShapeFlag(name string, shape []int) string {
	letters := map[int]string{2: "1 N", 3: "1 T N", 4: "1 C H W", 5: "1 C D H W"}
	sizes := strings.Fields(cmp.Or(letters[len(shape)], "1"+strings.Repeat(" N", max(len(shape)-1, 0))))
	for d, size := range shape {
		if size >= 0 {
			sizes[d] = strconv.Itoa(size)
		}
	}
	return "--shape " + name + "=" + strings.Join(sizes, "x")
}
