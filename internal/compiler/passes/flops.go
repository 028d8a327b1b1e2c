package passes

import "github.com/latte/latte/internal/ir"

// FLOPs counts the arithmetic that a program is defined by, in all and by layer. A faster
// algorithm does not lower it, so rates can be compared with those of other software.
func FLOPs(p *ir.Program) (total int64, byLayer map[string]int64) {
	needed, byLayer := Needed(p), map[string]int64{}
	for _, s := range p.Stages {
		each := 0
		if s.Kind != ir.Map {
			each++
		}
		if s.Body.Op().IsMath() {
			each++
		}
		if needed[s.Out] {
			count := int64(each) * int64(ir.Volume(s.Vars()))
			total, byLayer[s.Layer] = total+count, byLayer[s.Layer]+count
		}
	}
	return total, byLayer
}
