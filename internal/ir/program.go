package ir

// Program is one step of inference or training. Its inputs and parameters are those that its stages read.
type Program struct {
	Stages  []*Stage // each after those that it reads, but see Loop
	Outputs []Output
	Updates []Update
	Checks  []Check
	// Requirements are for the caller to test before a run.
	Requirements []Requirement
	// Gradients replaces the derived gradients of the tensors that it lists.
	Gradients map[*Tensor]Gradient
}

// Output names a result.
type Output struct {
	Name   string
	Tensor *Tensor
}

// Update stores Value in the parameter Target when the step ends. Every stage reads the old value.
type Update struct {
	Target, Value *Tensor
}

// Check demands that each element of an integer tensor lies from Low to High,
// both included. A run fails if one does not.
type Check struct {
	Tensor    *Tensor
	Low, High int
	What      string // such as "label"
	Layer     string
}

// Gradient is a backward rule written by hand.
type Gradient struct {
	Inputs []*Tensor
	// Build adds the stages that turn the gradient of the rule's tensor into
	// one gradient for each input. A nil gradient is zero.
	Build func(b *Builder, grad *Tensor) []*Tensor
}

// Definitions maps each computed tensor to its stage.
func (p *Program) Definitions() map[*Tensor]*Stage {
	stages := make(map[*Tensor]*Stage, len(p.Stages))
	for _, s := range p.Stages {
		stages[s.Out] = s
	}
	return stages
}
