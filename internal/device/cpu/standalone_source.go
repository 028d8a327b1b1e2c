package cpu

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/plan"
)

// writeProgram puts the sources of a C program that runs the plan in dir, and returns the paths
// of those to compile. templates/pool/main.c gives the program's usage.
func writeProgram(dir string, p *plan.Plan) ([]string, error) {
	if err := executor.Verify(p); err != nil {
		return nil, err
	}
	main, err := mainSource(p)
	if err != nil {
		return nil, err
	}
	files := [][2]string{{"pool.h", PoolSource()}, {"main.c", main}}
	for i, k := range p.Kernels {
		// Kernels that were meant for separate libraries may have the same symbol.
		files = append(files, [2]string{symbol(i) + ".c", fmt.Sprintf("#define %s %s\n%s", k.Symbol, symbol(i), k.Source)})
	}
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = filepath.Join(dir, file[0])
		if err := os.WriteFile(paths[i], []byte(file[1]), 0o644); err != nil {
			return nil, err
		}
	}
	return paths[1:], nil
}

func symbol(kernel int) string { return fmt.Sprintf("latte_kernel_%d", kernel) }

// isRead and isWritten say which buffers the program takes from files and gives back.
func isRead(b plan.Buffer) bool    { return b.Space <= plan.Constant }
func isWritten(b plan.Buffer) bool { return b.Space == plan.Output || b.Space == plan.Param }

func mainSource(p *plan.Plan) (string, error) {
	var prototypes []cast.Stmt
	for i := range p.Kernels {
		prototypes = append(prototypes, cast.Declare("latte_kernel", symbol(i), nil))
	}
	var storage []cast.Expr
	for _, b := range p.Buffers {
		storage = append(storage, cast.List(cast.Int(b.Bytes), cast.Bool(b.Space == plan.Local), cast.Bool(isRead(b)), cast.Bool(isWritten(b))))
	}
	template, err := cast.Load("pool/main.c")
	if err != nil {
		return "", err
	}
	file, err := template.Fill(cast.Holes{
		"prototypes": cast.Seq(prototypes...), "storage": table(storage), "launches": table(launches(p)),
		"buffer_count": cast.Int(int64(len(p.Buffers))), "scratch": cast.Int(p.ScratchBytes()), "setup": cast.Int(int64(p.Setup)),
	})
	if err != nil {
		return "", err
	}
	return cast.Print(file, cast.C)
}

func launches(p *plan.Plan) []cast.Expr {
	var rows []cast.Expr
	for i, pace := range executor.Pace(p) {
		launch := p.Launches[i]
		args := []cast.Expr{}
		for _, arg := range launch.Args {
			args = append(args, cast.Int(int64(arg)))
		}
		row := []cast.Expr{cast.Name(symbol(launch.Kernel)), cast.Literal("const int[]", append(args, cast.Int(0))...)}
		for _, n := range []int64{int64(len(args)), pace.Tasks, pace.Pieces, pace.LoopLength, pace.LoopCount, pace.LoopReverse, pace.LoopParallel} {
			row = append(row, cast.Int(n))
		}
		rows = append(rows, cast.List(row...))
	}
	return rows
}

// table ends its rows with one of zeros, since C has no empty arrays.
func table(rows []cast.Expr) cast.Expr { return cast.List(append(rows, cast.List(cast.Int(0)))...) }
