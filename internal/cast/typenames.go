package cast

import (
	"regexp"
	"slices"
	"strings"
)

func set(words string) map[string]bool {
	members := map[string]bool{}
	for _, w := range strings.Fields(words) {
		members[w] = true
	}
	return members
}

var (
	keywords = set(`auto break case char const continue default do double else enum extern float for goto if inline int
		long register restrict return short signed sizeof static struct switch typedef union unsigned void volatile while
		_Alignas _Alignof _Atomic _Bool _Complex _Float16 _Noreturn _Static_assert _Thread_local asm typeof __asm __asm__
		__attribute__ __extension__ __inline __inline__ __int128 __restrict __restrict__ __thread __typeof__ __volatile__`)
	qualifiers = set("const volatile restrict __restrict __restrict__")
	// foreignQualifiers belong to GPU dialects. The capitals are for a Dialect to respell.
	foreignQualifiers = set(`__kernel __global __local __constant __private __global__ __device__ __shared__ __constant__
		__forceinline__ __grid_constant__ KERNEL DEVICE GLOBAL LOCAL SHARED`)
	predeclared = regexp.MustCompile(`^(real|vec|mask|bool|half|uchar|ushort|uint|ulong|\w+_t|(float|double|half|u?int|u?long)(2|4|8|16))$`)
)

// tokenList gives the text of tokens, and nothing beyond either end.
type tokenList []token

func (l tokenList) text(i int) string {
	if i < 0 || i >= len(l) {
		return ""
	}
	return l[i].text
}

func (l tokenList) is(i int, texts ...string) bool { return slices.Contains(texts, l.text(i)) }

func (l tokenList) isName(i int) bool {
	return isIdentifier(l.text(i)) && !keywords[l.text(i)] && !foreignQualifiers[l.text(i)]
}

// typeNames returns the holes and names that stand for types. C cannot be
// parsed without knowing them, and a template declares neither its holes nor
// what other files define, so they are told by where they stand.
func (l tokenList) typeNames() []string {
	var names []string
	found := map[string]bool{}
	var open []int // the brackets round the token
	for i, t := range l {
		switch t.text {
		case "(", "{", "[":
			open = append(open, i)
		case ")", "}", "]":
			open = open[:max(0, len(open)-1)]
		}
		if !l.isName(i) || found[t.text] || l.is(i-1, "struct", "union", "enum", ".", "->") {
			continue
		}
		if l.standsAsType(i, open) || predeclared.MatchString(t.text) && !l.isDeclared(i) {
			found[t.text], names = true, append(names, t.text)
		}
	}
	return names
}

// isDeclared reports whether the name at i is being declared or used as a value.
func (l tokenList) isDeclared(i int) bool {
	return l.is(i+1, "=", "[", "(", ";") || l.is(i-1, "*")
}

func (l tokenList) standsAsType(i int, open []int) bool {
	switch {
	case l.isName(i+1) || qualifiers[l.text(i+1)]:
		return true
	case l.is(i+1, "*"):
		return l.startsPointer(i, open)
	case l.is(i-1, "(") && l.is(i+1, ")"):
		// A cast, unless the brackets belong to a call or a statement.
		ownBrackets := !isIdentifier(l.text(i-2)) || l.is(i-2, "return", "else")
		next := l.text(i + 2)
		return ownBrackets && next != "" && (l.isName(i+2) || isDigit(next[0]) || next == "{" || next == "(" && isHole(l.text(i)))
	}
	return false
}

// startsPointer tells T *p from a * b.
func (l tokenList) startsPointer(i int, open []int) bool {
	after := i + 1
	for l.is(after, "*") {
		after++
	}
	switch before := l.text(i - 1); {
	case l.is(after, ")", ",") || qualifiers[l.text(after)]:
		return true
	case qualifiers[before] || foreignQualifiers[before] || l.is(i-1, "static", "typedef", "inline", "extern"):
		return true
	case !l.isName(after):
		return false
	case l.is(after+1, "="):
		return true
	case len(open) == 0:
		return l.is(i-1, "", ";", "}")
	case l.is(open[len(open)-1], "{"):
		return l.is(i-1, ";", "}") || before == "{" && l.is(after+1, ";")
	}
	inParameters := len(open) == 1 && l.is(open[0], "(") && l.isName(open[0]-1)
	return inParameters && l.is(i-1, "(", ",")
}
