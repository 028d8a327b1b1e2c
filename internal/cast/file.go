package cast

// File is a translation unit.
type File struct{ items []item }

// item is one top-level declaration with the comments above it, or a
// comment or directive that stands alone.
type item struct {
	stmt     Stmt
	names    []Expr // what it declares
	optional bool   // it is of no use unless another item mentions one of its names
	function *function
	alias    Expr // the type that a plain typedef names
}

// Join returns the files one after another. Nil ones are left out.
func Join(files ...*File) *File {
	joined := &File{}
	for _, file := range files {
		if file != nil {
			joined.items = append(joined.items, file.items...)
		}
	}
	return joined
}

// Prune returns the file without the static functions, static data and
// typedefs that neither the roots nor the rest of the file reach.
func (f *File) Prune(roots ...string) *File {
	declaredBy := map[string][]int{}
	for i, it := range f.items {
		for _, n := range it.names {
			declaredBy[String(n)] = append(declaredBy[String(n)], i)
		}
	}
	kept := make([]bool, len(f.items))
	var pending []int
	keep := func(i int) {
		if !kept[i] {
			kept[i], pending = true, append(pending, i)
		}
	}
	mention := func(identifier string) {
		for _, i := range declaredBy[identifier] {
			keep(i)
		}
	}
	for i, it := range f.items {
		if !it.optional {
			keep(i)
		}
	}
	for _, root := range roots {
		mention(root)
	}
	for p := (printer{mention: mention}); len(pending) > 0; p.out = p.out[:0] {
		next := pending[0]
		pending = pending[1:]
		f.items[next].stmt.print(&p)
	}
	pruned := &File{}
	for i, it := range f.items {
		if kept[i] {
			pruned.items = append(pruned.items, it)
		}
	}
	return pruned
}
