package cast

import (
	"math"
	"strconv"
	"strings"
)

// C's levels of precedence, loosest first.
const (
	precUnknown = iota
	precComma
	precAssign
	precCond
	precOr
	precAnd
	precBitOr
	precBitXor
	precBitAnd
	precEquality
	precRelation
	precShift
	precAdd
	precMul
	precUnary
	precPostfix
)

func (e binary) precedence() int {
	switch e.op {
	case "*", "/", "%":
		return precMul
	case "+", "-":
		return precAdd
	case "<<", ">>":
		return precShift
	case "<", "<=", ">", ">=":
		return precRelation
	case "==", "!=":
		return precEquality
	case "&":
		return precBitAnd
	case "^":
		return precBitXor
	case "|":
		return precBitOr
	case "&&":
		return precAnd
	case "||":
		return precOr
	case "=", "+=", "-=", "*=", "/=", "%=", "<<=", ">>=", "&=", "^=", "|=":
		return precAssign
	case ",":
		return precComma
	}
	return precUnknown
}

func (e integer) precedence() int {
	if e < 0 {
		return precUnary
	}
	return precPostfix
}

func (Type) precedence() int       { return precPostfix }
func (name) precedence() int       { return precPostfix }
func (number) precedence() int     { return precPostfix }
func (hole) precedence() int       { return precPostfix }
func (unary) precedence() int      { return precUnary }
func (postfix) precedence() int    { return precPostfix }
func (cond) precedence() int       { return precCond }
func (call) precedence() int       { return precPostfix }
func (index) precedence() int      { return precPostfix }
func (conversion) precedence() int { return precUnary }
func (list) precedence() int       { return precPostfix }
func (phrase) precedence() int     { return precPostfix }

// expr prints e, in parentheses if it binds less tightly than least.
func (p *printer) expr(e Expr, least int) {
	switch {
	case e == nil:
		p.fail("an expression is missing after %q", p.out[max(0, len(p.out)-40):])
	case e.precedence() < least:
		p.text("(")
		e.print(p)
		p.text(")")
	default:
		e.print(p)
	}
}

func (p *printer) exprs(open string, list []Expr, end string) {
	p.text(open)
	for i, e := range list {
		if i > 0 {
			p.text(", ")
		}
		p.expr(e, precAssign)
	}
	p.text(end)
}

func (e Type) print(p *printer)   { p.words(string(e)) }
func (e name) print(p *printer)   { p.words(string(e)) }
func (e number) print(p *printer) { p.text(string(e)) }
func (e hole) print(p *printer)   { p.text("$" + e.name) }

func (e integer) print(p *printer) {
	if e == math.MinInt64 {
		p.text("(-9223372036854775807 - 1)")
		return
	}
	p.out = strconv.AppendInt(p.out, int64(e), 10)
}

func (e binary) print(p *printer) {
	level := e.precedence()
	left, right := level, level+1
	switch level {
	case precUnknown:
		p.fail("%q is not a binary operator of C", e.op)
	case precAssign:
		left, right = precUnary, precAssign
	}
	if not, ok := e.a.(unary); ok && not.op == "!" && level >= precBitOr && level <= precRelation {
		left = precPostfix
	}
	p.expr(e.a, clarified(level, e.a, left))
	if level != precComma {
		p.text(" ")
	}
	p.text(e.op)
	p.text(" ")
	p.expr(e.b, clarified(level, e.b, right))
}

// clarified raises least where -Wparentheses wants an operand of the given level bracketed.
func clarified(level int, operand Expr, least int) int {
	if operand == nil {
		return least
	}
	switch inner := operand.precedence(); level {
	case precOr:
		if inner == precAnd {
			return precUnary
		}
	case precBitOr, precBitXor, precBitAnd, precShift:
		if inner != level {
			return max(least, precUnary)
		}
	case precEquality, precRelation:
		return max(least, precShift)
	}
	return least
}

func (e unary) print(p *printer) {
	p.text(e.op)
	if e.op == "return" {
		p.text(" ")
		p.expr(e.a, precComma)
		return
	}
	least := precUnary
	inner, nested := e.a.(unary)
	if v, _ := IntValue(e.a); v < 0 || nested && strings.HasPrefix(inner.op, e.op) && e.op != "!" && e.op != "*" {
		least = precPostfix // - -x is not --x
	}
	p.expr(e.a, least)
}

func (e postfix) print(p *printer) {
	p.expr(e.a, precPostfix)
	p.text(e.op)
	if e.member != nil {
		e.member.print(p)
	}
}

func (e cond) print(p *printer) {
	least := precOr
	if e.c != nil && e.c.precedence() >= precBitOr && e.c.precedence() != precEquality && e.c.precedence() != precRelation {
		least = precUnary
	}
	p.expr(e.c, least)
	p.text(" ? ")
	p.expr(e.a, precOr)
	p.text(" : ")
	p.expr(e.b, precCond)
}

func (e call) print(p *printer) {
	function, _ := e.function.(name)
	if renamed, ok := p.Functions[string(function)]; ok {
		p.text(renamed)
	} else {
		p.expr(e.function, precPostfix)
	}
	p.exprs("(", e.args, ")")
}

func (e index) print(p *printer) {
	p.expr(e.a, precPostfix)
	p.text("[")
	p.expr(e.i, precAssign)
	p.text("]")
}

func (e conversion) print(p *printer) {
	p.exprs("(", []Expr{e.to}, ")")
	p.expr(e.a, precUnary)
}

func (e list) print(p *printer) {
	if e.of != nil {
		if p.Constructors != nil {
			if constructor, ok := p.Constructors[Type(String(e.of))]; ok {
				p.exprs(constructor+"(", e.elems, ")")
				return
			}
		}
		p.exprs("(", []Expr{e.of}, ")")
	}
	p.exprs("{", e.elems, "}")
}

func (e phrase) print(p *printer) {
	afterType := false
	for i, w := range e {
		switch {
		case i == 0:
		case w.gap == "\n":
			p.text("\n")
			p.indent()
			if w.text != "}" {
				p.text("    ")
			}
		case p.wantsSpace(afterType):
			p.text(w.gap)
		}
		_, afterType = w.expr.(Type)
		switch {
		case w.expr == nil:
			p.words(w.text)
		case i > 0 && i+1 < len(e) && encloses(e[i-1].text, e[i+1].text):
			p.expr(w.expr, precAssign)
		default:
			p.expr(w.expr, precPostfix)
		}
	}
}

// encloses reports whether an expression between two tokens needs no parentheses.
func encloses(before, after string) bool {
	return (before == "(" || before == "[" || before == ",") && (after == ")" || after == "]" || after == ",")
}

// wantsSpace is false after a word that a dialect dropped, and after a pointer type's star.
func (p *printer) wantsSpace(afterType bool) bool {
	if len(p.out) == 0 {
		return false
	}
	last := p.out[len(p.out)-1]
	return last != ' ' && last != '\n' && last != '(' && (last != '*' || !afterType)
}
