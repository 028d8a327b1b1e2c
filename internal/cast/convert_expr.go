package cast

import (
	"strconv"
	"strings"

	"modernc.org/cc/v4"
)

// expr converts an expression, and gives nil for none.
func (c *converter) expr(node cc.ExpressionNode) Expr {
	switch n := node.(type) {
	case nil:
		return nil
	case *cc.PrimaryExpression:
		return c.primary(n)
	case *cc.PostfixExpression:
		return c.postfix(n)
	case *cc.UnaryExpression:
		return c.unary(n)
	case *cc.CastExpression:
		return conversion{c.between(n.Token, n.Token2), c.expr(n.CastExpression)}
	case *cc.ConstantExpression:
		return c.expr(n.ConditionalExpression)
	case *cc.ConditionalExpression:
		if n.ExpressionList == nil {
			c.unsupported(c.at(n.Token), "?: with no middle operand")
		}
		return cond{c.expr(n.LogicalOrExpression), c.expr(n.ExpressionList), c.expr(n.ConditionalExpression)}
	case *cc.ExpressionList:
		e := c.expr(n.AssignmentExpression)
		for n = n.ExpressionList; n != nil; n = n.ExpressionList {
			e = binary{",", e, c.expr(n.AssignmentExpression)}
		}
		return e
	}
	a, op, b := operands(node)
	return binary{op.SrcStr(), c.expr(a), c.expr(b)}
}

func operands(node cc.ExpressionNode) (a cc.ExpressionNode, op cc.Token, b cc.ExpressionNode) {
	switch n := node.(type) {
	case *cc.MultiplicativeExpression:
		return n.MultiplicativeExpression, n.Token, n.CastExpression
	case *cc.AdditiveExpression:
		return n.AdditiveExpression, n.Token, n.MultiplicativeExpression
	case *cc.ShiftExpression:
		return n.ShiftExpression, n.Token, n.AdditiveExpression
	case *cc.RelationalExpression:
		return n.RelationalExpression, n.Token, n.ShiftExpression
	case *cc.EqualityExpression:
		return n.EqualityExpression, n.Token, n.RelationalExpression
	case *cc.AndExpression:
		return n.AndExpression, n.Token, n.EqualityExpression
	case *cc.ExclusiveOrExpression:
		return n.ExclusiveOrExpression, n.Token, n.AndExpression
	case *cc.InclusiveOrExpression:
		return n.InclusiveOrExpression, n.Token, n.ExclusiveOrExpression
	case *cc.LogicalAndExpression:
		return n.LogicalAndExpression, n.Token, n.InclusiveOrExpression
	case *cc.LogicalOrExpression:
		return n.LogicalOrExpression, n.Token, n.LogicalAndExpression
	}
	n := node.(*cc.AssignmentExpression)
	return n.UnaryExpression, n.Token, n.AssignmentExpression
}

func (c *converter) between(open, end cc.Token) phrase { return c.phrase(c.at(open)+1, c.at(end)) }

func (c *converter) primary(n *cc.PrimaryExpression) Expr {
	switch n.Case {
	case cc.PrimaryExpressionIdent:
		return c.identifier(c.at(n.Token))
	case cc.PrimaryExpressionExpr:
		return c.expr(n.ExpressionList)
	case cc.PrimaryExpressionStmt:
		return c.phrase(c.at(n.Token), c.at(n.Token2)+1)
	case cc.PrimaryExpressionGeneric:
		return c.phrase(c.span(n))
	case cc.PrimaryExpressionString:
		first := c.at(n.Token)
		end := first
		for strings.HasPrefix(c.text(end), `"`) {
			end++
		}
		return c.phrase(first, end)
	}
	// Only plain decimals fold: a suffix or another base may change the type.
	text := n.Token.SrcStr()
	if v, err := strconv.ParseInt(text, 10, 64); err == nil && (text == "0" || text[0] != '0') {
		return integer(v)
	}
	return number(text)
}

func (c *converter) postfix(n *cc.PostfixExpression) Expr {
	switch n.Case {
	case cc.PostfixExpressionIndex:
		return index{c.expr(n.PostfixExpression), c.expr(n.ExpressionList)}
	case cc.PostfixExpressionCall:
		e := call{function: c.expr(n.PostfixExpression)}
		for l := n.ArgumentExpressionList; l != nil; l = l.ArgumentExpressionList {
			e.args = append(e.args, c.expr(l.AssignmentExpression))
		}
		return e
	case cc.PostfixExpressionSelect, cc.PostfixExpressionPSelect:
		return postfix{c.expr(n.PostfixExpression), n.Token.SrcStr(), c.identifier(c.at(n.Token2))}
	case cc.PostfixExpressionComplit:
		return list{c.between(n.Token, n.Token2), c.initializers(n.InitializerList)}
	}
	return postfix{a: c.expr(n.PostfixExpression), op: n.Token.SrcStr()}
}

func (c *converter) unary(n *cc.UnaryExpression) Expr {
	operand := n.CastExpression
	if operand == nil {
		operand = n.UnaryExpression
	}
	switch op := n.Token.SrcStr(); {
	case operand == nil:
		return c.phrase(c.span(n))
	case isIdentifier(op):
		return call{name(op), []Expr{c.expr(operand)}}
	default:
		return unary{op, c.expr(operand)}
	}
}

func (c *converter) initializer(n *cc.Initializer) Expr {
	if n.Case == cc.InitializerExpr {
		return c.expr(n.AssignmentExpression)
	}
	return list{nil, c.initializers(n.InitializerList)}
}

func (c *converter) initializers(l *cc.InitializerList) []Expr {
	var elems []Expr
	for ; l != nil; l = l.InitializerList {
		if l.Initializer == nil {
			continue
		}
		e := c.initializer(l.Initializer)
		if l.Designation != nil {
			e = binary{"=", c.phrase(c.span(l.Designation.DesignatorList)), e}
		}
		elems = append(elems, e)
	}
	return elems
}
