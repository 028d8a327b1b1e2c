package kernel

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/ir"
)

// String describes k with no name of the user's in it, so equal kernels read the same. Tuning records are keyed by it.
func (k *Kernel) String() string {
	tensors, _ := k.Arguments()
	names := make([]string, len(tensors))
	for n := range names {
		names[n] = fmt.Sprint("a", n)
	}
	return k.Format(names)
}

// Format describes k with the given names for its Arguments.
func (k *Kernel) Format(names []string) string {
	tensors, _ := k.Arguments()
	var lines []string
	renamed := map[*ir.Tensor]string{}
	for n, t := range tensors {
		lines, renamed[t] = append(lines, fmt.Sprintf("%s: %s %v", names[n], t.DType(), t.Lengths())), names[n]
		if size := t.Holds(); size != nil {
			least, most := size.Index().Bounds()
			lines[n] += fmt.Sprintf(", which is %s, from %d to %d, and typically %d", size.Name(), least, most, size.Index().Usual())
		}
	}
	return strings.Join(append(lines, k.lines(renamed)...), "\n")
}

// lines returns k's loops and statements, with the given names for its tensors.
func (k *Kernel) lines(names map[*ir.Tensor]string) []string {
	c, renamed := k.Clone(), map[*ir.Tensor]*ir.Tensor{}
	tensors, _ := k.Arguments()
	for _, t := range tensors {
		renamed[t] = ir.NewShaped(ir.Input, names[t], t.DType(), t.Lengths())
	}
	for n, r := range k.Reductions {
		renamed[r.Result] = ir.NewTensor(ir.Input, fmt.Sprint("r", n), r.Result.DType())
	}
	if k.Stream != nil {
		for n, inner := range k.Stream.Inner {
			renamed[inner.Result] = ir.NewShaped(ir.Input, fmt.Sprint("s", n), inner.Result.DType(), inner.Result.Lengths())
		}
	}
	values := map[*ir.Var]ir.Index{}
	for _, v := range k.Vars() {
		values[v] = ir.NewVarBelow(k.NameOf(v), v.Size()).Index()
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
	lines := []string{"for " + k.Describe(k.Vars())}
	if s := c.Stream; s != nil {
		lines[0] += fmt.Sprintf(", with %s from %s up to %s", k.NameOf(s.Key), text(s.First), text(s.End))
		for n, inner := range s.Inner {
			lines = append(lines, fmt.Sprintf("  s%d = %s(%s) %s", n, inner.Reducer, k.NameOf(inner.Depth), text(inner.Body)))
		}
	}
	for n, r := range c.Reductions {
		how := r.Reducer.String()
		if k.Kind == ir.Sweep {
			how = "from " + r.Start.String() + ","
		}
		lines = append(lines, fmt.Sprintf("  r%d[] = %s %s", n, how, text(r.Body)))
	}
	verb := map[ir.Kind]string{ir.Scatter: "scatter ", ir.Scan: "scan ", ir.Sort: "sort "}[k.Kind]
	if verb != "" {
		verb += k.Reducer.String() + " "
	}
	for n, s := range c.Stores {
		if &c.Stores[n] == c.Crossed() {
			verb = "sum(" + k.NameOf(k.Stream.Row) + ") "
		}
		lines = append(lines, "  "+text(renamed[s.Tensor].At(s.At...))+" = "+verb+text(s.Value))
	}
	return lines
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
		ranges[n] = fmt.Sprint(k.NameOf(v), "<", v.Size())
	}
	return strings.Join(ranges, ", ")
}

// ArgumentNames returns what generated code calls each of k's Arguments.
// They tell roles that follow from k's form alone, so that equal kernels have equal code.
func (k *Kernel) ArgumentNames() []string {
	roles := map[*ir.Tensor]string{}
	cast := func(role string, reads ...*ir.Expr) {
		for _, read := range reads {
			roles[read.Tensor()] = cmp.Or(roles[read.Tensor()], role)
		}
	}
	for _, s := range k.Stores {
		if roles[s.Tensor] = "out"; slices.ContainsFunc(k.Reads(), func(read *ir.Expr) bool { return read.Tensor() == s.Tensor }) {
			roles[s.Tensor] = "updated"
		}
	}
	for _, a := range k.Accesses() {
		for _, i := range a.At {
			cast("indices", ReadsOf(ir.Value(i))...)
		}
	}
	for _, r := range k.Reductions {
		if factors := ReadsOf(r.Body); len(factors) == 2 {
			cast("lhs", factors[0])
			cast("rhs", factors[1])
		}
		cast("terms", ReadsOf(r.Body)...)
	}
	for _, read := range k.Reads() {
		if len(UsedBy(read, k.Axes)) < len(k.Axes) {
			cast("broadcast", read)
		}
	}
	tensors, _ := k.Arguments()
	names, counts := make([]string, len(tensors)), map[string]int{}
	for n, t := range tensors {
		role := cmp.Or(roles[t], "in")
		if t.Holds() != nil && roles[t] == "" {
			role = "size"
		}
		if counts[role]++; counts[role] > 1 {
			role += "_" + strconv.Itoa(counts[role])
		}
		names[n] = role
	}
	return names
}

// Circumstances describes all that the code of a scheduled kernel depends on, beside its String.
func (u *Unit) Circumstances(k *Kernel) string {
	text := fmt.Append(nil, k.Schedule, u.IsSetup(k))
	tensors, _ := k.Arguments()
	for _, t := range tensors {
		text = fmt.Append(text, u.Layout(t), u.IsConstant(t), u.encodings[t])
		if t.Role() == ir.Constant {
			text = fmt.Appendf(text, "%p", t) // its elements may be written into the code
		}
	}
	if k.Loop != nil {
		text = fmt.Append(text, k.Loop.Step.Size())
	}
	for _, part := range k.Parts {
		text = fmt.Append(text, part)
	}
	return string(text)
}

// String lists the unit's kernels, with their schedules and the layouts of what they store as far as those are decided.
func (u *Unit) String() string {
	var out strings.Builder
	names, counts := map[*ir.Tensor]string{}, map[string]int{}
	for _, k := range u.Kernels {
		tensors, writes := k.Arguments()
		for _, t := range tensors {
			if names[t] == "" {
				if counts[t.Name()]++; counts[t.Name()] > 1 {
					names[t] = "#" + strconv.Itoa(counts[t.Name()])
				}
				names[t] = t.Name() + names[t]
			}
		}
		out.WriteString(u.heading(k) + "\n")
		for _, part := range k.parts() {
			out.WriteString("  " + strings.Join(part.lines(names), "\n  ") + "\n")
		}
		for _, t := range tensors[:writes] {
			if l, ok := u.layouts[t]; ok {
				fmt.Fprintf(&out, "  %s%v has %s\n", names[t], t.Lengths(), l.describe())
			}
		}
	}
	return out.String()
}

func (u *Unit) heading(k *Kernel) string {
	text := fmt.Sprintf("kernel of %q", k.Layers)
	switch {
	case u.IsSetup(k):
		text += ", once"
	case u.Parallel[k.Loop]:
		text += fmt.Sprintf(", in a pipeline of t<%v", k.Loop.Step.Size())
	case k.Loop != nil:
		text += fmt.Sprintf(", in a loop of t<%v", k.Loop.Step.Size())
	}
	if k.Schedule != nil {
		text += ": " + k.Schedule.String()
	}
	return text
}

func (l Layout) describe() string {
	if l.Block > 1 {
		return fmt.Sprintf("strides %v, with axis %d in blocks of %d", l.Strides, l.Blocked, l.Block)
	}
	return fmt.Sprint("strides ", l.Strides)
}
