package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/serve"
)

// This file lowers a net once for ranges of sizes. It gives each axis that varies a size, one for all that have a name,
// and then ties the sizes that the net turns out to need equal:
//
//	ids: 1 x 1..40     past: 1 x 0..500 x 64     mask: 1 x 1..540       as declared
//	ids: 1 x n0        past: 1 x n1 x 64         mask: 1 x n2           lowered, which requires n2 = n0 + n1
//	ids: 1 x n0        past: 1 x n1 x 64         mask: 1 x (n0 + n1)    lowered again, with fewer guards

// Ranges gives some inputs the lengths that each of their axes may have.
type Ranges map[string][]serve.Range

// String writes r as --shape flags do.
func (r Ranges) String() string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(r)) {
		words = append(words, name+"="+serve.RangesText(r[name]))
	}
	return strings.Join(words, " ")
}

func varies(r serve.Range) bool { return r.Least < r.Most }

func (r Ranges) vary() bool {
	return slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(r))...), varies)
}

func exactly(shape []int) []serve.Range {
	ranges := make([]serve.Range, len(shape))
	for d, n := range shape {
		ranges[d] = serve.Range{Least: n, Most: n}
	}
	return ranges
}

// typical returns the size that stands for one of r's ranges. A tile that suits a large size costs a small one little, so a length, or
// the area of an image, is at least a quarter of its bound. It is a multiple of 32 if it can be, which nets that halve an image need.
func (r Ranges) typical(axis serve.Range) int {
	shrink := 4
	for _, axes := range r {
		if len(axes) > 2 && len(slices.DeleteFunc(slices.Clone(axes[1:]), func(a serve.Range) bool { return !varies(a) })) > 1 {
			shrink = 2
		}
	}
	n := max(int(math.Sqrt(float64(axis.Least)*float64(axis.Most))), (axis.Most+shrink-1)/shrink, axis.Least)
	if rounded := (n + 31) / 32 * 32; n > 32 && rounded <= axis.Most {
		return rounded
	}
	return n
}

// typicalShapes returns each input's shape at the typical sizes.
func (r Ranges) typicalShapes() map[string][]int {
	shapes := map[string][]int{}
	for name, ranges := range r {
		shapes[name] = []int{}
		for _, axis := range ranges {
			shapes[name] = append(shapes[name], r.typical(axis))
		}
	}
	return shapes
}

// maxLength keeps the products of a few lengths within an int.
const maxLength = math.MaxInt32

// declare completes the job's Ranges with its Shapes, and with the inputs that the names of their axes settle.
func (j *Job) declare() error {
	if len(j.Ranges) == 0 {
		return nil
	}
	if err := CheckInputs(j.Net, j.Ranges); err != nil {
		return err
	}
	declared, named := maps.Clone(j.Ranges), map[string]serve.Range{}
	for name, shape := range j.Shapes {
		declared[name] = exactly(shape)
	}
	inputs := j.Net.Source.Inputs()
	for _, in := range inputs {
		ranges, given := declared[in.Name]
		fits := func(length int, r serve.Range) bool {
			return length < 0 || varies(r) || r.Most == length // The source judges a range.
		}
		if given && in.Shape != nil && !slices.EqualFunc(in.Shape, ranges, fits) {
			return j.Net.Errorf("input %q cannot have the shape %s: the model takes %v, where -1 is any size", in.Name, serve.RangesText(ranges), in.Shape)
		}
		for d, r := range ranges {
			if r.Least < 0 || r.Most < r.Least || r.Most > maxLength {
				return j.Net.Errorf("input %q: %d..%d is no range of sizes", in.Name, r.Least, r.Most)
			}
			if other, met := named[in.Axis(d)]; met && other != r && in.Axis(d) != "" {
				return j.Net.Errorf("the size %q is %s for one axis, but %s for one of input %q", in.Axis(d), other, r, in.Name)
			}
			named[in.Axis(d)] = r
		}
	}
	delete(named, "")
	for _, in := range inputs {
		if _, given := declared[in.Name]; !given {
			if ranges, settled := byNames(in, named, max(j.Batch, 1)); settled {
				declared[in.Name] = ranges
			}
		}
	}
	j.Ranges = declared
	return nil
}

// byNames returns the ranges of an input, if all its open sizes but the batch have names that are known.
func byNames(in frontend.Input, named map[string]serve.Range, batch int) (ranges []serve.Range, settled bool) {
	ranges = exactly(in.Shape)
	for d, n := range in.Shape {
		switch r, known := named[in.Axis(d)]; {
		case n >= 0:
		case known:
			ranges[d] = r
		case d == 0:
			ranges[d] = serve.Range{Least: batch, Most: batch}
		default:
			return nil, false
		}
	}
	return ranges, in.Shape != nil
}

// axis is one of an input's.
type axis struct {
	input string
	d     int
}

// sizing is the choice of sizes for one lowering.
type sizing struct {
	lengths map[string]ir.Shape
	// kept holds the ranges of the sizes that were tied to others.
	kept []keptRange
}

type keptRange struct {
	axis
	serve.Range
}

