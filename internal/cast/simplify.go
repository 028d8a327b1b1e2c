package cast

import (
	"maps"
	"slices"
	"strings"
)

// Simplify returns the file with what is constant folded throughout one function. It leaves what a person would have
// written for the sizes at hand, where a template has the general case:
//
//	const long block = task % 1;
//	for (long row = block * 6; row < block + 1; row++) {    =>    y[0] = x[task];
//	    y[row] = x[task];
//	}
//
// Constants that nothing mentions are dropped, so their values must have no effects.
func (f *File) Simplify(function string) *File {
	simpler := &File{items: slices.Clone(f.items)}
	for i, it := range f.items {
		if len(it.names) == 1 && it.names[0] == name(function) {
			folded := (&filler{known: map[name]Expr{}}).propagate(contents(it.stmt))
			simpler.items[i].stmt = seq(mentions{}.dropUnused(folded))
		}
	}
	return simpler
}

// declared returns the variable and the value of a declaration that has one of each, with its type.
func declared(e Expr) (variable name, value Expr, of string) {
	b, _ := e.(binary)
	words, _ := b.a.(phrase)
	if b.op != "=" || len(words) < 2 {
		return "", nil, ""
	}
	last := words[len(words)-1]
	if variable, _ = last.expr.(name); last.expr == nil && isIdentifier(last.text) {
		variable = name(last.text)
	}
	return variable, b.b, String(words[:len(words)-1])
}

// propagate folds a block's statements, with each constant index that is a number replaced by it.
func (f *filler) propagate(stmts []Stmt) (folded []Stmt) {
	outer := f.known
	defer func() { f.known = outer }()
	bind := func(variable name, value Expr) {
		if _, shadows := f.known[variable]; value != nil || shadows {
			if f.known = maps.Clone(f.known); value == nil {
				delete(f.known, variable)
			} else {
				f.known[variable] = value
			}
		}
	}
	for _, s := range stmts {
		switch s := s.(type) {
		case declaration:
			variable, value, of := declared(s.e)
			if variable == "" {
				folded = append(folded, s.fillStmt(f))
				break
			}
			value = f.expr(value)
			folded = append(folded, declaration{binary{"=", s.e.(binary).a, value}})
			if _, isNumber := value.(integer); of != "const long" || !isNumber {
				value = nil
			}
			bind(variable, value)
		case loop:
			folded = f.propagateLoop(s, folded)
		case branch:
			folded = append(folded, splice([]Stmt{If(f.expr(s.c), seq(f.propagate(contents(s.then))), seq(f.propagate(contents(s.otherwise))))})...)
		case block:
			folded = append(folded, block(f.propagate(s)))
		case headed:
			folded = append(folded, headed{s.head, seq(f.propagate(contents(s.body)))})
		default:
			folded = append(folded, s.fillStmt(f))
		}
	}
	return folded
}

// propagateLoop appends a loop, or its body if that runs once.
func (f *filler) propagateLoop(s loop, folded []Stmt) []Stmt {
	counter, from, _ := declared(s.init)
	test, _ := s.c.(binary)
	_, counts := s.next.(postfix)
	if counts && test.op == "<" && test.a == counter && !leaves(s.body) {
		first, isFixed := f.expr(from).(integer)
		if end, ok := f.expr(test.b).(integer); isFixed && ok && end == first+1 {
			for len(folded) > 0 && isPreamble(folded[len(folded)-1]) && !isComment(folded[len(folded)-1]) {
				folded = folded[:len(folded)-1]
			}
			once := append([]Stmt{Declare("const long", string(counter), first)}, contents(s.body)...)
			return append(folded, block(f.propagate(once)))
		}
	}
	inner := &filler{known: f.known}
	if _, shadows := f.known[counter]; shadows {
		inner.known = maps.Clone(f.known)
		delete(inner.known, counter)
	}
	return append(folded, loop{inner.expr(s.init), inner.expr(s.c), inner.expr(s.next), seq(inner.propagate(contents(s.body)))})
}

func isComment(s Stmt) bool {
	_, ok := s.(comment)
	return ok
}

// leaves reports whether a loop's body has a break or continue of its own.
func leaves(body Stmt) bool {
	return slices.ContainsFunc(contents(body), func(s Stmt) bool {
		switch s := s.(type) {
		case simple:
			words, _ := s.e.(phrase)
			return s.e == name("continue") || len(words) == 1 && (words[0].text == "continue" || words[0].text == "break")
		case branch:
			return leaves(s.then) || leaves(s.otherwise)
		case block:
			return leaves(seq(s))
		}
		return false
	})
}

// mentions holds the identifiers in the statements that follow.
type mentions map[string]bool

func (m mentions) note(nodes ...Node) {
	p := printer{mention: func(identifier string) { m[identifier] = true }}
	for _, node := range nodes {
		if node != nil {
			node.print(&p)
		}
	}
}

// dropUnused goes through a block from its end, and drops the constants that nothing after them mentions.
func (m mentions) dropUnused(stmts []Stmt) (kept []Stmt) {
	inside := func(body Stmt) Stmt { return seq(m.dropUnused(contents(body))) }
	for _, s := range slices.Backward(stmts) {
		switch t := s.(type) {
		case declaration:
			if variable, _, of := declared(t.e); strings.HasPrefix(of, "const ") && variable != "" && !m[string(variable)] {
				continue
			}
			m.note(s)
		case loop:
			s = loop{t.init, t.c, t.next, inside(t.body)}
			m.note(t.init, t.c, t.next)
		case branch:
			s = branch{t.c, inside(t.then), inside(t.otherwise)}
			m.note(t.c)
		case block:
			s = scoped(inside(t))
		case headed:
			s = headed{t.head, inside(t.body)}
			m.note(t.head)
		default:
			m.note(s)
		}
		kept = append(kept, s)
	}
	slices.Reverse(kept)
	return openLastBlock(splice(kept))
}

// openLastBlock drops the braces of a block that ends a list of statements, unless both declare one name.
func openLastBlock(stmts []Stmt) []Stmt {
	end := len(stmts)
	for end > 0 && isLayout(stmts[end-1]) {
		end--
	}
	if end == 0 {
		return stmts
	}
	last, isBlock := stmts[end-1].(block)
	opened, names := slices.Concat(stmts[:end-1], last), map[name]bool{}
	for _, s := range opened {
		if d, ok := s.(declaration); ok {
			variable, _, _ := declared(d.e)
			isBlock, names[variable] = isBlock && !names[variable], true
		}
	}
	if !isBlock {
		return stmts
	}
	return opened
}
