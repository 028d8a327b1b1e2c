package serve

import (
	"bytes"
	"slices"

	"github.com/latte/latte/internal/data/array"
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

// Route says how to serve every call whose inputs have certain shapes: those that its
// signature takes if that has Sizes, and otherwise those of the call that it was made for.
type Route struct {
	// Signature describes the whole call.
	Signature
	// Ignored describes the inputs that a call may also have, if there are Sizes.
	Ignored []Spec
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

func (r *Route) isGeneral() bool { return len(r.Sizes) > 0 }

func (r *Route) serves(m *Measure, inputs Tensors) bool {
	for name, value := range r.given {
		if t := inputs[name]; value.DType() != t.DType() || !slices.Equal(value.Shape(), t.Shape()) || !bytes.Equal(value.Bytes(), t.Bytes()) {
			return false
		}
	}
	if r.isGeneral() {
		return m.read(&r.Signature, shapesOf(inputs)) == misfit{} && r.ignores(m, inputs)
	}
	for name, t := range inputs {
		if shape, known := r.shapes[name]; !known || !slices.Equal(shape, t.Shape()) {
			return false
		}
	}
	return len(inputs) == len(r.shapes)
}

// ignores reports whether the inputs that are not needed have known names, and shapes that agree with the sizes.
func (r *Route) ignores(m *Measure, inputs Tensors) bool {
	known := len(r.Inputs)
	for i := range r.Ignored {
		spec := &r.Ignored[i]
		t, given := inputs[spec.Name]
		if !given {
			continue
		}
		if known++; spec.Shape != nil && len(t.Shape()) != len(spec.Shape) {
			return false
		}
		for d := range spec.Shape {
			free := spec.Lengths != nil && spec.Lengths[d].Size != "" && r.index(spec.Lengths[d].Size) < 0
			if !free && t.Shape()[d] != spec.length(d, m.Size) {
				return false
			}
		}
	}
	return known == len(inputs)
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

// find prefers a route for the very shapes, and then the oldest, whose ranges are likely the narrowest.
func (all *routes) find(m *Measure, inputs Tensors) *Route {
	var general *Route
	key := shapeKey(inputs)
	for _, route := range *all {
		switch {
		case !route.isGeneral():
			if route.key == key && route.serves(m, inputs) {
				return route
			}
		case general == nil && route.serves(m, inputs):
			general = route
		}
	}
	return general
}

// with adds a route. It makes room by dropping the oldest for exact shapes, which is quick to make again.
func (all *routes) with(route *Route) *routes {
	kept := slices.DeleteFunc(slices.Clone(*all), func(r *Route) bool { return r.isGeneral() && r.Parts[0].runner == route.Parts[0].runner })
	if oldest := slices.IndexFunc(kept, func(r *Route) bool { return !r.isGeneral() }); oldest >= 0 && len(kept) >= maxRoutes {
		kept = slices.Delete(kept, oldest, oldest+1)
	}
	return new(append(kept, route))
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

// run binds the part's share of each array to a session, and runs it.
func (p *Part) run(s *Session, m *Measure, inputs, outputs Tensors) error {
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
	if err := s.setSizes(m.Size); err != nil {
		return err
	}
	if err := s.Step(); err != nil {
		return err
	}
	size := func(name string) int { return max(m.Size(name), s.Size(name)) }
	for i := range m.of.Outputs {
		if spec := &m.of.Outputs[i]; spec.Counted {
			if !spec.holds(Array(outputs[spec.Name]), size) {
				outputs[spec.Name] = Tensor(array.New(spec.DType, spec.At(size)...))
			}
			copy(outputs[spec.Name].Bytes(), s.bound[s.program.Plan.Find(plan.Output, spec.Name)])
		}
	}
	return nil
}
