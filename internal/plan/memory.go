package plan

// Memory is the bytes that one run of a plan uses, by purpose.
type Memory struct {
	// Weights holds the parameters and constants, Scratch what the threads keep to themselves, and Data the inputs and outputs.
	Weights, Derived, Arena, Scratch, Data int64
}

// Memory adds up what a run on so many threads uses.
func (p *Plan) Memory(threads int) Memory {
	sizes := map[Space]int64{}
	for _, b := range p.Buffers {
		sizes[b.Space] += b.Bytes
	}
	return Memory{sizes[Param] + sizes[Constant], p.DerivedBytes, p.ArenaBytes, int64(threads) * (p.LocalBytes + p.ScratchBytes()), sizes[Input] + sizes[Output]}
}
