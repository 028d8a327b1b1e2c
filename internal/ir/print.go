package ir

import (
	"fmt"
	"strconv"
	"strings"
)

// String returns the program as text, a stage to a line.
func (p *Program) String() string {
	pr := newPrinter()
	var out strings.Builder
	var loop *Loop
	var stream *Stream
	for _, s := range p.Stages {
		if s.Loop != loop && s.Loop != nil {
			direction := map[bool]string{true: ", in reverse"}[s.Loop.Reverse]
			fmt.Fprintf(&out, "for %s<%s%s:\n", s.Loop.Step.name, s.Loop.Step.size, direction)
		}
		if s.Stream != stream && s.Stream != nil {
			fmt.Fprintf(&out, "stream from %s up to %s:\n", pr.root(s.Stream.First), pr.root(s.Stream.End))
		}
		if loop, stream = s.Loop, s.Stream; loop != nil || stream != nil {
			out.WriteString("  ")
		}
		out.WriteString(pr.stage(s) + "\n")
	}
	for _, output := range p.Outputs {
		fmt.Fprintf(&out, "output %q = %s\n", output.Name, pr.tensor(output.Tensor))
	}
	for _, u := range p.Updates {
		fmt.Fprintf(&out, "update %s = %s\n", pr.tensor(u.Target), pr.tensor(u.Value))
	}
	for _, check := range p.Checks {
		fmt.Fprintf(&out, "check %d <= %s <= %d\n", check.Low, pr.tensor(check.Tensor), check.High)
	}
	return out.String()
}

// String returns the stage as one line.
func (s *Stage) String() string { return newPrinter().stage(s) }

// String returns the expression as text.
func (e *Expr) String() string { return newPrinter().root(e) }

// String returns the index as text.
func (i Index) String() string { return newPrinter().index(i) }

// printer gives things that share a name a suffix, and names repeated subexpressions.
type printer struct {
	tensors, vars namer
	uses          map[Key]int
	shared        map[Key]string
	where         []string
}

func newPrinter() *printer { return &printer{tensors: newNamer(), vars: newNamer()} }

// namer tells apart the things that have one name.
type namer struct {
	given  map[any]string
	counts map[string]int
}

func newNamer() namer { return namer{map[any]string{}, map[string]int{}} }

func (n namer) name(name string, thing any) string {
	if given, ok := n.given[thing]; ok {
		return given
	}
	if n.counts[name]++; n.counts[name] > 1 {
		name += "#" + strconv.Itoa(n.counts[name])
	}
	n.given[thing] = name
	return name
}

func (p *printer) tensor(t *Tensor) string { return p.tensors.name(t.name, t) }

func (p *printer) stage(s *Stage) string {
	p.vars = newNamer()
	head := fmt.Sprintf("%s %s[%s] = ", s.Out.dtype, p.tensor(s.Out), p.ranges(s.Axes))
	switch s.Kind {
	case Reduce:
		head += fmt.Sprintf("%s(%s) ", s.Reducer, p.ranges(s.Over))
	case Scatter:
		head = fmt.Sprintf("%s %s%v = ", s.Out.dtype, p.tensor(s.Out), s.Out.exact)
		head += fmt.Sprintf("scatter %s(%s) to [%s] ", s.Reducer, p.ranges(s.Over), p.indices(s.Target))
	case Append:
		head = fmt.Sprintf("%s %s%v = append(%s) at [%s] ", s.Out.dtype, p.tensor(s.Out), s.Out.exact, p.ranges(s.Axes), p.indices(s.Target))
	case Scan:
		head += fmt.Sprintf("scan %s(axis %d) ", s.Reducer, s.Along)
	case Sort:
		head += fmt.Sprintf("sort %s(axis %d) ", s.Reducer, s.Along)
	}
	return head + p.root(s.Body)
}

func (p *printer) ranges(vars []*Var) string {
	return join(vars, func(v *Var) string { return p.vars.name(v.name, v) + "<" + p.index(v.size) })
}

func (p *printer) root(e *Expr) string {
	p.uses, p.shared, p.where = map[Key]int{}, map[Key]string{}, nil
	e.Walk(func(node *Expr) {
		for _, arg := range node.args {
			p.uses[arg.key]++
		}
	})
	text := p.expr(e)
	if len(p.where) > 0 {
		text += " where " + strings.Join(p.where, "; ")
	}
	return text
}

func (p *printer) expr(e *Expr) string {
	if name, ok := p.shared[e.key]; ok {
		return name
	}
	text := p.node(e)
	if len(e.args) == 0 || p.uses[e.key] < 2 {
		return text
	}
	p.shared[e.key] = "%" + strconv.Itoa(len(p.where))
	p.where = append(p.where, p.shared[e.key]+" = "+text)
	return p.shared[e.key]
}

func (p *printer) node(e *Expr) string {
	number := strconv.FormatFloat(e.number, 'g', -1, 64)
	switch name := e.op.String(); {
	case e.op == OpConst:
		return number
	case e.op == OpRead && e.number != 0:
		return p.tensor(e.tensor) + "[" + p.indices(e.at) + " else " + number + "]"
	case e.op == OpRead:
		return p.tensor(e.tensor) + "[" + p.indices(e.at) + "]"
	case e.op == OpValue:
		return "(" + p.indices(e.at) + ")"
	case e.op == OpInRange:
		return "(0 <= " + p.indices(e.at) + " < " + number + ")"
	case e.op == OpChoose:
		return "choose(" + p.indices(e.at) + ": " + join(e.args, p.expr) + ")"
	case e.op == OpCast:
		return e.dtype.String() + "(" + p.expr(e.args[0]) + ")"
	case e.op.IsDot():
		return name + "(" + join(e.args, p.expr) + " within " + number + ")"
	case len(name) <= 2:
		return "(" + p.expr(e.args[0]) + " " + name + " " + p.expr(e.args[1]) + ")"
	}
	return e.op.String() + "(" + join(e.args, p.expr) + ")"
}

func (p *printer) indices(at []Index) string { return join(at, p.index) }

func (p *printer) index(i Index) string {
	var text string
	for _, term := range i.terms {
		text += signed(term.Scale, text == "")
		if scale := max(term.Scale, -term.Scale); scale != 1 {
			text += strconv.Itoa(scale) + "*"
		}
		text += p.atom(term.Atom)
	}
	if i.offset != 0 || text == "" {
		text += signed(i.offset, text == "") + strconv.Itoa(max(i.offset, -i.offset))
	}
	return text
}

func signed(n int, first bool) string {
	switch {
	case n < 0:
		return "-"
	case first:
		return ""
	}
	return "+"
}

func (p *printer) atom(a *Atom) string {
	switch a.kind {
	case AtomVar:
		return p.vars.name(a.variable.name, a.variable)
	case AtomSize:
		return a.size.Name()
	case AtomData:
		return p.expr(a.data)
	}
	inner := p.index(a.inner)
	if strings.ContainsAny(inner, "+-*") {
		inner = "(" + inner + ")"
	}
	return "(" + inner + map[AtomKind]string{AtomDiv: "/", AtomMod: "%"}[a.kind] + strconv.Itoa(a.divisor) + ")"
}

func join[T any](items []T, text func(T) string) string {
	parts := make([]string, len(items))
	for k, item := range items {
		parts[k] = text(item)
	}
	return strings.Join(parts, ", ")
}
