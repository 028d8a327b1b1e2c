package emit

import (
	"math"

	"github.com/latte/latte/internal/ir"
)

// levels is what a quantiser computes: a number that is rounded, moved by an origin, and held between two bounds.
// All three are whole, so the rounding may come last, where a conversion does it for nothing:
//
//	uint8(min(max(round(x) + 3, 0), 255))                 =>    uint8(int32(round(min(max(x, -3), 252))) + 3)
//	float32(int32(uint8(min(max(round(x) + 3, 0), 255))) - 3)    =>    round(min(max(x, -3), 252))
//
// The second is a quantiser that fusion has put next to its decoder.
type levels struct {
	centred           *ir.Expr // without the origin
	origin, low, high float64
}

// asLevels matches min(max(round(x) + origin, low), high), in which the origin may be missing.
func asLevels(x *ir.Expr) (l levels, ok bool) {
	const exact = 1 << 16 // far below where float32 loses whole numbers
	peel := func(op ir.Op, number *float64) bool {
		if x.Op() != op || x.Args()[1].Op() != ir.OpConst {
			return false
		}
		x, *number = x.Args()[0], x.Args()[1].Number()
		return *number == math.Trunc(*number) && math.Abs(*number) <= exact
	}
	if x.DType() != ir.F32 || !peel(ir.OpMin, &l.high) || !peel(ir.OpMax, &l.low) || x.Op() == ir.OpAdd && !peel(ir.OpAdd, &l.origin) || x.Op() != ir.OpRound {
		return l, false
	}
	l.centred = x.Args()[0].Max(ir.Num(l.low - l.origin)).Min(ir.Num(l.high - l.origin)).Round()
	return l, true
}

// levelsIn finds the levels in an integer that is made of them by casts that keep them, and by constant offsets.
func levelsIn(x *ir.Expr) (l levels, ok bool) {
	switch args := x.Args(); {
	case x.Op() == ir.OpCast && args[0].DType().IsFloat():
		l, ok = asLevels(args[0])
	case x.Op() == ir.OpCast:
		l, ok = levelsIn(args[0])
	case (x.Op() == ir.OpAdd || x.Op() == ir.OpSub) && args[1].Op() == ir.OpConst && math.Abs(args[1].Number()) <= math.MaxUint16:
		offset := args[1].Number()
		if x.Op() == ir.OpSub {
			offset = -offset
		}
		l, ok = levelsIn(args[0])
		l.origin, l.low, l.high = l.origin+offset, l.low+offset, l.high+offset
	}
	return l, ok && (x.DType() == ir.I32 || x.DType() == ir.U8 && l.low >= 0 && l.high <= math.MaxUint8)
}

// castOfLevels returns a cheaper form of a cast to or from quantised levels, or nil if it is no such cast.
func castOfLevels(x *ir.Expr) *ir.Expr {
	if x.DType() == ir.F32 {
		if l, ok := levelsIn(x.Args()[0]); ok {
			return l.centred.Add(ir.Num(l.origin))
		}
	} else if l, ok := levelsIn(x); ok {
		return l.centred.Cast(ir.I32).Add(ir.Num(l.origin)).Cast(x.DType())
	}
	return nil
}
