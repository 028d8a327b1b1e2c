package cast

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Dialect says how a language of the C family differs from C.
type Dialect struct {
	// Prelude is printed first, as it is.
	Prelude string
	// Words respells names, type words and qualifiers. An empty spelling drops the word.
	Words map[string]string
	// Functions renames what is called, and comes before Words.
	Functions map[string]string
	// Constructors prints the compound literal of a type as a call, such as
	// make_float4(a, b, c, d) or (float4)(a, b, c, d).
	Constructors map[Type]string
	// Headerless drops #include lines, for a compiler that has no headers.
	Headerless bool
	// Lines adds #line marks, so that a compiler's messages point into the templates.
	Lines bool
}

// C is GNU C, as gcc and clang take it.
var C Dialect

// Print returns the text of a file.
func Print(file *File, dialect Dialect) (string, error) {
	if file == nil {
		return "", errors.New("there is no file to print")
	}
	p := printer{Dialect: dialect}
	if p.Prelude != "" {
		p.text(strings.TrimRight(p.Prelude, "\n") + "\n\n")
	}
	file.print(&p)
	if p.err != nil {
		return "", p.err
	}
	p.trim("\n")
	p.text("\n")
	return string(p.out), nil
}

// String returns an expression as C. Equal trees give equal strings.
func String(e Expr) string {
	if n, ok := e.(name); ok {
		return string(n)
	}
	p := printer{out: make([]byte, 0, 64)}
	p.expr(e, precComma)
	return string(p.out)
}

// printer keeps its first error, so that the methods that use it check none.
type printer struct {
	Dialect
	out     []byte
	depth   int
	mention func(identifier string) // if set, hears of each one, and the text is not kept
	err     error
}

func (p *printer) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

func (p *printer) text(s string) {
	if p.mention != nil {
		return
	}
	if len(p.out)+len(s) > cap(p.out) { // append would grow a long text by only a quarter
		p.out = slices.Grow(p.out, len(p.out)+len(s))
	}
	p.out = append(p.out, s...)
}

func (p *printer) endsWith(s string) bool { return bytes.HasSuffix(p.out, []byte(s)) }

func (p *printer) indent() {
	for range p.depth {
		p.text("    ")
	}
}

func (p *printer) trim(cutset string) { p.out = bytes.TrimRight(p.out, cutset) }

// words prints text, respelling the identifiers in it.
func (p *printer) words(text string) {
	if p.Words == nil && p.mention == nil {
		p.text(text)
		return
	}
	for text != "" {
		n := tokenLength(text)
		spelling := text[:n]
		if isIdentifier(spelling) {
			spelling = p.identifier(spelling)
		}
		p.text(spelling)
		if text = text[n:]; spelling == "" {
			text = strings.TrimPrefix(text, " ")
		}
	}
}

// identifier returns the spelling of one that is about to be printed.
func (p *printer) identifier(text string) string {
	if p.mention != nil {
		p.mention(text)
	}
	if spelling, respelt := p.Words[text]; respelt {
		return spelling
	}
	return text
}

// body prints statements in braces, and leaves the line open.
func (p *printer) body(stmts []Stmt) {
	p.text("{\n")
	p.depth++
	seq(stmts).print(p)
	p.depth--
	if p.endsWith(":\n") {
		p.out = append(p.out[:len(p.out)-1], ";\n"...)
	}
	p.trim("\n")
	p.text("\n")
	p.indent()
	p.text("}")
}

func (p *printer) line(e Expr, end string) {
	p.indent()
	p.expr(e, precComma)
	p.text(end)
}

// condition prints c in parentheses, doubled round an assignment as compilers ask.
func (p *printer) condition(c Expr) {
	p.text("(")
	p.expr(c, precCond)
	p.text(")")
}

func (f *File) print(p *printer) {
	for _, it := range f.items {
		it.stmt.print(p)
		if stmts := contents(it.stmt); len(stmts) > 0 {
			if _, ok := stmts[len(stmts)-1].(headed); ok {
				blank{}.print(p)
			}
		}
	}
}

func (s simple) print(p *printer)      { p.line(s.e, ";\n") }
func (s declaration) print(p *printer) { p.line(s.e, ";\n") }

func (s label) print(p *printer) {
	p.depth--
	p.line(s.e, ":\n")
	p.depth++
}

func (s seq) print(p *printer) {
	for _, stmt := range s {
		stmt.print(p)
	}
}

func (s block) print(p *printer) {
	p.indent()
	p.body(s)
	p.text("\n")
}

func (s branch) print(p *printer) {
	p.indent()
	s.printChain(p)
	p.text("\n")
}

func (s branch) printChain(p *printer) {
	p.text("if ")
	p.condition(s.c)
	p.text(" ")
	p.body(contents(s.then))
	otherwise := contents(s.otherwise)
	if next, ok := sole(otherwise).(branch); ok && !p.Lines {
		p.text(" else ")
		next.printChain(p)
	} else if len(otherwise) > 0 {
		p.text(" else ")
		p.body(otherwise)
	}
}

func (s loop) print(p *printer) {
	p.indent()
	p.text("for (")
	for i, clause := range [...]Expr{s.init, s.c, s.next} {
		if i > 0 {
			p.text(";")
		}
		if clause != nil {
			p.text(" "[:min(i, 1)])
			p.expr(clause, precComma)
		}
	}
	p.text(") ")
	p.body(contents(s.body))
	p.text("\n")
}

func (s headed) print(p *printer) {
	p.line(s.head, " ")
	p.body(contents(s.body))
	p.text("\n")
}

func (s doWhile) print(p *printer) {
	p.indent()
	p.text("do ")
	p.body(contents(s.body))
	p.text(" while ")
	p.condition(s.c)
	p.text(";\n")
}

func (s comment) print(p *printer) {
	for _, line := range s {
		p.indent()
		p.text(line)
		p.text("\n")
	}
}

func (s directive) isPragma() bool { return strings.HasPrefix(String(s.line), "#pragma") }

func (s directive) print(p *printer) {
	if p.Headerless && strings.HasPrefix(String(s.line), "#include") {
		return
	}
	if p.depth > 0 && s.isPragma() {
		p.indent()
	}
	s.line.print(p)
	p.text("\n")
}

func (blank) print(p *printer) {
	if len(p.out) > 0 && !p.endsWith("\n\n") && !p.endsWith("{\n") {
		p.text("\n")
	}
}

func (s origin) print(p *printer) {
	if p.Lines {
		p.out = fmt.Appendf(p.out, "#line %d \"%s\"\n", s.line, escape(s.file))
	}
}

// escape makes text fit for a string literal.
func escape(text string) []byte {
	var escaped []byte
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '?' {
			escaped = fmt.Appendf(escaped, `\%03o`, c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return escaped
}
