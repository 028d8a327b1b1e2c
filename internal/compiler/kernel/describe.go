package kernel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/internal/ir"
)

// String describes k with no name of the user's in it, so equal kernels read the same.
func (k *Kernel) String() string {
	c, renamed := k.Clone(), map[*ir.Tensor]*ir.Tensor{}
	tensors, _ := k.Arguments()
	var lines []string
	for n, t := range tensors {
		renamed[t] = ir.NewTensor(ir.Input, ArgumentName(n), t.DType(), t.Shape()...)
		lines = append(lines, fmt.Sprintf("%s: %s %v", ArgumentName(n), t.DType(), t.Shape()))
	}
	for n, r := range k.Reductions {
		renamed[r.Result] = ir.NewTensor(ir.Input, fmt.Sprint("r", n), r.Result.DType())
	}
	values := map[*ir.Var]ir.Index{}
	for _, v := range k.Vars() {
		values[v] = ir.NewVar(k.NameOf(v), v.Extent()).Index()
	}
	c.Substitute(values)
	text := func(e *ir.Expr) string {
		return e.Rewrite(func(e *ir.Expr) *ir.Expr {
			if t := renamed[e.Tensor()]; t != nil {
				return t.AtOr(e.Number(), e.Indices()...)
			}
			return e
		}).String()
	}
	lines = append(lines, "for "+k.Describe(k.Vars()))
	for n, r := range c.Reductions {
		lines = append(lines, fmt.Sprintf("  r%d[] = %s %s", n, r.Reducer, text(r.Body)))
	}
	verb := map[ir.Kind]string{ir.Scatter: "scatter ", ir.Scan: "scan ", ir.Sort: "sort "}[k.Kind]
	if verb != "" {
		verb += k.Reducer.String() + " "
	}
	for _, s := range c.Stores {
		lines = append(lines, "  "+text(renamed[s.Tensor].At(s.At...))+" = "+verb+text(s.Value))
	}
	return strings.Join(lines, "\n")
}

// NameOf returns what descriptions call one of k's variables.
func (k *Kernel) NameOf(v *ir.Var) string {
	if n := slices.Index(k.Axes, v); n >= 0 {
		return fmt.Sprint("i", n)
	}
	return fmt.Sprint("k", slices.Index(k.Over, v))
}

// Describe lists some of k's variables with their extents.
func (k *Kernel) Describe(vars []*ir.Var) string {
	ranges := make([]string, len(vars))
	for n, v := range vars {
		ranges[n] = fmt.Sprint(k.NameOf(v), "<", v.Extent())
	}
	return strings.Join(ranges, ", ")
}

// ArgumentName is what descriptions and generated code call a kernel's n'th argument.
func ArgumentName(n int) string { return fmt.Sprint("a", n) }
