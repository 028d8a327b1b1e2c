package serve

import (
	"bytes"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/tensor"
)

// Tensors is a call's inputs or outputs, by name.
type Tensors = map[string]tensor.Tensor

// Array returns the array that t refers to.
func Array(t tensor.Tensor) array.Array {
	return array.Array{DType: t.DType(), Shape: t.Shape(), Data: t.Bytes()}
}

// Tensor returns a as a Tensor. It panics if a's data does not fit its shape.
func Tensor(a array.Array) tensor.Tensor {
	t, err := tensor.FromBytes(a.DType, a.Data, a.Shape...)
	if err != nil {
		panic(err)
	}
	return t
}

// Route says how to serve every call whose inputs have certain shapes.
type Route struct {
	// Inputs and Outputs describe the whole call.
	Inputs, Outputs []Spec
	// Specialised names the inputs whose values the route depends on too.
	Specialised []string
	Parts       []Part

	key    uint64
	shapes map[string][]int // of the call that the route was made for
	given  Tensors          // its specialised inputs
}

// Part is one run of a variant. Where the variant's buffer is smaller than the call's
// array, it takes the items from First on, out of Items in all.
type Part struct {
	// Variant tells it from the source's others, and Load is called if the model lacks it.
	Variant      string
	Load         Loader
	First, Items int

	runner *runner
}

// Split covers a batch with runs of the given sizes, which fall from first to last and
// include one that is no larger than the batch. The last run may repeat a few items,
// which is cheaper than many small runs. It calls run with each one's size and first item.
func Split(items int, sizes []int, run func(size, first int)) {
	for done := 0; done < items; {
		left, size := items-done, 0
		for _, size = range sizes {
			if size <= left || size <= items && (size-left)*8 <= items {
				break
			}
		}
		run(size, min(done, items-size))
		done += size
	}
}

// remember records the shapes of a call, and the values that matter.
func (r *Route) remember(inputs Tensors) {
	r.key, r.shapes, r.given = shapeKey(inputs), map[string][]int{}, Tensors{}
	for name, t := range inputs {
		r.shapes[name] = t.Shape()
		if slices.Contains(r.Specialised, name) {
			r.given[name] = Tensor(Array(t).Clone())
		}
	}
}

func (r *Route) serves(inputs Tensors) bool {
	for name, t := range inputs {
		if shape, known := r.shapes[name]; !known || !slices.Equal(shape, t.Shape()) {
			return false
		}
		if value, fixed := r.given[name]; fixed && (value.DType() != t.DType() || !bytes.Equal(value.Bytes(), t.Bytes())) {
			return false
		}
	}
	return len(inputs) == len(r.shapes)
}

func (r *Route) ready() bool {
	for i := range r.Parts {
		if !r.Parts[i].runner.loaded.Load() {
			return false
		}
	}
	return true
}

// routes is a model's, the oldest first. It is never changed.
type routes []*Route

func (all *routes) find(inputs Tensors) *Route {
	key := shapeKey(inputs)
	for _, route := range *all {
		if route.key == key && route.serves(inputs) {
			return route
		}
	}
	return nil
}

// with adds a route, and makes room for it. Those that it drops are quick to make again.
func (all *routes) with(route *Route) *routes {
	return new(append(slices.Clone((*all)[max(0, len(*all)+1-maxRoutes):]), route))
}

// within leaves the routes that need only these variants.
func (all *routes) within(runners map[string]*runner) *routes {
	lost := func(p Part) bool { return runners[p.Variant] != p.runner }
	return new(slices.DeleteFunc(slices.Clone(*all), func(r *Route) bool { return slices.ContainsFunc(r.Parts, lost) }))
}

// shapeKey is equal for calls with equal shapes, whatever the order of the map.
func shapeKey(inputs Tensors) (key uint64) {
	for _, t := range inputs {
		hash := uint64(1)
		for _, size := range t.Shape() {
			hash = (hash ^ uint64(size)) * 0x100000001b3
		}
		key += hash
	}
	return key
}

// bind attaches the part's share of each array to a session.
func (p *Part) bind(s *Session, inputs, outputs Tensors) error {
	for _, index := range p.runner.ports {
		buffer, arrays := &s.program.Plan.Buffers[index], inputs
		if buffer.Space == plan.Output {
			arrays = outputs
		}
		memory := arrays[buffer.Name].Bytes()
		if int64(len(memory)) > buffer.Bytes {
			memory = memory[len(memory)/p.Items*p.First:][:buffer.Bytes]
		}
		if err := s.Bind(index, memory); err != nil {
			return err
		}
	}
	return nil
}

// ports returns the buffers that a caller's arrays are bound to.
func (p *Program) ports() []int {
	var ports []int
	for index, buffer := range p.Plan.Buffers {
		checked := slices.ContainsFunc(p.Checks, func(c Check) bool { return c.Buffer == index })
		if buffer.Space == plan.Input && buffer.Name != ir.SeedInput || buffer.Space == plan.Output && !checked {
			ports = append(ports, index)
		}
	}
	return ports
}
