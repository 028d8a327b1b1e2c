package serve

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/ir"
)

// Signature describes the calls that a program takes, and what it gives for them.
type Signature struct {
	// Inputs holds those that the outputs depend on.
	Inputs  []Spec `json:"inputs"`
	Outputs []Spec `json:"outputs"`
	// Sizes holds those that a call gives. Each is the length of some axis of the Inputs.
	Sizes        []Size        `json:"sizes,omitempty"`
	Requirements []Requirement `json:"requirements,omitempty"`
}

// Size is a number that differs from call to call. Name is that of the Input buffer that holds it, if a kernel needs it.
type Size struct {
	Name string `json:"name"`
	Range
	// Typical is the value that the kernels were scheduled for.
	Typical int `json:"typical"`
}

// Range is the numbers from Least to Most, with both.
type Range struct {
	Least int `json:"least"`
	Most  int `json:"most"`
}

// Contains reports whether n is in r.
func (r Range) Contains(n int) bool { return r.Least <= n && n <= r.Most }

// String writes r as the --shape flag does.
func (r Range) String() string {
	if r.Least == r.Most {
		return strconv.Itoa(r.Least)
	}
	return fmt.Sprintf("%d..%d", r.Least, r.Most)
}

// RangesText writes a shape as in "1x3x8..200".
func RangesText(shape []Range) string {
	if len(shape) == 0 {
		return "scalar"
	}
	words := make([]string, len(shape))
	for d, r := range shape {
		words[d] = r.String()
	}
	return strings.Join(words, "x")
}

// OutOfRange returns the error for an input whose shape is not among those that are allowed.
func OutOfRange(input string, shape []int, allowed []Range) error {
	text := strings.ReplaceAll(RangesText(allowed), Range{0, MaxPositions}.String(), "N") // the positions of a feed
	return BadInputf("input %q has shape %v, which is outside the range %s", input, shape, text)
}

// Requirement is an ir.Requirement as plain data.
type Requirement struct {
	Margin Formula `json:"margin"`
	// Text says what holds when the margin is not negative, and where.
	Text string `json:"text"`
}

// Spec is the type and shape of a named array.
type Spec struct {
	Name  string   `json:"name"`
	DType ir.DType `json:"dtype"`
	Shape []int    `json:"shape"`
	// Lengths is the shape as a function of the sizes, if it depends on any. Shape then has the most that each can be.
	Lengths []Formula `json:"lengths,omitempty"`
	// Counted says that the program computes some of those sizes, so that the shape is known only after a run.
	Counted bool `json:"counted,omitempty"`
}

// SpecOf describes a tensor of fixed shape under a name.
func SpecOf(name string, t *ir.Tensor) Spec {
	return Spec{Name: name, DType: t.DType(), Shape: t.Lengths().Extents()}
}

// Describe is SpecOf for a tensor whose axes may have limits.
func Describe(name string, t *ir.Tensor) (Spec, error) {
	spec := SpecOf(name, t)
	if !t.IsLimited() {
		return spec, nil
	}
	spec.Counted = slices.ContainsFunc(t.Sizes(), func(s *ir.Size) bool { return s.Tensor().Role() == ir.Computed })
	for _, n := range t.Lengths() {
		length, err := FormulaOf(n)
		if err != nil {
			return spec, fmt.Errorf("%q: %w", name, err)
		}
		spec.Lengths = append(spec.Lengths, length)
	}
	return spec, nil
}

// Names returns those of specs, in order.
func Names(specs []Spec) []string {
	names := make([]string, len(specs))
	for i, spec := range specs {
		names[i] = spec.Name
	}
	return names
}

// Open returns the shape with -1 for each length that varies.
func (s *Spec) Open() []int {
	shape := append([]int{}, s.Shape...)
	for d := range s.Lengths {
		if !s.Lengths[d].IsFixed() {
			shape[d] = -1
		}
	}
	return shape
}

func (s *Spec) length(axis int, size func(string) int) int {
	if s.Lengths == nil {
		return s.Shape[axis]
	}
	return max(s.Lengths[axis].At(size), 0)
}

// At returns the shape at some sizes.
func (s *Spec) At(size func(string) int) []int {
	shape := make([]int, len(s.Shape))
	for d := range shape {
		shape[d] = s.length(d, size)
	}
	return shape
}

// has reports whether that is shape, and allocates nothing.
func (s *Spec) has(shape []int, size func(string) int) bool {
	if len(shape) != len(s.Shape) {
		return false
	}
	for d, n := range shape {
		if n != s.length(d, size) {
			return false
		}
	}
	return true
}

// elements returns how many there are at some sizes.
func (s *Spec) elements(size func(string) int) int {
	count := 1
	for d := range s.Shape {
		count *= s.length(d, size)
	}
	return count
}

