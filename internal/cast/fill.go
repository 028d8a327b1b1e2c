package cast

import (
	"fmt"
	"slices"
)

// Holes gives each hole of a template its subtree. Keys have no $.
type Holes map[string]Node

// Fill returns the template with its holes filled, integer constants folded
// and dead branches dropped. Holes in dead branches need no value.
func (t *Template) Fill(holes Holes) (*File, error) {
	f := &filler{holes: holes}
	file := &File{}
	for _, it := range t.items {
		if inserted, ok := f.fileFor(it); ok {
			file.items = append(file.items, inserted.items...)
			continue
		}
		file.items = append(file.items, item{it.stmt.fillStmt(f), f.exprs(it.names), it.optional, f.signature(it.function), f.expr(it.alias)})
	}
	if f.err != nil {
		return nil, f.err
	}
	return file, nil
}

// Body returns the filled statements of one function, with no braces round
// them. A function that a hole names is found by that hole, as in "$name".
func (t *Template) Body(function string, holes Holes) (Stmt, error) {
	for _, it := range t.items {
		if it.function == nil || String(it.names[0]) != function {
			continue
		}
		f := &filler{holes: holes}
		body := seq(contents(it.function.body.fillStmt(f)))
		if f.err != nil {
			return nil, f.err
		}
		return body, nil
	}
	return nil, fmt.Errorf("%s defines no function %s", t.name, function)
}

// filler keeps its first error, so that the methods that use it check none.
type filler struct {
	holes Holes
	known map[name]Expr // see Simplify
	err   error
}

func (f *filler) fail(h hole, problem string) {
	if f.err == nil {
		f.err = fmt.Errorf("%s:%d: $%s %s", h.at.file, h.at.line, h.name, problem)
	}
}

// fileFor returns the file that fills a top-level hole.
func (f *filler) fileFor(it item) (*File, bool) {
	stmts := contents(it.stmt)
	s, _ := stmts[len(stmts)-1].(simple)
	h, isHole := s.e.(hole)
	file, isFile := f.holes[h.name].(*File)
	return Join(file), isHole && isFile
}

func (f *filler) signature(fn *function) *function {
	if fn == nil || fn.static {
		return nil
	}
	filled := &function{result: fn.result.fillExpr(f).(phrase)}
	for _, p := range fn.parameters {
		filled.parameters = append(filled.parameters, parameter{p.name, f.expr(p.of), f.exprs(p.sizes)})
	}
	return filled
}

func (f *filler) expr(e Expr) Expr {
	if e == nil {
		return nil
	}
	return e.fillExpr(f)
}

func (f *filler) exprs(list []Expr) []Expr {
	filled := make([]Expr, len(list))
	for i, e := range list {
		filled[i] = e.fillExpr(f)
	}
	return filled
}

// stmts fills a list. A statement that vanishes takes its comments and pragmas with it.
func (f *filler) stmts(list []Stmt) []Stmt {
	filled := make([]Stmt, 0, len(list))
	preamble := 0 // where the notes above the next statement start
	for _, s := range list {
		next := splice([]Stmt{s.fillStmt(f)})
		if !slices.ContainsFunc(next, func(s Stmt) bool { return !isLayout(s) }) && !isLayout(s) {
			filled = filled[:preamble]
			continue
		}
		filled = append(filled, next...)
		if !isPreamble(s) {
			preamble = len(filled)
		}
	}
	return filled
}

func isPreamble(s Stmt) bool {
	switch s := s.(type) {
	case comment, origin:
		return true
	case directive:
		return s.isPragma()
	}
	return false
}

func (e Type) fillExpr(*filler) Expr    { return e }
func (e integer) fillExpr(*filler) Expr { return e }
func (e number) fillExpr(*filler) Expr  { return e }

func (e name) fillExpr(f *filler) Expr {
	if value, ok := f.known[e]; ok {
		return value
	}
	return e
}

func (e hole) fillExpr(f *filler) Expr {
	switch value := f.holes[e.name].(type) {
	case Expr:
		return value
	case nil:
		f.fail(e, "has no value")
	default:
		f.fail(e, "needs an expression or a type, not a statement")
	}
	return e
}

func (e binary) fillExpr(f *filler) Expr {
	a := f.expr(e.a)
	if decides(e.op, a) {
		return truth(a)
	}
	return Binary(e.op, a, f.expr(e.b))
}

func (e cond) fillExpr(f *filler) Expr {
	c := f.expr(e.c)
	if _, constant := IntValue(c); constant {
		return f.expr(Cond(c, e.a, e.b))
	}
	return cond{c, f.expr(e.a), f.expr(e.b)}
}

func (e unary) fillExpr(f *filler) Expr      { return Unary(e.op, f.expr(e.a)) }
func (e postfix) fillExpr(f *filler) Expr    { return postfix{f.expr(e.a), e.op, f.expr(e.member)} }
func (e call) fillExpr(f *filler) Expr       { return call{f.expr(e.function), f.exprs(e.args)} }
func (e index) fillExpr(f *filler) Expr      { return index{f.expr(e.a), f.expr(e.i)} }
func (e conversion) fillExpr(f *filler) Expr { return conversion{f.expr(e.to), f.expr(e.a)} }
func (e list) fillExpr(f *filler) Expr       { return list{f.expr(e.of), f.exprs(e.elems)} }

func (e phrase) fillExpr(f *filler) Expr {
	filled := slices.Clone(e)
	for i := range filled {
		filled[i].expr = f.expr(filled[i].expr)
	}
	return filled
}

func (s simple) fillStmt(f *filler) Stmt {
	if h, ok := s.e.(hole); ok {
		if value, ok := f.holes[h.name].(Stmt); ok {
			return value
		}
	}
	return simple{f.expr(s.e)}
}

func (s branch) fillStmt(f *filler) Stmt {
	c := f.expr(s.c)
	switch v, constant := IntValue(c); {
	case !constant:
		return branch{c, s.then.fillStmt(f), s.otherwise.fillStmt(f)}
	case v != 0:
		return scoped(s.then.fillStmt(f))
	}
	return scoped(s.otherwise.fillStmt(f))
}

func (s loop) fillStmt(f *filler) Stmt {
	return loop{f.expr(s.init), f.expr(s.c), f.expr(s.next), s.body.fillStmt(f)}
}

func (s declaration) fillStmt(f *filler) Stmt { return declaration{f.expr(s.e)} }
func (s label) fillStmt(f *filler) Stmt       { return label{f.expr(s.e)} }
func (s block) fillStmt(f *filler) Stmt       { return block(f.stmts(s)) }
func (s seq) fillStmt(f *filler) Stmt         { return seq(f.stmts(s)) }
func (s headed) fillStmt(f *filler) Stmt      { return headed{f.expr(s.head), s.body.fillStmt(f)} }
func (s doWhile) fillStmt(f *filler) Stmt     { return doWhile{s.body.fillStmt(f), f.expr(s.c)} }
func (s directive) fillStmt(f *filler) Stmt   { return directive{f.expr(s.line)} }
func (s comment) fillStmt(*filler) Stmt       { return s }
func (s blank) fillStmt(*filler) Stmt         { return s }
func (s origin) fillStmt(*filler) Stmt        { return s }
