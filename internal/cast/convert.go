package cast

import (
	"fmt"
	"slices"

	"modernc.org/cc/v4"
)

// converter turns the parser's tree into ours. It goes through the source in
// order, and keeps its first error.
type converter struct {
	tokenList
	file     string
	byOffset map[int]int // from the parser's positions to tokens
	next     int         // the first token of the next statement
	holes    map[string]bool
	err      error
}

func (c *converter) at(t cc.Token) int { return c.byOffset[t.Position().Offset] }

func (c *converter) origin(i int) origin { return origin{c.file, c.tokenList[i].line} }

func (c *converter) unsupported(i int, what string) {
	if c.err == nil {
		c.err = fmt.Errorf("%s:%d: a template cannot have %s", c.file, c.tokenList[i].line, what)
	}
}

// notes takes the comments, directives and blank lines that belong to a token.
func (c *converter) notes(i int) []Stmt {
	notes := c.tokenList[i].notes
	c.tokenList[i].notes = nil
	for _, note := range notes {
		if d, ok := note.(directive); ok {
			for _, w := range d.line.(phrase) {
				if h, ok := w.expr.(hole); ok {
					c.holes[h.name] = true
				}
			}
		}
	}
	return notes
}

// identifier returns the name or the hole at token i.
func (c *converter) identifier(i int) Expr {
	text := c.text(i)
	if !isHole(text) {
		return name(text)
	}
	c.holes[text[1:]] = true
	return hole{text[1:], c.origin(i)}
}

// phrase returns the tokens from first up to end.
func (c *converter) phrase(first, end int) phrase {
	words := make(phrase, 0, end-first)
	for i := first; i < end; i++ {
		w := word{gap: c.tokenList[i].gap, text: c.text(i)}
		if isHole(w.text) {
			w.text, w.expr = "", c.identifier(i)
		}
		words = append(words, w)
	}
	return words
}

// span returns a node's first token, and the one after its last.
func (c *converter) span(n cc.Node) (first, end int) {
	tokens := cc.NodeTokens(n)
	return c.at(tokens[0]), c.at(tokens[len(tokens)-1]) + 1
}

func (c *converter) unit(unit *cc.TranslationUnit) []item {
	var items []item
	for ; unit != nil; unit = unit.TranslationUnit {
		external := unit.ExternalDeclaration
		if external.Declaration != nil && external.Declaration.Position().Filename == "<predefined>" {
			continue
		}
		// Directives, and comments that a blank line sets apart, outlive the declaration.
		notes := c.notes(c.next)
		attached := len(notes)
		for attached > 0 && isPreamble(notes[attached-1]) {
			attached--
		}
		if slices.ContainsFunc(notes[:attached], func(s Stmt) bool { return !isLayout(s) }) {
			items, notes = append(items, item{stmt: seq(notes[:attached])}), notes[attached:]
		}
		start := c.origin(c.next)
		it := c.external(external)
		it.stmt = Seq(seq(notes), seq(c.notes(c.next-1)), start, it.stmt)
		items = append(items, it)
	}
	if notes := c.notes(len(c.tokenList) - 1); len(notes) > 0 {
		items = append(items, item{stmt: seq(notes)})
	}
	for i := range c.tokenList {
		if slices.ContainsFunc(c.notes(i), func(s Stmt) bool { _, ok := s.(directive); return ok }) {
			c.unsupported(i, "a directive in the middle of a statement")
		}
	}
	return items
}

func (c *converter) external(n *cc.ExternalDeclaration) item {
	first := c.next
	switch {
	case n.FunctionDefinition != nil:
		return c.function(n.FunctionDefinition)
	case isHole(c.text(first)) && c.is(first+1, ";"):
		c.next += 2
		return item{stmt: simple{c.identifier(first)}}
	case n.Declaration == nil:
		return item{stmt: c.verbatim()}
	}
	it := item{stmt: declaration{c.declaration(n.Declaration)}}
	for l := n.Declaration.InitDeclaratorList; l != nil; l = l.InitDeclaratorList {
		it.names = append(it.names, c.identifier(c.at(l.InitDeclarator.Declarator.NameTok())))
	}
	for i := first; i < c.next; i++ {
		if c.is(i, "enum") || c.is(i, "struct", "union") && c.isName(i+1) && c.is(i+2, "{") {
			return it // it declares more than its names
		}
	}
	if last := c.next - 2; c.is(first, "typedef") && len(it.names) == 1 && c.text(last) == String(it.names[0]) {
		it.alias = c.phrase(first+1, last)
	}
	it.optional = c.has(first, c.next, "typedef") || c.has(first, c.next, "static")
	return it
}

