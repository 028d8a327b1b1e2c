package cast

import "math"

// foldBinary returns a simpler form of a op b, or nil. The tree has no types,
// so it uses only identities that hold for floats and vectors too: not x * 0.
func foldBinary(op string, a, b Expr) Expr {
	x, leftKnown := IntValue(a)
	y, rightKnown := IntValue(b)
	switch {
	case op == "&&" || op == "||":
		return foldLogical(op, a, b)
	case leftKnown && rightKnown:
		return evaluate(op, x, y)
	case leftKnown && (x == 0 && op == "+" || x == 1 && op == "*"):
		return b
	case !rightKnown:
		return nil
	case y == 0 && (op == "+" || op == "-" || op == "<<" || op == ">>"), y == 1 && (op == "*" || op == "/"):
		return a
	case y == 1 && op == "%":
		return integer(0)
	case y < 0 && y != math.MinInt64 && op == "+":
		return binary{"-", a, integer(-y)}
	case y < 0 && y != math.MinInt64 && op == "-":
		return binary{"+", a, integer(-y)}
	}
	return nil
}

// decides reports whether a alone settles a op b.
func decides(op string, a Expr) bool {
	v, known := IntValue(a)
	return known && (op == "&&" && v == 0 || op == "||" && v != 0)
}

func foldLogical(op string, a, b Expr) Expr {
	_, leftKnown := IntValue(a)
	_, rightKnown := IntValue(b)
	switch {
	case decides(op, a):
		return truth(a)
	case leftKnown:
		return truth(b)
	case rightKnown && !decides(op, b):
		return truth(a)
	}
	return nil
}

// truth returns an expression that is 1 where e is not zero, and 0 elsewhere.
func truth(e Expr) Expr {
	switch e.precedence() {
	case precOr, precAnd, precEquality, precRelation:
		return e
	}
	if u, ok := e.(unary); ok && u.op == "!" {
		return e
	}
	return Binary("!=", e, integer(0))
}

func evaluate(op string, x, y int64) Expr {
	switch op {
	case "+":
		return integer(x + y)
	case "-":
		return integer(x - y)
	case "*":
		return integer(x * y)
	case "&":
		return integer(x & y)
	case "|":
		return integer(x | y)
	case "^":
		return integer(x ^ y)
	case "/", "%", "<<", ">>":
		return evaluatePartial(op, x, y)
	}
	return compare(op, x, y)
}

// evaluatePartial leaves to the C compiler what C leaves undefined.
func evaluatePartial(op string, x, y int64) Expr {
	switch shift := y >= 0 && y < 64; {
	case op == "/" && y != 0:
		return integer(x / y)
	case op == "%" && y != 0:
		return integer(x % y)
	case op == "<<" && shift:
		return integer(x << y)
	case op == ">>" && shift:
		return integer(x >> y)
	}
	return nil
}

func compare(op string, x, y int64) Expr {
	switch op {
	case "<":
		return Bool(x < y)
	case "<=":
		return Bool(x <= y)
	case ">":
		return Bool(x > y)
	case ">=":
		return Bool(x >= y)
	case "==":
		return Bool(x == y)
	case "!=":
		return Bool(x != y)
	}
	return nil
}

// Bool returns the constant 1 or 0.
func Bool(v bool) Expr {
	if v {
		return integer(1)
	}
	return integer(0)
}

func foldUnary(op string, a Expr) Expr {
	switch v, known := IntValue(a); {
	case !known:
		return nil
	case op == "-":
		return integer(-v)
	case op == "+":
		return a
	case op == "~":
		return integer(^v)
	case op == "!":
		return Bool(v == 0)
	}
	return nil
}
