package export

import (
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// The types below are a plan as templates/module/_plan.py reads it.
type (
	torchPlan struct {
		Buffers  []torchBuffer `json:"buffers"`
		Launches []torchLaunch `json:"launches"`
		Checks   []torchCheck  `json:"checks"`
		// Forward and Backward are the launches at which those phases start. The setup comes before them.
		Forward  int `json:"forward"`
		Backward int `json:"backward"`
		// Bytes holds the size of each block that has many buffers, and of a thread's scratch.
		Bytes map[string]int64 `json:"bytes"`
	}
	torchBuffer struct {
		// Block is one of those, or else names a tensor of its own, as in "param:conv1.weight".
		Block  string   `json:"block"`
		Offset int64    `json:"offset"`
		DType  ir.DType `json:"dtype"`
		Shape  []int    `json:"shape"`
	}
	torchLaunch struct {
		Symbol  string `json:"symbol"`
		Args    []int  `json:"args"`
		Writes  int    `json:"writes"`
		Threads int    `json:"threads"`
		Scratch int64  `json:"scratch"`
		// Pacing holds the fields of an executor.Pacing.
		Pacing [6]int64 `json:"pacing"`
	}
	torchCheck struct {
		Block string `json:"block"`
		Low   int    `json:"low"`
		High  int    `json:"high"`
		What  string `json:"what"`
		Layer string `json:"layer"`
	}
)

var torchBlocks = map[plan.Space]string{
	plan.Input: "input:", plan.Output: "output:", plan.Param: "param:", plan.Derived: "derived", plan.Arena: "work", plan.Local: "local",
}

// newTorchPlan moves what backward needs of forward out of the arena, to a block that is saved between the two. So a
// call that awaits its backward holds no more than that, and backward may run again, since it overwrites none of it.
func newTorchPlan(program *serve.Program) *torchPlan {
	p := program.Plan
	t := &torchPlan{
		Buffers: []torchBuffer{}, Launches: []torchLaunch{}, Checks: []torchCheck{}, Forward: p.Setup, Backward: len(p.Launches),
		Bytes: map[string]int64{"derived": p.DerivedBytes, "local": p.LocalBytes, "scratch": p.ScratchBytes(), "saved": 0, "work": 0},
	}
	if len(p.Phases) > 1 {
		t.Backward = p.Phases[1]
	}
	lives := compiler.LiveRanges(p)
	for i, b := range p.Buffers {
		own := torchBuffer{torchBlocks[b.Space], b.Offset, b.DType, append([]int{}, b.Shape...)}
		switch {
		case b.Space <= plan.Param:
			own.Block += b.Name
		case b.Space == plan.Arena && lives[i].First < t.Backward && t.Backward < lives[i].End:
			own.Block, own.Offset = "saved", t.Bytes["saved"]
			t.Bytes["saved"] += aligned(b.Bytes)
		case b.Space == plan.Arena:
			t.Bytes["work"] = max(t.Bytes["work"], b.Offset+aligned(b.Bytes))
		}
		t.Buffers = append(t.Buffers, own)
	}
	for i, pace := range executor.Pace(p) {
		l, k := p.Launches[i], p.Kernels[p.Launches[i].Kernel]
		pacing := [...]int64{pace.Tasks, pace.Pieces, pace.LoopLength, pace.LoopCount, pace.LoopReverse, pace.LoopParallel}
		t.Launches = append(t.Launches, torchLaunch{k.Symbol, l.Args, l.Writes, k.Threads, k.Scratch, pacing})
	}
	for _, c := range program.Checks {
		t.Checks = append(t.Checks, torchCheck{t.Buffers[c.Buffer].Block, c.Low, c.High, c.What, c.Layer})
	}
	return t
}

func aligned(bytes int64) int64 { return (bytes + plan.Align - 1) / plan.Align * plan.Align }
