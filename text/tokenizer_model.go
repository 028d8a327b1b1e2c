package text

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// A wordModel cuts a word into tokens.
type wordModel interface {
	appendIDs(ids []int, word string) ([]int, error)
}

// modelFile has the keys of every kind of model.
type modelFile struct {
	Type         string          `json:"type"`
	Vocabulary   json.RawMessage `json:"vocab"`
	Merges       json.RawMessage `json:"merges"`
	Unknown      *string         `json:"unk_token"`
	UnknownID    *int            `json:"unk_id"`
	Prefix       string          `json:"continuing_subword_prefix"`
	Suffix       string          `json:"end_of_word_suffix"`
	MaxWord      int             `json:"max_input_chars_per_word"`
	Dropout      float64         `json:"dropout"`
	FuseUnknown  bool            `json:"fuse_unk"`
	ByteFallback bool            `json:"byte_fallback"`
	IgnoreMerges bool            `json:"ignore_merges"`
}

// kind is the model's type, which older files leave to be seen from its keys.
func (f *modelFile) kind() string {
	switch {
	case f.Type != "":
		return f.Type
	case f.Merges != nil:
		return "BPE"
	case f.MaxWord != 0:
		return "WordPiece"
	case f.Unknown != nil:
		return "WordLevel"
	}
	return "Unigram"
}

// parse makes the model, and fills in its vocabulary.
func (f *modelFile) parse(v *vocabulary) (model wordModel, err error) {
	switch f.kind() {
	case "Unigram":
		model, err = parseUnigram(f, v)
	case "BPE":
		if err = v.parse(f.Vocabulary); err == nil {
			model, err = parseBPE(f, v)
		}
	case "WordPiece":
		err = v.parse(f.Vocabulary)
		model = &wordPiece{v, f.unknown(v), f.Prefix, cmp.Or(f.MaxWord, 100)}
	case "WordLevel":
		err = v.parse(f.Vocabulary)
		model = &wordLevel{v, f.unknown(v)}
	default:
		err = errUnsupported
	}
	if err != nil {
		return nil, fmt.Errorf("the model %.60q: %w", f.kind(), err)
	}
	return model, nil
}

func (v *vocabulary) parse(raw json.RawMessage) error {
	if err := json.Unmarshal(raw, &v.ids); err != nil {
		return fmt.Errorf("vocab: %w", err)
	}
	for token, id := range v.ids {
		if err := v.name(id, token); err != nil {
			return err
		}
	}
	return nil
}

// unknownID is the id for what a vocabulary lacks, or is negative if it lacks that too.
type unknownID int

func (f *modelFile) unknown(v *vocabulary) unknownID {
	if id, known := v.ids[*cmp.Or(f.Unknown, new(string))]; known && f.Unknown != nil {
		return unknownID(id)
	}
	return -1
}

var errNoUnknown = errors.New("the tokenizer has no token for it, and no unknown token")

func (u unknownID) appendFor(ids []int, text string) ([]int, error) {
	if u < 0 {
		return nil, fmt.Errorf("%.60q: %w", text, errNoUnknown)
	}
	return append(ids, int(u)), nil
}

// wordLevel has a token for each whole word.
type wordLevel struct {
	*vocabulary
	unknown unknownID
}

func (m *wordLevel) appendIDs(ids []int, word string) ([]int, error) {
	if id, known := m.ids[word]; known {
		return append(ids, id), nil
	}
	return m.unknown.appendFor(ids, word)
}

// wordPiece takes the longest token that fits, again and again: "unaffable" is un ##aff ##able.
// A word that is too long, or of which something is left over, is unknown as a whole.
type wordPiece struct {
	*vocabulary
	unknown unknownID
	prefix  string
	maxWord int
}

func (m *wordPiece) appendIDs(ids []int, word string) ([]int, error) {
	if utf8.RuneCountInString(word) > m.maxWord {
		return m.unknown.appendFor(ids, word)
	}
	before, prefix := len(ids), ""
	for rest := word; rest != ""; prefix = m.prefix {
		candidate := prefix + rest[:min(len(rest), m.longest)]
		id, known := m.ids[candidate]
		for !known && len(candidate) > len(prefix)+1 {
			candidate = candidate[:len(candidate)-1]
			id, known = m.ids[candidate]
		}
		if !known || len(candidate) == len(prefix) {
			return m.unknown.appendFor(ids[:before], word)
		}
		ids, rest = append(ids, id), rest[len(candidate)-len(prefix):]
	}
	return ids, nil
}
