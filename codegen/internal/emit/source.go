package emit

import (
	"strings"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
)

// Unnamed stands for a kernel's symbol until its source, which the symbol is a digest of, is known.
const Unnamed = "latte_unnamed_kernel"

// Fill returns a template with its holes filled.
func Fill(path string, holes cast.Holes) (*cast.File, error) {
	template, err := cast.Load(path)
	if err != nil {
		return nil, err
	}
	return template.Fill(holes)
}

// Source prints the function Unnamed of a file with all that it needs, under a symbol that starts with form.
func Source(file *cast.File, dialect cast.Dialect, form string) (symbol, source string, err error) {
	source, err = cast.Print(file.Prune(Unnamed), dialect)
	symbol = form + "_" + kernel.Digest(source)
	return symbol, strings.Replace(source, Unnamed, symbol, 1), err
}
