// Package cast is the C syntax tree that kernels are built from: constructors,
// templates with $holes, and a printer for C and its GPU dialects.
//
// Trees are immutable, so subtrees may be shared between files and goroutines.
package cast

import (
	"math"
	"strconv"
	"strings"
)

// Node is anything that can fill a hole: an Expr, a Stmt, a Type or a *File.
type Node interface{ print(p *printer) }

// Expr is a C expression.
type Expr interface {
	Node
	precedence() int
	fillExpr(f *filler) Expr
}

// Type is a C type by its spelling, such as "const float *restrict". It is
// also an Expr, for the builtins and operators that take a type.
type Type string

type (
	name    string
	integer int64
	number  string // any other constant, as it is spelt
	hole    struct {
		name string
		at   origin
	}
	binary struct {
		op   string
		a, b Expr
	}
	unary struct {
		op string
		a  Expr
	}
	// postfix is an increment, a decrement or the selection of a member.
	postfix struct {
		a      Expr
		op     string
		member Expr
	}
	cond struct{ c, a, b Expr }
	call struct {
		function Expr
		args     []Expr
	}
	index      struct{ a, i Expr }
	conversion struct{ to, a Expr }
	// list is a brace initialiser, or with a type a compound literal.
	list struct {
		of    Expr
		elems []Expr
	}
	// phrase is a run of a template's tokens that no pass looks into, such as a
	// declarator or an asm statement, with expressions and holes among them.
	phrase []word
	word   struct {
		gap  string // "", " " or "\n"
		text string
		expr Expr // in place of text
	}
)

// Name returns an identifier.
func Name(identifier string) Expr { return name(identifier) }

// Int returns an integer constant.
func Int(v int64) Expr { return integer(v) }

// IntValue returns the value of e, if e is an integer constant.
func IntValue(e Expr) (int64, bool) {
	v, ok := e.(integer)
	return int64(v), ok
}

// Float returns the shortest constant that is exactly v as a float (bits is 32)
// or a double (64). Infinities and NaN use the names INFINITY and NAN.
func Float(v float64, bits int) Expr {
	suffix := ""
	if bits == 32 {
		v, suffix = float64(float32(v)), "f"
	} else {
		bits = 64
	}
	switch {
	case math.IsNaN(v):
		return name("NAN")
	case math.Signbit(v):
		return unary{"-", Float(-v, bits)}
	case math.IsInf(v, 1):
		return name("INFINITY")
	}
	text := strconv.FormatFloat(v, 'g', -1, bits)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return number(text + suffix)
}

// Binary returns a op b, with integer constants folded.
func Binary(op string, a, b Expr) Expr {
	if folded := foldBinary(op, a, b); folded != nil {
		return folded
	}
	return binary{op, a, b}
}

// Unary returns op a for a prefix operator, with integer constants folded.
func Unary(op string, a Expr) Expr {
	if folded := foldUnary(op, a); folded != nil {
		return folded
	}
	return unary{op, a}
}

// Cond returns c ? a : b, or one branch if c is a constant.
func Cond(c, a, b Expr) Expr {
	switch v, constant := IntValue(c); {
	case !constant:
		return cond{c, a, b}
	case v != 0:
		return a
	}
	return b
}

// Call returns a call of the named function.
func Call(function string, args ...Expr) Expr { return call{name(function), clone(args)} }

// Index returns a[i].
func Index(a, i Expr) Expr { return index{a, i} }

// Member returns a.member.
func Member(a Expr, member string) Expr { return postfix{a, ".", name(member)} }

// Cast returns (to)e.
func Cast(to Type, e Expr) Expr { return conversion{to, e} }

// Literal returns the compound literal (of){elems}.
func Literal(of Type, elems ...Expr) Expr { return list{of, clone(elems)} }

// List returns the brace initialiser {elems}.
func List(elems ...Expr) Expr { return list{nil, clone(elems)} }

// clone keeps a tree safe from a caller who reuses a slice.
func clone[T any](items []T) []T { return append([]T(nil), items...) }
