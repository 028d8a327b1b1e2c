package cast

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"modernc.org/cc/v4"

	"github.com/latte/latte/templates"
)

// Limits on a template, which keep the recursion of parsing and printing bounded.
const (
	maxSourceBytes = 1 << 20
	maxNesting     = 200
	maxRun         = 4096 // tokens with no comma or semicolon among them
	maxBranches    = 2048 // and loops
)

// Template is C with $holes. A hole stands where an expression, a statement
// ("$name;"), a type or a declared name may stand, or within a directive. At
// the top level, "$name;" takes a *File. Directives are kept, not obeyed.
type Template struct {
	name  string
	items []item
	holes []string
}

// Holes returns the names of the template's holes, without the $, sorted.
func (t *Template) Holes() []string { return slices.Clone(t.holes) }

var loaded sync.Map // path → func() (*Template, error)

// Load returns an embedded template, such as "cpu/gemm.c". Each is parsed once.
func Load(path string) (*Template, error) {
	load, ok := loaded.Load(path)
	if !ok {
		load, _ = loaded.LoadOrStore(path, sync.OnceValues(func() (*Template, error) {
			source, err := templates.FS.ReadFile(path)
			if err != nil {
				return nil, fmt.Errorf("there is no template %s", path)
			}
			return Parse(path, string(source))
		}))
	}
	return load.(func() (*Template, error))()
}

// Parse reads a template. Its errors start with name and a line.
func Parse(name, source string) (t *Template, err error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("%s: a template may have at most %d bytes", name, maxSourceBytes)
	}
	tokens, err := scan(name, source)
	if err != nil {
		return nil, err
	}
	c := &converter{file: name, tokenList: tokens, byOffset: map[int]int{}, holes: map[string]bool{}}
	defer func() {
		// The parser leaves gaps in its tree, or panics, on some broken input.
		if recover() != nil {
			t, err = nil, fmt.Errorf("%s:%d: cannot parse this as C", name, tokens[min(c.next, len(tokens)-1)].line)
		}
	}()
	unit, err := c.parse()
	if err != nil {
		return nil, err
	}
	t = &Template{name: name, items: c.unit(unit)}
	if c.err != nil {
		return nil, c.err
	}
	for hole := range c.holes {
		t.holes = append(t.holes, hole)
	}
	slices.Sort(t.holes)
	return t, nil
}

// sourceName is what the parser is told that the template is called.
const sourceName = "template"

// Nothing is type-checked, so any ABI will do.
var abi = sync.OnceValues(func() (*cc.ABI, error) { return cc.NewABI("linux", "amd64") })

func (c *converter) parse() (*cc.TranslationUnit, error) {
	if err := cmp.Or(c.checkBrackets(), c.checkLengths()); err != nil {
		return nil, err
	}
	layout, err := abi()
	if err != nil {
		return nil, err
	}
	types := c.typeNames()
	prelude := "int __predefined_declarator;\n"
	if len(types) > 0 {
		prelude += "typedef int " + strings.Join(types, ", ") + ";\n"
	}
	ast, err := cc.Parse(&cc.Config{ABI: layout}, []cc.Source{{Name: "<predefined>", Value: prelude}, {Name: sourceName, Value: c.plainC(types)}})
	if err != nil {
		return nil, c.syntaxError(err)
	}
	return ast.TranslationUnit, nil
}

func (c *converter) checkBrackets() error {
	var open []token
	for _, t := range c.tokenList {
		switch t.text {
		case "(", "[", "{":
			if open = append(open, t); len(open) > maxNesting {
				return fmt.Errorf("%s:%d: brackets nest more than %d deep", c.file, t.line, maxNesting)
			}
		case ")", "]", "}":
			if len(open) == 0 {
				return fmt.Errorf("%s:%d: this %s closes nothing", c.file, t.line, t.text)
			}
			last := open[len(open)-1]
			if !strings.Contains("() [] {}", last.text+t.text) {
				return fmt.Errorf("%s:%d: this %s is closed by %s on line %d", c.file, last.line, last.text, t.text, t.line)
			}
			open = open[:len(open)-1]
		}
	}
	if n := len(open); n > 0 {
		return fmt.Errorf("%s:%d: this %s is never closed", c.file, open[n-1].line, open[n-1].text)
	}
	return nil
}

// checkLengths bounds the nesting that needs no brackets.
func (c *converter) checkLengths() error {
	run, branches := 0, 0
	for _, t := range c.tokenList {
		switch run++; t.text {
		case ";", ",":
			run = 0
		case "if", "for", "while", "switch", "do":
			branches++
		}
		if run > maxRun || branches > maxBranches {
			return fmt.Errorf("%s:%d: a template may have at most %d tokens in a statement, and %d branches and loops",
				c.file, t.line, maxRun, maxBranches)
		}
	}
	return nil
}

// plainC spells the tokens as the parser can take them, each on its own line number.
func (c *converter) plainC(types []string) string {
	var source strings.Builder
	line := 1
	var callees []string
	for i, t := range c.tokenList {
		for ; line < t.line; line++ {
			source.WriteByte('\n')
		}
		text := t.text
		switch {
		case text == "(":
			callees = append(callees, c.text(i-1))
		case text == ")":
			callees = callees[:len(callees)-1]
		case foreignQualifiers[text]:
			text = "volatile"
		case text == "__LINE__" || text == "__FILE__" || text == "__COUNTER__":
			text = "$"
		case c.is(i-1, ",") && c.is(i+1, ")") && strings.HasPrefix(callees[len(callees)-1], "__builtin_") && slices.Contains(types, text):
			text = "$" // a type as an argument
		}
		source.WriteByte(' ')
		c.byOffset[source.Len()] = i
		source.WriteString(text)
	}
	return source.String() + "\n"
}

var parserMessage = regexp.MustCompile(sourceName + `:(\d+):\d+:? *([^\n]*)`)

// syntaxError keeps the parser's first message, since the others follow from it.
func (c *converter) syntaxError(err error) error {
	match := parserMessage.FindStringSubmatch(err.Error())
	if match == nil {
		return errors.New(c.file + ": cannot parse this as C")
	}
	return fmt.Errorf("%s:%s: syntax error: %s", c.file, match[1], match[2])
}

// Fragment reads C that has no holes: statements if it ends with ";" or "}", and otherwise an expression.
func Fragment(name, source string) (Node, error) {
	source = strings.TrimSpace(source)
	isStmt := strings.HasSuffix(source, ";") || strings.HasSuffix(source, "}")
	if !isStmt {
		source += ";"
	}
	t, err := Parse(name, "void fragment(void) {"+source+"\n}")
	if err != nil {
		return nil, err
	}
	body, err := t.Body("fragment", nil)
	if err != nil {
		return nil, err
	}
	s, isExpr := sole(contents(body)).(simple)
	switch {
	case len(t.items) == 1 && isStmt:
		return body, nil
	case len(t.items) == 1 && isExpr && source != ";":
		return s.e, nil
	}
	return nil, fmt.Errorf("%s is neither an expression nor statements", name)
}