func (c *converter) has(first, end int, text string) bool {
	return slices.ContainsFunc(c.tokenList[first:end], func(t token) bool { return t.text == text })
}

func (c *converter) function(n *cc.FunctionDefinition) item {
	first, named := c.next, c.at(n.Declarator.NameTok())
	fn := &function{result: c.phrase(first, named), static: c.has(first, named, "static")}
	if list := n.Declarator.DirectDeclarator.ParameterTypeList; list != nil && !fn.static {
		for l := list.ParameterList; l != nil; l = l.ParameterList {
			if p := c.parameter(l.ParameterDeclaration); String(p.of) != "void" {
				fn.parameters = append(fn.parameters, p)
			}
		}
	}
	head := c.phrase(first, c.at(n.CompoundStatement.Token))
	fn.body = c.block(n.CompoundStatement)
	return item{headed{head, fn.body}, []Expr{c.identifier(named)}, fn.static, fn, nil}
}

func (c *converter) parameter(n *cc.ParameterDeclaration) parameter {
	first, end := c.span(n)
	if n.Declarator == nil {
		return parameter{of: c.phrase(first, end)}
	}
	named := c.at(n.Declarator.NameTok())
	p := parameter{name: c.text(named), of: c.phrase(first, named)}
	if c.is(named+1, "[") {
		p.of = append(c.phrase(first, named), word{gap: " ", text: "*"})
		if qualifiers[c.text(named+2)] {
			p.of = append(p.of.(phrase), word{text: c.text(named + 2)})
		}
	}
	for d := n.Declarator.DirectDeclarator; d != nil; d = d.DirectDeclarator {
		switch {
		case d.AssignmentExpression != nil:
			p.sizes = slices.Insert(p.sizes, 0, c.expr(d.AssignmentExpression))
		case d.Case == cc.DirectDeclaratorArr:
			p.sizes = nil // x[][3] is a pointer, as far as its length goes
		case d.Case != cc.DirectDeclaratorIdent:
			return parameter{name: p.name, of: c.phrase(first, end)}
		}
	}
	return p
}

// declaration converts one that starts at the next token, without its semicolon.
func (c *converter) declaration(n *cc.Declaration) Expr {
	if n.Case != cc.DeclarationDecl || n.InitDeclaratorList == nil {
		return c.verbatim().e
	}
	var all Expr
	for l := n.InitDeclaratorList; l != nil; l = l.InitDeclaratorList {
		end := c.at(n.Token)
		if l.InitDeclaratorList != nil {
			end = c.at(l.InitDeclaratorList.Token)
		}
		var one Expr
		if d := l.InitDeclarator; d.Initializer == nil {
			one = c.declarator(d.Declarator, end)
		} else {
			one = binary{"=", c.declarator(d.Declarator, c.at(d.Token)), c.initializer(d.Initializer)}
		}
		if all != nil {
			one = binary{",", all, one}
		}
		all, c.next = one, end+1
	}
	return all
}

// declarator returns the tokens up to end, with array sizes as expressions so that they fold.
func (c *converter) declarator(n *cc.Declarator, end int) phrase {
	var tail phrase
	for d := n.DirectDeclarator; d != nil; d = d.DirectDeclarator {
		if d.Case == cc.DirectDeclaratorArr && d.AssignmentExpression != nil {
			tail = slices.Concat(phrase{{expr: c.expr(d.AssignmentExpression)}}, c.phrase(c.at(d.Token2), end), tail)
			end = c.at(d.Token) + 1
		}
	}
	return append(c.phrase(c.next, end), tail...)
}

// verbatim takes the tokens up to the next semicolon outside braces.
func (c *converter) verbatim() simple {
	first := c.next
	for depth := 0; depth > 0 || !c.is(c.next, ";", ""); c.next++ {
		switch c.text(c.next) {
		case "{":
			depth++
		case "}":
			depth--
		}
	}
	c.next++
	return simple{c.phrase(first, c.next-1)}
}
