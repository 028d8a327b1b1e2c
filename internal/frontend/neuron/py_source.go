package neuron

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/go-python/gpython/ast"
	"github.com/go-python/gpython/parser"
	"github.com/go-python/gpython/py"
)

const (
	// MaxSize is the most bytes that a file of neurons may have.
	MaxSize = 256 << 10
	// maxDepth limits the nesting of syntax, and of calls.
	maxDepth = 200
	// maxExcerpt is the most characters of a line that an error shows.
	maxExcerpt = 160
)

// source is a text that errors can point into.
type source struct {
	path  string // empty for an expression from net.yaml
	lines []string
}

// sourceError is a mistake at a place in a source.
type sourceError struct {
	source       *source
	line, offset int // from 1, and in bytes from 0
	message      string
}

func (e *sourceError) Error() string {
	text := e.source.lines[e.line-1]
	if e.source.path == "" {
		return e.message
	}
	line, column := []rune(text), utf8.RuneCountInString(text[:max(0, min(e.offset, len(text)))])
	first := max(0, column-maxExcerpt/2)
	indent := []rune(strings.Repeat(" ", column-first))
	for n := range indent {
		if line[first+n] == '\t' {
			indent[n] = '\t'
		}
	}
	excerpt := string(line[first:min(len(line), first+maxExcerpt)])
	return fmt.Sprintf("%s:%d:%d: %s\n    %s\n    %s^", e.source.path, e.line, column+1, e.message, excerpt, string(indent))
}

func (s *source) errorAt(line, offset int, message string) *sourceError {
	return &sourceError{s, max(1, min(line, len(s.lines))), offset, message}
}

// fail abandons the work at hand, up to the nearest catch.
func (s *source) fail(at ast.Ast, format string, args ...any) {
	at = leftmost(at)
	panic(s.errorAt(at.GetLineno(), at.GetColOffset(), fmt.Sprintf(format, args...)))
}

// catch runs code, and returns the error that it failed with.
func catch(code func()) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case *sourceError:
			err = failure
		default:
			panic(failure)
		}
	}()
	code()
	return nil
}

// leftmost returns the node where n starts. The parser puts calls nowhere, and subscripts and attributes at their suffix.
func leftmost(n ast.Ast) ast.Ast {
	for {
		switch node := n.(type) {
		case call:
			n = node.Func
		case *ast.Call:
			n = node.Func
		case *ast.Subscript:
			n = node.Value
		case *ast.Attribute:
			n = node.Value
		case *ast.GeneratorExp:
			n = node.Elt
		default:
			return n
		}
	}
}

// parse returns the syntax tree of a text, after checking its size and depth.
func parse(path, text string, mode py.CompileMode) (*source, ast.Mod, error) {
	s := &source{path, strings.Split(strings.TrimSuffix(text, "\n"), "\n")}
	if len(text) > MaxSize {
		return nil, nil, s.errorAt(1, 0, fmt.Sprintf("the source is larger than the limit of %d bytes", MaxSize))
	}
	tree, err := parser.Parse(strings.NewReader(text), path, mode)
	if err != nil || tree == nil {
		return nil, nil, s.syntaxError(err)
	}
	return s, tree, catch(func() { s.checkDepth(tree, 0) })
}

func (s *source) checkDepth(node ast.Ast, depth int) {
	if depth > maxDepth && leftmost(node).GetLineno() > 0 {
		s.fail(node, "this is nested more than %d deep: split it into several statements", maxDepth)
	}
	ast.Walk(node, func(child ast.Ast) bool {
		if child != node {
			s.checkDepth(child, depth+1)
		}
		return child == node
	})
}