// newSizing makes the sizes. Axes with one name and one range share theirs, unless call has shapes in which they differ.
func newSizing(inputs []frontend.Input, ranges Ranges, call map[string][]int) *sizing {
	s, shared, count := &sizing{lengths: map[string]ir.Shape{}}, map[string]ir.Index{}, 0
	for _, in := range inputs {
		for d, r := range ranges[in.Name] {
			key := fmt.Sprintf("%q %v", in.Axis(d), r)
			n, met := shared[key]
			if first := s.first(inputs, n); !met || in.Axis(d) == "" || differ(call, first, axis{in.Name, d}) {
				n = ir.NewSize("n"+strconv.Itoa(count), r.Least, r.Most, ranges.typical(r))
				count += len(n.Sizes())
			}
			shared[key], s.lengths[in.Name] = n, append(s.lengths[in.Name], n)
		}
	}
	return s
}

func differ(call map[string][]int, a, b axis) bool {
	return a.d < len(call[a.input]) && b.d < len(call[b.input]) && call[a.input][a.d] != call[b.input][b.d]
}

// first returns the first axis whose length is n.
func (s *sizing) first(inputs []frontend.Input, n ir.Index) axis {
	for _, in := range inputs {
		if d := slices.IndexFunc(s.lengths[in.Name], n.Equal); d >= 0 {
			return axis{in.Name, d}
		}
	}
	return axis{}
}

// pinned returns the axes that lowering has taken for fixed.
func (s *sizing) pinned() (axes []axis) {
	for name, shape := range s.lengths {
		for d, n := range shape {
			if slices.ContainsFunc(n.Sizes(), (*ir.Size).Pinned) {
				axes = append(axes, axis{name, d})
			}
		}
	}
	return axes
}

// tie replaces each size that the requirements make a sum of others, and reports whether there was one.
func (s *sizing) tie(inputs []frontend.Input, requirements []ir.Requirement) bool {
	replaced := map[*ir.Size]ir.Index{}
	substitute := func(n ir.Index) ir.Index {
		for _, size := range n.Sizes() {
			if sum, tied := replaced[size]; tied {
				n = n.AddTimes(sum.Sub(size.Index()), scaleOf(n, size))
			}
		}
		return n
	}
	for _, r := range requirements {
		opposite := func(other ir.Requirement) bool { return other.Margin.Equal(r.Margin.Times(-1)) }
		if size, sum := solve(substitute(r.Margin)); size != nil && slices.ContainsFunc(requirements, opposite) {
			least, most := size.Index().Bounds()
			s.kept = append(s.kept, keptRange{s.first(inputs, size.Index()), serve.Range{Least: least, Most: most}})
			replaced[size] = sum
			for other := range replaced {
				replaced[other] = substitute(replaced[other])
			}
		}
	}
	for _, shape := range s.lengths {
		for d := range shape {
			shape[d] = substitute(shape[d])
		}
	}
	return len(replaced) > 0
}

func scaleOf(n ir.Index, size *ir.Size) int {
	for _, term := range n.Terms() {
		if term.Atom.Size() == size {
			return term.Scale
		}
	}
	return 0
}

// solve returns the latest size that zero = 0 makes a sum of other sizes and a constant, with nothing subtracted.
func solve(zero ir.Index) (*ir.Size, ir.Index) {
	for _, term := range slices.Backward(zero.Terms()) {
		sum := term.Atom.Index().AddTimes(zero, -term.Scale)
		unfit := func(t ir.Term) bool { return t.Scale < 0 || t.Atom.Size() == nil || t.Atom.Size() == term.Atom.Size() }
		if term.Atom.Size() != nil && !sum.IsFixed() && sum.Offset() >= 0 && !slices.ContainsFunc(sum.Terms(), unfit) {
			return term.Atom.Size(), sum
		}
	}
	return nil, ir.Index{}
}

// general is a net's inference for ranges of sizes.
type general struct {
	*frontend.Graph
	signature serve.Signature
}

// pinnedError is why a net cannot be lowered for some ranges, with the axes that are to blame, if it is known.
type pinnedError struct {
	error
	axes []axis
}

func (e *pinnedError) Unwrap() error { return e.error }

// lowerRanges returns inference for the ranges. r has the shapes and values of a call within them, if there is one.
func (j *Job) lowerRanges(ranges Ranges, r frontend.Request) (*general, error) {
	inputs := j.Net.Source.Inputs()
	s := newSizing(inputs, ranges, r.Shapes)
	r.Lengths = s.lengths
	g, err := j.lower(r)
	if err == nil && !r.Pinned() && s.tie(inputs, g.Program.Requirements) {
		g, err = j.lower(r)
	}
	if axes := s.pinned(); len(axes) > 0 {
		return nil, &pinnedError{cmp.Or(err, errors.New("a layer takes the length of an axis as a constant")), axes}
	} else if err != nil {
		return nil, err
	}
	for _, kept := range s.kept {
		n, what := s.lengths[kept.input][kept.d], fmt.Sprintf("axis %d of input %q is in the range %s", kept.d, kept.input, kept.Range)
		for _, margin := range []ir.Index{n.Plus(-kept.Least), ir.Fixed(kept.Most).Sub(n)} {
			if !margin.IsNonNegative() {
				g.Program.Requirements = append(g.Program.Requirements, ir.Requirement{Margin: margin, What: what})
			}
		}
	}
	forInference(g)
	signature, err := SignatureOf(g)
	return &general{g, signature}, err
}

// declared returns inference for the job's own ranges.
func (j *Job) declared() (*general, error) { return j.lowerRanges(j.Ranges, j.request(false, j.Batch)) }
