// Package serve runs compiled plans: it checks and binds a caller's arrays, shares one
// model among many goroutines, and reads bundles. It imports no front end and no compiler.
package serve

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Program is a plan with the checks on its values. It is plain data.
type Program struct {
	Plan   *plan.Plan
	Checks []Check
}

// Check bounds the elements of an Input buffer before a run, or of an Output buffer after it.
type Check struct {
	Buffer      int
	Low, High   int
	What, Layer string
	// Of is the buffer's shape, if that depends on sizes. What lies beyond it is not checked.
	Of *Spec `json:",omitempty"`
}

// Scan reports the first element of values that is out of bounds.
func (c *Check) Scan(values array.Array) error {
	first := 0
	if values.DType == ir.I64 { // the edges of a graph are many, and a GPU waits for this
		all, low, width := array.View[int64](values), int64(c.Low), uint64(c.High-c.Low)
		for c.Low <= c.High && first < len(all) && uint64(all[first]-low) <= width {
			first++
		}
	}
	for i := first; i < len(values.Data)/values.DType.Size(); i++ {
		if v := values.At(i); !(v >= float64(c.Low) && v <= float64(c.High)) {
			return BadInputf("layer %q: %s %.0f is out of range: it must be from %d to %d", c.Layer, c.What, v, c.Low, c.High)
		}
	}
	return nil
}

// Session is one instance of a loaded Program, for one goroutine at a time.
type Session struct {
	program  *Program
	instance plan.Instance
	bound    [][]byte
	sizes    []int           // the buffers that hold sizes and counts
	next     func() [][]byte // see Ahead
}

// NewSession makes an instance of the program, which executable has loaded and set up.
func NewSession(p *Program, executable plan.Executable) (*Session, error) {
	instance, err := executable.NewInstance()
	if err != nil {
		return nil, err
	}
	s := &Session{program: p, instance: instance, bound: make([][]byte, len(p.Plan.Buffers))}
	for _, check := range p.Checks {
		if p.Plan.Buffers[check.Buffer].Space == plan.Output {
			_, failure := s.Own(check.Buffer)
			err = errors.Join(err, failure)
		}
	}
	for index := range p.Plan.Buffers {
		if b := &p.Plan.Buffers[index]; b.Space <= plan.Output && IsSize(b.Name) {
			_, failure := s.Own(index)
			s.sizes, err = append(s.sizes, index), errors.Join(err, failure)
		}
	}
	if err != nil {
		return nil, errors.Join(err, instance.Close())
	}
	return s, nil
}

// IsSize reports whether a buffer's name is that of a size or a count.
func IsSize(name string) bool { return strings.HasPrefix(name, ir.SizePrefix) }

// Size returns the value in the buffer of a size, or after a run of a count. It is -1 if no kernel needs it.
func (s *Session) Size(name string) int {
	for _, index := range s.sizes {
		if s.program.Plan.Buffers[index].Name == name {
			return int(binary.NativeEndian.Uint64(s.bound[index]))
		}
	}
	return -1
}

// setSizes gives the kernels those of a call.
func (s *Session) setSizes(size func(name string) int) error {
	for _, index := range s.sizes {
		if b := &s.program.Plan.Buffers[index]; b.Space == plan.Input {
			value := size(b.Name)
			if value < 0 {
				return fmt.Errorf("no input gives the size %q", b.Name)
			}
			binary.NativeEndian.PutUint64(s.bound[index], uint64(value))
		}
	}
	return nil
}

// Bind attaches memory to an Input or Output buffer, and keeps it alive until the next Bind.
func (s *Session) Bind(buffer int, memory []byte) error {
	s.bound[buffer] = memory
	return s.instance.Bind(buffer, memory)
}

// Own binds new, zeroed memory to a buffer, and returns it.
func (s *Session) Own(buffer int) (array.Array, error) {
	b := &s.program.Plan.Buffers[buffer]
	a := array.New(b.DType, b.Shape...)
	return a, s.Bind(buffer, a.Data)
}

// Step checks the inputs, runs a whole step, and checks what it computed: before the second phase, if there is one.
func (s *Session) Step() error {
	if err := s.Check(plan.Input); err != nil {
		return err
	}
	step := s.program.Plan.Step()
	if phases := s.program.Plan.Phases; len(phases) > 1 {
		if err := s.instance.Run(plan.Range{First: step.First, End: phases[1]}); err != nil {
			return err
		}
		if err := s.Check(plan.Output); err != nil {
			return err
		}
		return s.Run(plan.Range{First: phases[1], End: step.End})
	}
	if err := s.Run(step); err != nil {
		return err
	}
	return s.Check(plan.Output)
}

// Profile runs a whole step with no checks, and adds each launch's time to times.
func (s *Session) Profile(times []time.Duration) error {
	return s.instance.Profile(s.program.Plan.Step(), times)
}

// Check scans the bound buffers of one space.
func (s *Session) Check(space plan.Space) error {
	for i := range s.program.Checks {
		check := &s.program.Checks[i]
		if b := &s.program.Plan.Buffers[check.Buffer]; b.Space == space {
			memory := s.bound[check.Buffer]
			if check.Of != nil && space == plan.Output {
				memory = memory[:min(len(memory), check.Of.elements(s.Size)*b.DType.Size())]
			}
			if err := check.Scan(array.Array{DType: b.DType, Data: memory}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Fit returns a in the spec's type, converting it only if no integer changes.
func (s *Spec) Fit(a array.Array) (array.Array, error) {
	if !slices.Equal(a.Shape, s.Shape) || len(a.Data) != a.Len()*a.DType.Size() {
		return a, BadInputf("%q has shape %v, but needs %v", s.Name, a.Shape, s.Shape)
	}
	return Convert(s.Name, a, s.DType)
}

// Convert returns a in another type. Floats may be rounded, but an integer type must hold each value exactly.
func Convert(name string, a array.Array, dtype ir.DType) (array.Array, error) {
	converted := a.Convert(dtype)
	if a.DType == dtype || dtype.IsFloat() {
		return converted, nil
	}
	for i := range a.Len() {
		if a.At(i) != converted.At(i) {
			return a, BadInputf("%q takes %s, which cannot hold its element %d, %v", name, dtype, i, a.At(i))
		}
	}
	return converted, nil
}
