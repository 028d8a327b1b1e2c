package caffe

import (
	"github.com/latte/latte/internal/data/format"
)

// The limits on a file.
const (
	maxPrototxtBytes = 4 << 20
	maxDepth         = 32   // of nested messages
	maxString        = 1024 // in bytes
)

// readPrototxt parses the file at path.
func readPrototxt(path string) (*textMessage, error) {
	data, err := format.ReadText(path, maxPrototxtBytes)
	if err != nil {
		return nil, err
	}
	return parsePrototxt(path, string(data))
}

// parsePrototxt parses the text format of protocol buffers without a schema. The caller asks for fields by name
// and type, and those that it never asks for are an error. Errors start with the path, line and column.
func parsePrototxt(path, source string) (*textMessage, error) {
	p := parser{scanner: scanner{file: &file{path: path}, rest: source, line: 1, column: 1}}
	root := &textMessage{file: p.file, line: 1}
	p.advance()
	p.fields(root, 0)
	if p.token.kind != end {
		p.failAt(p.token, "%s closes nothing", p.token)
	}
	return root, p.file.err
}

type parser struct{ scanner }

var closers = map[string]string{"{": "}", "<": ">"}

func (p *parser) accept(symbol string) bool {
	found := p.token.is(symbol)
	if found {
		p.advance()
	}
	return found
}

// fields reads up to a closing bracket or the end of the file.
func (p *parser) fields(m *textMessage, depth int) {
	for p.token.kind != end && !p.token.is("}") && !p.token.is(">") {
		name := p.token
		if name.kind != word || !isLetter(name.text[0]) {
			p.failAt(name, "expected a field's name, but found %s", name)
		}
		p.advance()
		colon := p.accept(":")
		if p.token.is("[") {
			p.list(m, name, colon, depth)
		} else {
			p.value(m, name, colon, depth)
		}
		_ = p.accept(",") || p.accept(";")
	}
}

func (p *parser) list(m *textMessage, name token, colon bool, depth int) {
	open := p.token
	p.advance()
	for more := !p.token.is("]"); more; more = p.accept(",") {
		p.value(m, name, colon, depth)
	}
	if !p.accept("]") {
		p.failAt(p.token, `expected "," or "]" in the list from line %d, but found %s`, open.line, p.token)
	}
}

func (p *parser) value(m *textMessage, name token, colon bool, depth int) {
	f := &field{name: name.text, line: name.line, value: p.token}
	switch {
	case p.token.is("{") || p.token.is("<"):
		f.message = &textMessage{file: m.file, parent: m, name: name.text, line: name.line}
		p.message(f.message, depth+1)
	case !colon:
		p.failAt(p.token, `expected ":" or "{" after %s, but found %s`, name, p.token)
	case p.token.kind == quoted:
		f.value.text = p.joinedStrings()
	case p.token.kind == word:
		p.advance()
	default:
		p.failAt(p.token, "expected a value for %s, but found %s", name, p.token)
	}
	m.fields = append(m.fields, f)
}

// joinedStrings reads adjacent strings, which stand for one.
func (p *parser) joinedStrings() string {
	var joined []byte
	for ; p.token.kind == quoted; p.advance() {
		if joined = append(joined, p.token.text...); len(joined) > maxString {
			p.failAt(p.token, "the string is longer than the limit of %d bytes", maxString)
		}
	}
	return string(joined)
}

func (p *parser) message(m *textMessage, depth int) {
	open := p.token
	if depth > maxDepth {
		p.failAt(open, "messages are nested deeper than the limit of %d", maxDepth)
		return
	}
	p.advance()
	p.fields(m, depth)
	if p.token.kind == end {
		p.failAt(open, "the %s of %.*q is never closed", open, longestQuote, m.name)
	} else if !p.accept(closers[open.text]) {
		p.failAt(p.token, "%s does not close the %s on line %d", p.token, open, open.line)
	}
}
