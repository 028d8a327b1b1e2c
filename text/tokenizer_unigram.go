package text

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
)

// unknownPenalty is how far a character with no token of its own scores below the worst token.
const unknownPenalty = 10

// unigram cuts a word into the tokens whose scores have the highest sum, by Viterbi's algorithm. With the scores
// a -1, b -2, c -4, ab -2 and bc -2, the best cuts of the prefixes of "abc" are a (-1), ab (-2), and then
// a bc (-3), which beats the ab c (-6) of a greedy cut.
type unigram struct {
	*vocabulary
	scores       []float64
	unknown      unknownID
	unknownScore float64
	bytes        bool
}

func parseUnigram(f *modelFile, v *vocabulary) (*unigram, error) {
	var entries [][2]any
	if err := json.Unmarshal(f.Vocabulary, &entries); err != nil {
		return nil, fmt.Errorf("vocab: %w", err)
	}
	m, worst := &unigram{vocabulary: v, unknown: -1, bytes: f.ByteFallback}, math.Inf(1)
	v.ids = make(map[string]int, len(entries))
	for id, entry := range entries {
		token, isText := entry[0].(string)
		score, isNumber := entry[1].(float64)
		if !isText || !isNumber {
			return nil, fmt.Errorf("vocab: entry %d is not a token and its score", id)
		}
		if err := v.name(id, token); err != nil {
			return nil, err
		}
		v.ids[token], m.scores, worst = id, append(m.scores, score), min(worst, score)
	}
	if id := f.UnknownID; id != nil && (*id < 0 || *id >= len(entries)) {
		return nil, fmt.Errorf("unk_id is %d, but there are %d tokens", *id, len(entries))
	} else if id != nil {
		m.unknown = unknownID(*id)
	}
	m.unknownScore = worst - unknownPenalty
	return m, nil
}

// cut is the best way to cut a prefix of a word: its score, and its last token, with the length of that.
type cut struct {
	score      float64
	id, length int32
}

// bestCuts returns the best cut of each prefix that ends with a character.
func (m *unigram) bestCuts(word string) []cut {
	best := make([]cut, len(word)+1)
	offer := func(start, end, id int, score float64) {
		if score += best[start].score; best[end].length == 0 || score > best[end].score {
			best[end] = cut{score, int32(id), int32(end - start)}
		}
	}
	for start, r := range word {
		first := start + utf8.RuneLen(r)
		if _, known := m.ids[word[start:first]]; !known {
			offer(start, first, int(m.unknown), m.unknownScore)
		}
		for end := first; end <= min(start+m.longest, len(word)); end++ {
			if end < len(word) && !utf8.RuneStart(word[end]) {
				continue
			}
			if id, known := m.ids[word[start:end]]; known {
				offer(start, end, id, m.scores[id])
			}
		}
	}
	return best
}

func (m *unigram) appendIDs(ids []int, word string) (_ []int, err error) {
	best := m.bestCuts(word)
	var tokens []string
	for end := len(word); end > 0; {
		start := end - int(best[end].length)
		for start > 0 && best[end].id == int32(m.unknown) && best[start].id == int32(m.unknown) {
			start -= int(best[start].length) // A run of unknown characters is one token.
		}
		tokens, end = append(tokens, word[start:end]), start
	}
	for _, token := range slices.Backward(tokens) {
		id, known := m.ids[token]
		if known {
			ids = append(ids, id)
		} else if m.bytes {
			ids, known = m.appendBytes(ids, token)
		}
		if !known {
			if ids, err = m.unknown.appendFor(ids, token); err != nil {
				return nil, err
			}
		}
	}
	return ids, nil
}
