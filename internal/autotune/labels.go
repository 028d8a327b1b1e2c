package autotune

import (
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// labelled returns p with each stage's number in front of its layer's name. Every pass carries those
// names through to the launches, and a layer alone says too little: one may be a whole imported model.
func labelled(p *ir.Program) *ir.Program {
	q := *p
	q.Stages = make([]*ir.Stage, len(p.Stages))
	for n, s := range p.Stages {
		q.Stages[n] = new(*s)
		q.Stages[n].Layer = strconv.Itoa(n) + "#" + s.Layer
	}
	return &q
}

// unlabelled returns the plan of a labelled program with the layers' own names.
func unlabelled(p *plan.Plan) *plan.Plan {
	q := *p
	q.Launches = slices.Clone(p.Launches)
	for n, launch := range p.Launches {
		var layers []string
		for _, label := range launch.Layers {
			if _, layer, _ := strings.Cut(label, "#"); layer != "" && !slices.Contains(layers, layer) {
				layers = append(layers, layer)
			}
		}
		q.Launches[n].Layers = layers
	}
	return &q
}
