package export

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// This file writes in C what serve.Measure does in Go. The sizes of a call lie in an array n, and the counts after them.

type (
	cSize struct {
		serve.Size
		// From is the axis that gives it. A count has none.
		From string
	}
	cRequirement struct{ Margin, Text string }
)

// addSizes lists the variant's sizes, and the counts of any of its plans.
func (m *cModel) addSizes(v *serve.Variant, builds []*code, programs []int) {
	m.Sized = v.IsSized()
	for _, size := range v.Sizes {
		m.Sizes = append(m.Sizes, cSize{size, m.axisOf(size.Name)})
	}
	for _, build := range builds {
		for _, i := range programs {
			for _, b := range build.Programs[i].Plan.Buffers {
				if b.Space == plan.Output && serve.IsSize(b.Name) && m.sizeIndex(b.Name) < 0 {
					m.Sizes = append(m.Sizes, cSize{Size: serve.Size{Name: b.Name}})
				}
			}
		}
	}
	for _, r := range v.Requirements {
		m.Requirements = append(m.Requirements, cRequirement{m.text(r.Margin), r.Text})
	}
	var ranges []string
	for i := range m.Inputs {
		port := &m.Inputs[i]
		port.Lengths, port.Range = m.lengths(&port.Spec), serve.RangesText(v.Ranges(&port.Spec))
		ranges = append(ranges, port.Name+"="+port.Range)
	}
	m.Ranges = strings.Join(ranges, " ")
	for i := range m.Outputs {
		port := &m.Outputs[i]
		port.Lengths, port.Range = m.lengths(&port.Spec), fmt.Sprint("up to ", port.Shape)
	}
}

func (m *cModel) axisOf(size string) string {
	for _, port := range m.Inputs {
		if d := slices.IndexFunc(port.Spec.Lengths, func(f serve.Formula) bool { return f.Size == size }); d >= 0 {
			return fmt.Sprintf("%s[%d]", port.Identifier, d)
		}
	}
	return ""
}

func (m *cModel) sizeIndex(name string) int {
	return slices.IndexFunc(m.Sizes, func(s cSize) bool { return s.Name == name })
}

func (m *cModel) text(f serve.Formula) string {
	return f.Text("size_", func(name string) string { return fmt.Sprintf("n[%d]", m.sizeIndex(name)) })
}

// lengths returns the length of each axis in terms of n.
func (m *cModel) lengths(s *serve.Spec) (lengths []string) {
	for d, most := range s.Shape {
		switch {
		case s.Lengths == nil || s.Lengths[d].IsFixed():
			lengths = append(lengths, strconv.Itoa(most))
		case s.Lengths[d].Size != "":
			lengths = append(lengths, m.text(s.Lengths[d]))
		default:
			lengths = append(lengths, "size_max("+m.text(s.Lengths[d])+", 0)")
		}
	}
	return lengths
}

// sizeBuffers returns the buffer of each size, or -1 for one that no kernel needs.
func (m *cModel) sizeBuffers(p *plan.Plan) (buffers []int) {
	for _, size := range m.Sizes {
		buffers = append(buffers, max(p.Find(plan.Input, size.Name), p.Find(plan.Output, size.Name)))
	}
	return buffers
}
