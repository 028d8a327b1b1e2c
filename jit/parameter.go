package jit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/internal/cast"
)

// parameter is one parameter of a template, before or after its holes are filled.
type parameter struct {
	position                       int
	name                           string
	spelling                       cast.Type
	kind                           *scalar // nil while typeHole stands for it
	typeHole                       string
	isPointer, isConst, isRestrict bool
	axes                           []axis
}

// axis is the size of one axis of an array parameter.
type axis struct {
	size      cast.Expr
	hole      string // if the size is just a hole
	constant  int    // if it is a constant
	parameter int    // if it is just an earlier parameter; otherwise -1
}

func (p *parameter) errorf(format string, args ...any) error {
	return fmt.Errorf("parameter %d (%s, of type %s) %s", p.position+1, p.name, p.spelling, fmt.Sprintf(format, args...))
}

func readSignature(s cast.Signature) ([]parameter, error) {
	if words := strings.Fields(string(s.Result)); len(words) == 0 || words[len(words)-1] != "void" {
		return nil, fmt.Errorf("%s must return void: have it write its result to a slice", s.Name)
	}
	parameters := make([]parameter, len(s.Parameters))
	for i, from := range s.Parameters {
		p := &parameters[i]
		p.position, p.name, p.spelling = i, from.Name, from.Type
		if !p.readType() || len(from.Sizes) > maxRank {
			return nil, p.errorf("has no match in Go: use a number, or a pointer to numbers or an array of them")
		}
		for _, size := range from.Sizes {
			text := cast.String(size)
			constant, _ := cast.IntValue(size)
			p.axes = append(p.axes, axis{size, holeNamed(text), int(constant), slices.IndexFunc(parameters[:i], func(q parameter) bool {
				return q.name == text && !q.isPointer && (q.kind == nil || !q.kind.isFloat)
			})})
		}
	}
	return parameters, nil
}

// holeNamed returns "n" for "$n", and nothing for any other C.
func holeNamed(text string) string {
	name, isHole := strings.CutPrefix(text, "$")
	if !isHole || strings.ContainsAny(name, " ([.-+") {
		return ""
	}
	return name
}

func (p *parameter) readType() bool {
	var words []string
	for _, word := range strings.Fields(strings.ReplaceAll(string(p.spelling), "*", " * ")) {
		switch word {
		case "*":
			if p.isPointer {
				return false
			}
			p.isPointer = true
		case "const":
			p.isConst = p.isConst || !p.isPointer
		case "restrict", "__restrict", "__restrict__":
			p.isRestrict = true
		case "volatile", "register":
		default:
			words = append(words, word)
		}
	}
	if p.typeHole = holeNamed(strings.Join(words, " ")); p.typeHole != "" {
		return true
	}
	var known bool
	p.kind, known = scalarNamed(words)
	return known
}

// takes reports whether a filled parameter can have an argument of a's type.
func (p *parameter) takes(a *argument) bool {
	if p.isPointer || p.kind == boolScalar || a.kind == boolScalar {
		return p.kind == a.kind
	}
	return p.kind.isFloat || !a.kind.isFloat
}
