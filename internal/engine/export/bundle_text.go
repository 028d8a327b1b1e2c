package export

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"unicode"

	"github.com/latte/latte/templates"
)

var notInIdentifier = regexp.MustCompile(`[^A-Za-z0-9]+`)

// word returns what of a name can be part of a C identifier and of a file's name. It may be empty.
func word(name string) string {
	const longest = 40
	name = strings.Trim(notInIdentifier.ReplaceAllString(name, "_"), "_")
	return strings.TrimRight(name[:min(len(name), longest)], "_")
}

// identifier returns a C identifier that resembles name, and starts with a letter.
func identifier(name string) string {
	if name = word(name); name != "" && !unicode.IsLetter(rune(name[0])) {
		return word("net_" + name)
	}
	return cmp.Or(name, "net")
}

// quote returns a C string that holds name, and that can also stand in a comment.
func quote(name string) string {
	text := []byte{'"'}
	for _, r := range name {
		// A star could end a comment, and a question mark start a trigraph.
		if unicode.IsPrint(r) && !strings.ContainsRune(`"\*?`, r) {
			text = append(text, string(r)...)
			continue
		}
		for _, b := range []byte(string(r)) {
			text = fmt.Appendf(text, `\%03o`, b)
		}
	}
	return string(append(text, '"'))
}

// initialiser returns numbers in braces, with the digits that give them back exactly.
func initialiser(numbers []float64) string {
	words := make([]string, len(numbers))
	for i, number := range numbers {
		words[i] = strconv.FormatFloat(number, 'g', -1, 64)
	}
	return "{" + strings.Join(words, ", ") + "}"
}

// sources holds the C that surrounds the kernels. A name of the user's enters it only through word or quote.
var sources = sync.OnceValue(func() *template.Template {
	functions := template.FuncMap{"text": quote, "upper": strings.ToUpper, "numbers": initialiser}
	return template.Must(template.New("").Funcs(functions).ParseFS(templates.FS, "bundle/*.tmpl"))
})

// render adds a file made from one of the templates, and returns its text.
func (f *folder) render(name, source string, data any) string {
	var text strings.Builder
	f.err = cmp.Or(f.err, sources().ExecuteTemplate(&text, source+".tmpl", data))
	f.add(name, []byte(text.String()))
	return text.String()
}
