package passes

import "github.com/latte/latte/internal/ir"

// FLOPs counts the arithmetic that a program is defined by, at its typical sizes, in all and by layer.
// A faster algorithm does not lower it, so rates can be compared with those of other software.
func FLOPs(p *ir.Program) (total int64, byLayer map[string]int64) {
	needed, byLayer := Needed(p), map[string]int64{}
	for _, s := range p.Stages {
		if needed[s.Out] {
			count := int64(work(s).Typical().Offset())
			total, byLayer[s.Layer] = total+count, byLayer[s.Layer]+count
		}
	}
	return total, byLayer
}

// Work is the total of FLOPs as a function of the sizes.
func Work(p *ir.Program) (total ir.Index) {
	needed := Needed(p)
	for _, s := range p.Stages {
		if needed[s.Out] {
			total = total.Add(work(s))
		}
	}
	return total
}

func work(s *ir.Stage) ir.Index {
	each := 0
	if s.Kind != ir.Map {
		each++
	}
	if s.Body.Op().IsMath() {
		each++
	}
	count := ir.Fixed(each)
	for _, v := range s.Vars() {
		if n := v.Size(); len(n.Vars()) == 0 {
			count = count.Mul(n)
		} else {
			count = count.Times(v.Extent())
		}
	}
	return count
}
