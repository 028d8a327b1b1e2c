package emit

import (
	"strings"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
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
	source, err = cast.Print(file.Simplify(Unnamed).Prune(Unnamed), dialect)
	symbol = form + "_" + kernel.Digest(source)
	return symbol, strings.Replace(source, Unnamed, symbol, 1), err
}

// Description returns the comment that opens a kernel: what it computes, and by which schedule.
func Description(k *kernel.Kernel) cast.Stmt {
	const width = 200 // nobody would read a longer line to its end
	lines := strings.Split(k.Format(k.ArgumentNames()), "\n")
	for n, line := range lines {
		if len(line) > width {
			lines[n] = line[:width] + " ..."
		}
	}
	return cast.Comment(strings.Join(append(lines, k.Schedule.String()), "\n"))
}

// Form returns the word that starts the symbol of a loop nest.
func Form(k *kernel.Kernel) string {
	return map[ir.Kind]string{ir.Map: "map", ir.Reduce: "reduce", ir.Scatter: "scatter", ir.Scan: "scan", ir.Sort: "sort", ir.Sweep: "sweep"}[k.Kind]
}
