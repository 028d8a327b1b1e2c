package cast

import "modernc.org/cc/v4"

func (c *converter) block(n *cc.CompoundStatement) Stmt {
	stmts := c.notes(c.at(n.Token))
	c.next = c.at(n.Token) + 1
	for l := n.BlockItemList; l != nil; l = l.BlockItemList {
		switch item := l.BlockItem; {
		case item.Statement != nil:
			stmts = append(stmts, c.stmt(item.Statement))
		case item.Declaration == nil:
			c.unsupported(c.next, "a nested function or a local label")
		case !isInjected(item.Declaration):
			stmts = append(stmts, c.annotated(func() Stmt { return declaration{c.declaration(item.Declaration)} }))
		}
	}
	c.next = c.at(n.Token2) + 1
	return Block(append(stmts, c.notes(c.next-1)...)...)
}

// isInjected reports whether the parser made the declaration up.
func isInjected(n *cc.Declaration) bool {
	if n.InitDeclaratorList == nil {
		return false
	}
	name := n.InitDeclaratorList.InitDeclarator.Declarator.Name()
	return name == "__func__" || name == "__FUNCTION__" || name == "__PRETTY_FUNCTION__"
}

// annotated puts a statement's notes above it, the comment that trails it included.
func (c *converter) annotated(convert func() Stmt) Stmt {
	above, start := c.notes(c.next), c.origin(c.next)
	s := convert()
	return Seq(seq(above), seq(c.notes(c.next-1)), start, s)
}

func (c *converter) stmt(n *cc.Statement) Stmt {
	return c.annotated(func() Stmt {
		switch n.Case {
		case cc.StatementCompound:
			return c.block(n.CompoundStatement)
		case cc.StatementSelection:
			return c.selection(n.SelectionStatement)
		case cc.StatementIteration:
			return c.iteration(n.IterationStatement)
		case cc.StatementLabeled:
			return c.labeled(n.LabeledStatement)
		case cc.StatementExpr:
			if s := n.ExpressionStatement; s.ExpressionList != nil {
				c.next = c.at(s.Token) + 1
				return simple{c.expr(s.ExpressionList)}
			}
		case cc.StatementJump:
			if s := n.JumpStatement; s.Case == cc.JumpStatementReturn {
				c.next = c.at(s.Token2) + 1
				return Return(c.expr(s.ExpressionList))
			}
		}
		return c.verbatim()
	})
}

// stmtAfter converts the statement that follows a token.
func (c *converter) stmtAfter(t cc.Token, n *cc.Statement) Stmt {
	c.next = c.at(t) + 1
	return c.stmt(n)
}

func (c *converter) labeled(n *cc.LabeledStatement) Stmt {
	colon := n.Token2
	if n.Case == cc.LabeledStatementRange {
		colon = n.Token3
	}
	head := label{c.phrase(c.next, c.at(colon))}
	return Seq(head, c.stmtAfter(colon, n.Statement))
}

func keywordHead(keyword string, e Expr) Expr {
	return phrase{{text: keyword}, {gap: " ", text: "("}, {expr: e}, {text: ")"}}
}

func (c *converter) selection(n *cc.SelectionStatement) Stmt {
	test := c.expr(n.ExpressionList)
	then := c.stmtAfter(n.Token3, n.Statement)
	switch n.Case {
	case cc.SelectionStatementSwitch:
		return headed{keywordHead("switch", test), then}
	case cc.SelectionStatementIfElse:
		return branch{test, then, c.stmtAfter(n.Token4, n.Statement2)}
	}
	return branch{test, then, Seq()}
}

func (c *converter) iteration(n *cc.IterationStatement) Stmt {
	switch n.Case {
	case cc.IterationStatementWhile:
		return headed{keywordHead("while", c.expr(n.ExpressionList)), c.stmtAfter(n.Token3, n.Statement)}
	case cc.IterationStatementDo:
		body := c.stmtAfter(n.Token, n.Statement)
		c.next = c.at(n.Token5) + 1
		return doWhile{body, c.expr(n.ExpressionList)}
	case cc.IterationStatementForDecl:
		c.next = c.at(n.Token2) + 1
		return loop{c.declaration(n.Declaration), c.expr(n.ExpressionList), c.expr(n.ExpressionList2), c.stmtAfter(n.Token4, n.Statement)}
	}
	return loop{c.expr(n.ExpressionList), c.expr(n.ExpressionList2), c.expr(n.ExpressionList3), c.stmtAfter(n.Token5, n.Statement)}
}
