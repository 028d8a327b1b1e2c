package autotune

import (
	"fmt"
	"slices"
	"time"
)

// The two sides of a difference.
const before, after = 0, 1

// site is launches of one plan, and those that do their work in another. Both read and write the same buffers, as far as the rest can tell.
type site [2][]int

// difference is what some moves, most often one, change in a plan.
type difference struct {
	sides [2]*candidate
	moves []move
	sites []site
}

// differences splits what sets two plans apart among the moves that lead from one to the other. So a move
// pays for the copies that it needs, and for what its layout does to other kernels. With moves for a and c:
//
//	before:  x -a1-> p -b1-> q -c1------------> r -d-> y
//	after:   x -a2-> P -b2-> q -pack-> s -c2--> r -d-> y
//
// P is p in another layout, so a has the site {a1 b1 | a2 b2}. Both plans have q, so c has one of its own, {c1 | pack c2}.
// Moves that meet in a site can only be judged together. One that changes no code has no site.
func differences(from, to *candidate) (all []*difference) {
	sides, moves := [2]*candidate{from, to}, from.movesTo(to)
	if len(moves) == 0 {
		return nil
	}
	sites, together := changedSites(sides), unionFind[move]{}
	causes := make([][]move, len(sites))
	for n, s := range sites {
		causes[n] = s.causes(from, moves)
		for _, m := range causes[n] {
			together.join(m, causes[n][0])
		}
	}
	byRoot := map[move]*difference{}
	for _, m := range moves {
		root := together.root(m)
		if byRoot[root] == nil {
			byRoot[root] = &difference{sides: sides}
			all = append(all, byRoot[root])
		}
		byRoot[root].moves = append(byRoot[root].moves, m)
	}
	for n, s := range sites {
		d := byRoot[together.root(causes[n][0])]
		d.sites = append(d.sites, s)
	}
	return all
}

// changedSites cuts both plans into the smallest sites, and returns those whose sides differ.
func changedSites(sides [2]*candidate) (changed []site) {
	buffers := unionFind[string]{}
	for side, c := range sides {
		c.tie(buffers, sides[1-side])
	}
	var all []*site
	byRoot := map[string]*site{}
	for side, c := range sides {
		for n := range c.plan.Launches {
			root := buffers.root(c.product(n))
			if byRoot[root] == nil {
				byRoot[root] = &site{}
				all = append(all, byRoot[root])
			}
			byRoot[root][side] = append(byRoot[root][side], n)
		}
	}
	for _, s := range all {
		if !slices.Equal(sides[before].describe(s[before]), sides[after].describe(s[after])) {
			changed = append(changed, *s)
		}
	}
	return changed
}

// product returns the id of the first buffer that a launch writes, which stands for the launch.
func (c *candidate) product(launch int) string { return c.ids[c.plan.Launches[launch].Args[0]] }

// tie joins what no cut can part: the results of a launch, those of its loop, and its operands that are partial or that the other plan lacks.
func (c *candidate) tie(buffers unionFind[string], other *candidate) {
	shared := map[string]bool{}
	for _, id := range other.ids {
		shared[id] = true
	}
	for n, l := range c.plan.Launches {
		buffers.join(c.product(n), c.product(c.plan.LoopOf(n).First))
		for position, arg := range l.Args {
			if position < l.Writes || isTemporary(c.plan.Buffers[arg]) && (!shared[c.ids[arg]] || c.isPartial(arg, n)) {
				buffers.join(c.ids[arg], c.product(n))
			}
		}
	}
}

// isPartial reports whether a buffer passes between two parts of what was one kernel when a decision shaped it.
// Partial sums, for one, may look alike in two plans and yet be over different terms.
func (c *candidate) isPartial(buffer, reader int) bool {
	second := &c.plan.Launches[reader]
	return slices.ContainsFunc(c.writers[buffer], func(writer int) bool {
		first := &c.plan.Launches[writer]
		return overlap(first.Decisions, second.Decisions) && slices.Equal(first.Layers, second.Layers)
	})
}

func (c *candidate) describe(launches []int) (words []string) {
	for _, n := range launches {
		words = append(words, fmt.Sprint(c.call(n)))
		for _, arg := range c.plan.Launches[n].Args {
			words = append(words, c.ids[arg])
		}
	}
	return words
}

// causes returns the moves whose decisions shape the site's launches, or else the nearest.
func (s site) causes(from *candidate, moves []move) (causes []move) {
	nearest, least := moves[0], len(from.plan.Launches)
	place := slices.Concat(s[before], s[after])[0]
	for _, m := range moves {
		shaped := from.byKey[m.key].launches
		if overlap(shaped, s[before]) {
			causes = append(causes, m)
		}
		for _, n := range shaped {
			if distance := max(n-place, place-n); distance < least {
				nearest, least = m, distance
			}
		}
	}
	if causes == nil {
		return []move{nearest}
	}
	return causes
}

// launches returns those of one side, in all sites.
func (d *difference) launches(side int) (launches []int) {
	for _, s := range d.sites {
		launches = append(launches, s[side]...)
	}
	return launches
}

// time returns what one side's launches took in its whole step.
func (d *difference) time(side int) time.Duration { return d.sides[side].time(d.launches(side)) }

// unionFind holds disjoint sets. Each value leads to another of its set, except for the set's root.
type unionFind[T comparable] map[T]T

func (u unionFind[T]) root(x T) T {
	parent, has := u[x]
	if !has {
		return x
	}
	u[x] = u.root(parent)
	return u[x]
}

func (u unionFind[T]) join(a, b T) {
	if a, b = u.root(a), u.root(b); a != b {
		u[a] = b
	}
}
