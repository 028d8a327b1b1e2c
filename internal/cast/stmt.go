package cast

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Stmt is a C statement or declaration, or a sequence of them.
type Stmt interface {
	Node
	fillStmt(f *filler) Stmt
}

type (
	// simple is an expression, or a phrase such as "break", and a semicolon.
	simple      struct{ e Expr }
	declaration struct{ e Expr }
	label       struct{ e Expr }
	block       []Stmt
	seq         []Stmt
	branch      struct {
		c               Expr
		then, otherwise Stmt
	}
	loop struct {
		init, c, next Expr
		body          Stmt
	}
	// headed is a function, a switch or a while loop.
	headed struct {
		head Expr
		body Stmt
	}
	doWhile struct {
		body Stmt
		c    Expr
	}
	comment   []string // lines, with their delimiters
	directive struct{ line Expr }
	blank     struct{}
	// origin says where in a template the next statement was written.
	origin struct {
		file string
		line int
	}
)

// Declare declares a variable. init may be nil.
func Declare(of Type, variable string, init Expr) Stmt {
	return declare(declarator(of, variable), init)
}

// DeclareArray declares an array. init may be nil.
func DeclareArray(of Type, variable string, length int, init Expr) Stmt {
	return declare(append(declarator(of, variable), word{text: "[" + strconv.Itoa(length) + "]"}), init)
}

func declarator(of Type, variable string) phrase {
	return phrase{{expr: of}, {gap: " ", expr: name(variable)}}
}

func declare(declarator phrase, init Expr) declaration {
	if init == nil {
		return declaration{declarator}
	}
	return declaration{binary{"=", declarator, init}}
}

// Assign returns lhs op rhs, where op is "=", "+=" or the like.
func Assign(lhs Expr, op string, rhs Expr) Stmt { return simple{binary{op, lhs, rhs}} }

// Do evaluates e for its effects.
func Do(e Expr) Stmt { return simple{e} }

// Continue goes on with the next iteration of the enclosing loop.
func Continue() Stmt { return simple{name("continue")} }

// Return leaves the function with a value, or with none if e is nil.
func Return(e Expr) Stmt {
	if e == nil {
		return simple{name("return")}
	}
	return simple{unary{"return", e}}
}

// For counts a long variable by step, while it is less than to.
func For(counter string, from, to Expr, step int64, body ...Stmt) Stmt {
	var next Expr = binary{"+=", name(counter), integer(step)}
	if step == 1 {
		next = postfix{a: name(counter), op: "++"}
	}
	return loop{declare(declarator("long", counter), from).e, binary{"<", name(counter), to}, next, Seq(body...)}
}

// If returns a branch, or one side of it if c is a constant. otherwise may be nil.
func If(c Expr, then, otherwise Stmt) Stmt {
	switch v, constant := IntValue(c); {
	case !constant:
		return branch{c, Seq(then), Seq(otherwise)}
	case v != 0:
		return scoped(then)
	}
	return scoped(otherwise)
}

// Block puts statements in braces.
func Block(stmts ...Stmt) Stmt { return block(splice(stmts)) }

// Seq splices statements into the enclosing block. Nil ones are left out.
func Seq(stmts ...Stmt) Stmt { return seq(splice(stmts)) }

// splice returns stmts with no seq and no nil among them.
func splice(stmts []Stmt) []Stmt {
	flat := make([]Stmt, 0, len(stmts))
	for _, s := range stmts {
		if inner, ok := s.(seq); ok {
			flat = append(flat, inner...)
		} else if s != nil {
			flat = append(flat, s)
		}
	}
	return flat
}

// contents returns the statements of a body, without its braces.
func contents(body Stmt) []Stmt {
	stmts := splice([]Stmt{body})
	if only, ok := sole(stmts).(block); ok {
		return only
	}
	return stmts
}

// sole returns the one statement among stmts that prints as C, or nil.
func sole(stmts []Stmt) (only Stmt) {
	for _, s := range stmts {
		if isLayout(s) {
			continue
		}
		if only != nil {
			return nil
		}
		only = s
	}
	return only
}

func isLayout(s Stmt) bool {
	switch s.(type) {
	case origin, blank:
		return true
	}
	return false
}

// scoped returns a body that stands alone, in braces only if it declares something.
func scoped(body Stmt) Stmt {
	stmts := contents(body)
	if slices.ContainsFunc(stmts, func(s Stmt) bool { _, ok := s.(declaration); return ok }) {
		return block(stmts)
	}
	return seq(stmts)
}

// Pragma returns the line "#pragma text", whose words a dialect may respell.
func Pragma(text string) Stmt {
	return directive{Type("#pragma " + strings.Join(strings.Fields(text), " "))}
}

// Comment returns a comment that no text can break out of.
func Comment(text string) Stmt {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(" * "+defuse(line), " ")
	}
	lines[0] = "/" + lines[0][1:]
	lines[len(lines)-1] += " */"
	return comment(lines)
}

// defuse escapes control characters, and parts comment delimiters and trigraphs.
func defuse(line string) string {
	var safe strings.Builder
	var last rune
	for _, r := range line {
		if last == '*' && r == '/' || last == '/' && r == '*' || last == '?' && r == '?' {
			safe.WriteByte(' ')
		}
		if unicode.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			fmt.Fprintf(&safe, "<%U>", r)
		}
		last = r
	}
	return safe.String()
}
