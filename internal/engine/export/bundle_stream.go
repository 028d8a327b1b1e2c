package export

import (
	"slices"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// cStream is the data of stream.c.tmpl.
type cStream struct {
	serve.Streaming
	// Ports has the shapes of the longest step.
	Ports []cPort
	// Count, Position and Turn are places in the array of sizes.
	Count, Position, Turn int
}

// inC returns the variants that C programs get: the first, and the steps of a stream.
func (c *contents) inC() []int {
	variants := []int{0}
	for i, v := range c.Manifest.Variants {
		if slices.Contains(serve.StepPurposes[:], v.Purpose) {
			variants = append(variants, i)
		}
	}
	return variants
}

func (m *cModel) addStream(manifest *serve.Manifest) {
	if manifest.Streaming == nil {
		return
	}
	add := func(name string) int {
		m.Sizes = append(m.Sizes, cSize{Size: serve.Size{Name: name}})
		return len(m.Sizes) - 1
	}
	v := manifest.For(serve.StepMany)[0]
	m.Stream = &cStream{Streaming: *manifest.Streaming, Count: add(ir.CountSize), Position: add(ir.PositionSize), Turn: add(ir.TurnSize)}
	m.Stream.Ports = slices.Concat(ports("in_", "const ", v.Inputs), ports("out_", "", v.Outputs))
}

// shared gives the buffers that the plans of one target share their offsets: a packed weight is known by its digest, and state by its name.
type shared struct {
	offsets map[any]int64
	bytes   map[plan.Space]int64
}

// arrange returns the plan's buffers with those offsets.
func (s *shared) arrange(p *plan.Plan) []plan.Buffer {
	buffers, digests := slices.Clone(p.Buffers), p.Digests()
	for i := range buffers {
		b := &buffers[i]
		var key any = b.Name
		if b.Space == plan.Derived {
			key = digests[i]
		} else if b.Space != plan.State {
			continue
		}
		if _, placed := s.offsets[key]; !placed {
			s.offsets[key], s.bytes[b.Space] = s.bytes[b.Space], s.bytes[b.Space]+aligned(b.Bytes)
		}
		b.Offset = s.offsets[key]
	}
	return buffers
}
