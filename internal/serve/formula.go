package serve

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/ir"
)

// Formula is an integer function of a call's sizes, as plain data: an operation, a size, or else the constant N.
// The length (n - 3)/2 + 1 is stored as
//
//	{"op": "add", "of": [{"op": "floor", "of": [{"op": "add", "of": [{"size": "$size.n"}, {"n": -3}]}, {"n": 2}]}, {"n": 1}]}
type Formula struct {
	Op string    `json:"op,omitempty"`
	Of []Formula `json:"of,omitempty"` // two operands
	// Size names the buffer that holds it.
	Size string `json:"size,omitempty"`
	N    int    `json:"n,omitempty"`
}

// operations holds what a Formula may do. Both kinds of division give 0 for a zero divisor, as kernels do.
var operations = map[string]func(a, b int) int{
	"add": func(a, b int) int { return a + b },
	"mul": func(a, b int) int { return a * b },
	"min": func(a, b int) int { return min(a, b) },
	"max": func(a, b int) int { return max(a, b) },
	"div": quotient,
	"floor": func(a, b int) int { // b is positive
		if a < 0 {
			a -= b - 1
		}
		return quotient(a, b)
	},
}

func quotient(a, b int) int {
	if b == 0 {
		return 0
	}
	return a / b
}

// At returns f's value, given that of each size.
func (f *Formula) At(size func(name string) int) int {
	switch {
	case f.Op != "":
		return operations[f.Op](f.Of[0].At(size), f.Of[1].At(size))
	case f.Size != "":
		return size(f.Size)
	}
	return f.N
}

// IsFixed reports whether f is a constant.
func (f *Formula) IsFixed() bool { return f.Op == "" && f.Size == "" }

// Text writes f in C, where each operation but add and mul is a function whose name has a prefix.
func (f *Formula) Text(prefix string, size func(name string) string) string {
	switch {
	case f.Size != "":
		return size(f.Size)
	case f.Op == "":
		return strconv.Itoa(f.N)
	}
	a, b := f.Of[0].Text(prefix, size), f.Of[1].Text(prefix, size)
	switch rest, negative := strings.CutPrefix(b, "-"); {
	case f.Op == "add" && negative:
		return "(" + a + " - " + rest + ")"
	case f.Op == "add":
		return "(" + a + " + " + b + ")"
	case f.Op == "mul":
		return a + " * " + b
	}
	return prefix + f.Op + "(" + a + ", " + b + ")"
}

// valid reports whether a formula that was read from a file can be evaluated.
func (f *Formula) valid() bool {
	return f.Op == "" || operations[f.Op] != nil && len(f.Of) == 2 && f.Of[0].valid() && f.Of[1].valid()
}

func allValid(formulas []Formula) bool {
	return !slices.ContainsFunc(formulas, func(f Formula) bool { return !f.valid() })
}

func apply(op string, a, b Formula) Formula {
	switch neutral := map[string]int{"add": 0, "mul": 1}; {
	case op != "add" && op != "mul":
	case a.IsFixed() && a.N == neutral[op]:
		return b
	case b.IsFixed() && b.N == neutral[op]:
		return a
	}
	return Formula{Op: op, Of: []Formula{a, b}}
}

// remainder returns what a division of either kind leaves.
func remainder(division string, a, b Formula) Formula {
	return apply("add", a, apply("mul", Formula{N: -1}, apply("mul", apply(division, a, b), b)))
}

// FormulaOf returns an index of sizes as a formula. It fails for one that depends on more than arithmetic.
func FormulaOf(i ir.Index) (sum Formula, _ error) {
	for _, term := range i.Terms() {
		atom, err := formulaOfAtom(term.Atom)
		if err != nil {
			return sum, err
		}
		sum = apply("add", sum, apply("mul", Formula{N: term.Scale}, atom))
	}
	return apply("add", sum, Formula{N: i.Offset()}), nil
}

func formulaOfAtom(a *ir.Atom) (Formula, error) {
	switch a.Kind() {
	case ir.AtomSize:
		return Formula{Size: a.Size().Tensor().Name()}, nil
	case ir.AtomData:
		return formulaOfExpr(a.Data())
	case ir.AtomDiv, ir.AtomMod:
		inner, divisor := a.Division()
		dividend, err := FormulaOf(inner)
		if a.Kind() == ir.AtomMod {
			return remainder("floor", dividend, Formula{N: divisor}), err
		}
		return apply("floor", dividend, Formula{N: divisor}), err
	}
	return Formula{}, fmt.Errorf("the length %s varies within a tensor", a.Index())
}

func formulaOfExpr(e *ir.Expr) (f Formula, err error) {
	if e.Op() == ir.OpValue || e.Op() == ir.OpConst {
		return FormulaOf(e.Index())
	}
	op := map[ir.Op]string{ir.OpAdd: "add", ir.OpMul: "mul", ir.OpDiv: "div", ir.OpRem: "div", ir.OpMin: "min", ir.OpMax: "max"}[e.Op()]
	if op == "" || e.DType().IsFloat() {
		return f, fmt.Errorf("the length %s is more than arithmetic on sizes", e)
	}
	var operands [2]Formula
	for i := range operands {
		if operands[i], err = formulaOfExpr(e.Args()[i]); err != nil {
			return f, err
		}
	}
	if e.Op() == ir.OpRem {
		return apply("mul", remainder(op, operands[0], operands[1]), apply(op, operands[1], operands[1])), nil // b/b is 0 where b is
	}
	return apply(op, operands[0], operands[1]), nil
}
