package text

import (
	"cmp"
	"container/heap"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// bpe starts from a word's characters, and keeps merging the neighbours whose merge was learned earliest:
//
//	merges   e r, l o, lo w
//	lower    l o w e r -> l o w er -> lo w er -> low er
//
// The symbols are a linked list, and the possible merges a heap, so a word of n characters takes n log n.
type bpe struct {
	*vocabulary
	merges                          map[[2]int32]merge
	unknown                         unknownID
	prefix, suffix                  string
	dropsUnknown, fuse, bytes, asIs bool
}

type merge struct{ rank, id int32 }

func parseBPE(f *modelFile, v *vocabulary) (*bpe, error) {
	if f.Dropout != 0 {
		return nil, errors.New("dropout is not supported")
	}
	pairs, err := parseMerges(f.Merges)
	if err != nil {
		return nil, fmt.Errorf("merges: %w", err)
	}
	m := &bpe{
		vocabulary: v, merges: make(map[[2]int32]merge, len(pairs)), unknown: f.unknown(v), prefix: f.Prefix, suffix: f.Suffix,
		dropsUnknown: f.Unknown == nil, fuse: f.FuseUnknown, bytes: f.ByteFallback, asIs: f.IgnoreMerges,
	}
	for rank, pair := range pairs {
		left, hasLeft := v.ids[pair[0]]
		right, hasRight := v.ids[pair[1]]
		both, hasBoth := v.ids[pair[0]+strings.TrimPrefix(pair[1], f.Prefix)]
		if !hasLeft || !hasRight || !hasBoth {
			return nil, fmt.Errorf("the merge of %.60q and %.60q has a token that the vocabulary lacks", pair[0], pair[1])
		}
		m.merges[[2]int32{int32(left), int32(right)}] = merge{int32(rank), int32(both)}
	}
	return m, nil
}

// parseMerges reads pairs, which older files write as one text with a space in it.
func parseMerges(raw json.RawMessage) (pairs [][2]string, err error) {
	if strings.HasPrefix(strings.Join(strings.Fields(string(raw[:min(len(raw), 64)])), ""), "[[") {
		err = json.Unmarshal(raw, &pairs)
		return pairs, err
	}
	var lines []string
	err = json.Unmarshal(raw, &lines)
	for _, line := range lines {
		if left, right, _ := strings.Cut(line, " "); !strings.HasPrefix(line, "#version") {
			pairs = append(pairs, [2]string{left, right})
		}
	}
	return pairs, err
}

func (m *bpe) appendIDs(ids []int, word string) ([]int, error) {
	if id, known := m.ids[word]; known && m.asIs {
		return append(ids, id), nil
	}
	before := len(ids)
	ids, err := m.appendCharacters(ids, word)
	if err != nil {
		return nil, err
	}
	return ids[:before+m.merge(ids[before:])], nil
}

// appendCharacters appends the symbols that a word starts as.
func (m *bpe) appendCharacters(ids []int, word string) (_ []int, err error) {
	pending := "" // a character that is unknown, and that the next may be fused with
	for at, r := range word {
		end := at + utf8.RuneLen(r)
		symbol := word[at:end]
		if at > 0 {
			symbol = m.prefix + symbol
		}
		if end == len(word) {
			symbol += m.suffix
		}
		id, known := m.ids[symbol]
		if spelled := false; !known && m.bytes {
			if ids, spelled = m.appendBytes(ids, symbol); spelled {
				continue
			}
		}
		if pending != "" && (known || !m.fuse) {
			if ids, err = m.unknown.appendFor(ids, pending); err != nil {
				return nil, err
			}
		}
		if pending = ""; known {
			ids = append(ids, id)
		} else if !m.dropsUnknown {
			pending = symbol
		}
	}
	if pending != "" {
		return m.unknown.appendFor(ids, pending)
	}
	return ids, nil
}

// merge merges symbols in place, and returns how many are left.
func (m *bpe) merge(symbols []int) (left int) {
	const gone = -1
	links := make([]struct{ previous, next int }, len(symbols))
	// mergeAt returns the merge of a symbol with the one after it.
	mergeAt := func(at int) (merge, bool) {
		if at < 0 || symbols[at] == gone || links[at].next == len(symbols) {
			return merge{}, false
		}
		found, ok := m.merges[[2]int32{int32(symbols[at]), int32(symbols[links[at].next])}]
		return found, ok
	}
	queue := make(candidates, 0, len(symbols))
	for at := range symbols {
		links[at].previous, links[at].next = at-1, at+1
		if found, ok := mergeAt(at); ok {
			queue = append(queue, candidate{found, at})
		}
	}
	for heap.Init(&queue); len(queue) > 0; {
		best := queue[0]
		heap.Pop(&queue)
		if now, ok := mergeAt(best.at); !ok || now.id != best.id {
			continue // A neighbour has been merged since.
		}
		second := links[best.at].next
		symbols[best.at], symbols[second], links[best.at].next = int(best.id), gone, links[second].next
		if third := links[second].next; third < len(symbols) {
			links[third].previous = best.at
		}
		for _, at := range []int{links[best.at].previous, best.at} {
			if found, ok := mergeAt(at); ok {
				queue = append(queue, candidate{found, at})
				heap.Fix(&queue, len(queue)-1)
			}
		}
	}
	for at := 0; at < len(symbols); at, left = links[at].next, left+1 {
		symbols[left] = symbols[at]
	}
	return left
}

// candidate is a merge of the symbol at a place with the next.
type candidate struct {
	merge
	at int
}

// candidates is a heap with the earliest merge on top, and of equals the leftmost. Pop returns nothing, and so allocates nothing.
type candidates []candidate

func (c candidates) Len() int      { return len(c) }
func (c candidates) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c *candidates) Push(x any)   { *c = append(*c, x.(candidate)) }

func (c candidates) Less(i, j int) bool {
	return cmp.Or(int(c[i].rank-c[j].rank), c[i].at-c[j].at) < 0
}

func (c *candidates) Pop() any {
	*c = (*c)[:len(*c)-1]
	return nil
}