// Ranges returns the lengths that each axis of an input may have, whatever those of the others.
func (g *Signature) Ranges(input *Spec) []Range {
	ranges := make([]Range, len(input.Shape))
	for d, most := range input.Shape {
		least := input.length(d, func(name string) int { return g.Sizes[g.index(name)].Least })
		if input.Lengths != nil && input.Lengths[d].Size != "" {
			most = g.Sizes[g.index(input.Lengths[d].Size)].Most
		}
		ranges[d] = Range{least, most}
	}
	return ranges
}

func (g *Signature) index(size string) int {
	for i := range g.Sizes {
		if g.Sizes[i].Name == size {
			return i
		}
	}
	return -1
}

// Measure holds the sizes of one call. It keeps its memory from call to call.
type Measure struct {
	of     *Signature
	values []int
}

// Size returns the value of one, or -1 if the call does not give it.
func (m *Measure) Size(name string) int {
	if i := m.of.index(name); i >= 0 {
		return m.values[i]
	}
	return -1
}

// misfit is what keeps a program from taking a call, in a form that costs no allocation. Its zero value is nothing.
type misfit struct {
	input       *Spec
	requirement *Requirement
}

// read takes the sizes from the shapes of a call, each from the first axis that has it, and tests them.
// Kernels trust the sizes, so this is all that keeps them within their buffers.
func (m *Measure) read(g *Signature, shapeOf func(input string) ([]int, bool)) misfit {
	m.of, m.values = g, m.values[:0]
	for range g.Sizes {
		m.values = append(m.values, -1)
	}
	for i := range g.Inputs {
		input := &g.Inputs[i]
		shape, given := shapeOf(input.Name)
		if !given || len(shape) != len(input.Shape) {
			return misfit{input: input}
		}
		for d := range input.Lengths {
			if at := g.index(input.Lengths[d].Size); at >= 0 && m.values[at] < 0 {
				if m.values[at] = shape[d]; !g.Sizes[at].Contains(shape[d]) {
					return misfit{input: input}
				}
			}
		}
	}
	for i := range g.Inputs {
		if shape, _ := shapeOf(g.Inputs[i].Name); !g.Inputs[i].has(shape, m.Size) {
			return misfit{input: &g.Inputs[i]}
		}
	}
	for i := range g.Requirements {
		if g.Requirements[i].Margin.At(m.Size) < 0 {
			return misfit{requirement: &g.Requirements[i]}
		}
	}
	return misfit{}
}

// Read measures a call, or says why the program does not take it.
func (m *Measure) Read(g *Signature, shapeOf func(input string) ([]int, bool)) error {
	problem := m.read(g, shapeOf)
	if problem.requirement != nil {
		var shapes []string
		for _, input := range g.Inputs {
			shape, _ := shapeOf(input.Name)
			shapes = append(shapes, fmt.Sprintf("%q %v", input.Name, shape))
		}
		return BadInputf("the shapes %s are not among those that were compiled for, with which %s", strings.Join(shapes, ", "), problem.requirement.Text)
	}
	if problem.input == nil {
		return nil
	}
	name, ranges := problem.input.Name, g.Ranges(problem.input)
	switch shape, given := shapeOf(name); {
	case !given:
		return MissingInput(name)
	case problem.input.Lengths == nil:
		return BadInputf("input %q has shape %v, but needs %v", name, shape, problem.input.Shape)
	case !slices.EqualFunc(ranges, shape, Range.Contains) || slices.Contains(m.values, -1):
		return OutOfRange(name, shape, ranges)
	default:
		return BadInputf("input %q has shape %v, but needs %v to agree with the other sizes", name, shape, problem.input.At(m.Size))
	}
}

// MeasureNear measures a call that has some shapes, and otherwise the typical sizes.
func (g *Signature) MeasureNear(shapes map[string][]int) (*Measure, error) {
	sizes := map[string]int{}
	for _, size := range g.Sizes {
		sizes[size.Name] = size.Typical
	}
	for _, input := range g.Inputs {
		for d, n := range shapes[input.Name][:min(len(shapes[input.Name]), len(input.Lengths))] {
			sizes[input.Lengths[d].Size] = n
		}
	}
	m := &Measure{}
	return m, m.Read(g, func(name string) ([]int, bool) {
		if shape, given := shapes[name]; given {
			return shape, true
		}
		return g.Inputs[slices.Index(Names(g.Inputs), name)].At(func(size string) int { return sizes[size] }), true
	})
}

// valid reports whether a signature that was read from a file can be used.
func (g *Signature) valid() bool {
	for _, spec := range slices.Concat(g.Inputs, g.Outputs) {
		if spec.Lengths != nil && (len(spec.Lengths) != len(spec.Shape) || !allValid(spec.Lengths)) {
			return false
		}
	}
	known := true
	for _, input := range g.Inputs {
		input.At(func(name string) int { known = known && g.index(name) >= 0; return 0 })
	}
	return known && !slices.ContainsFunc(g.Requirements, func(r Requirement) bool { return !r.Margin.valid() })
}
