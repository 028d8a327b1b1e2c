package text

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data/format"
)

// The limits on a tokenizer.json. With them, the time to encode is linear in the text, apart from a logarithm in BPE.
const (
	maxTokenizerBytes = 256 << 20
	maxTokens         = 1 << 24
	maxTokenBytes     = 4096
	maxSteps          = 32 // of a normalizer, a pre-tokenizer or a decoder, with its sequences flattened
)

// Tokenizer turns text into the ids that Hugging Face's tokenizers library gives, and ids back into text.
// Any number of goroutines may use it. A text goes through the parts of its tokenizer.json in turn:
//
//	"Héllo, worlds<mask>"
//	added tokens     "Héllo, worlds"  <mask>
//	normalizer       "hello, worlds"
//	pre-tokenizer    "hello"  ","  "worlds"
//	model            hello  ,  world  ##s
//	post-processor   [CLS]  hello  ,  world  ##s  <mask>  [SEP]
type Tokenizer struct {
	vocabulary
	// raw holds the added tokens that are looked for before the normalizer, and normalized those after it.
	raw, normalized, special addedTokens
	normalizer               normalizer
	preTokenizers            []preTokenizer
	model                    wordModel
	single, pair             template
	decoders                 []decoder
}

// vocabulary numbers a model's tokens. The added tokens are in tokens alone.
type vocabulary struct {
	ids     map[string]int
	tokens  []string
	longest int // in bytes
}

// part is one step of a tokenizer.json, whose type says what its other keys are.
type part struct {
	kind string
	raw  json.RawMessage
}

func (p part) decode(into any) error { return json.Unmarshal(p.raw, into) }

var errUnsupported = errors.New("it is not supported")

// parseSteps makes each step of a part of the file. A Sequence lists its steps under key.
func parseSteps[T any](what, key string, raw json.RawMessage, parse func(part) (T, error)) (steps []T, err error) {
	for queue, seen := []json.RawMessage{raw}, 0; len(queue) > 0; seen++ {
		p := part{raw: queue[0]}
		if queue = queue[1:]; len(p.raw) == 0 || string(p.raw) == "null" {
			continue
		}
		var keys map[string]json.RawMessage
		if p.decode(&keys) != nil || json.Unmarshal(keys["type"], &p.kind) != nil {
			return nil, fmt.Errorf("a %s has no type", what)
		}
		var inner []json.RawMessage
		var step T
		switch {
		case seen == maxSteps:
			err = fmt.Errorf("it is past the limit of %d steps", maxSteps)
		case p.kind == "Sequence":
			err = json.Unmarshal(keys[key], &inner)
			queue = append(inner, queue...)
		default:
			step, err = parse(p)
			steps = append(steps, step)
		}
		if err != nil {
			return nil, fmt.Errorf("the %s %.60q: %w", what, p.kind, err)
		}
	}
	return steps, nil
}

// parseTokenizer reads a tokenizer.json. Its padding and truncation are for the caller to decide.
func parseTokenizer(content []byte) (*Tokenizer, error) {
	var file struct {
		Version       string          `json:"version"`
		Added         []addedToken    `json:"added_tokens"`
		Normalizer    json.RawMessage `json:"normalizer"`
		PreTokenizer  json.RawMessage `json:"pre_tokenizer"`
		Model         *modelFile      `json:"model"`
		PostProcessor json.RawMessage `json:"post_processor"`
		Decoder       json.RawMessage `json:"decoder"`
	}
	switch err := format.DecodeJSON(content, &file); {
	case err != nil:
		return nil, err
	case file.Model == nil:
		return nil, errors.New("it has no model, and so is no tokenizer.json")
	case file.Version != "" && file.Version != "1.0":
		return nil, fmt.Errorf("it has version %.60q, but only 1.0 is supported", file.Version)
	}
	t := &Tokenizer{}
	var errs [5]error
	t.model, errs[0] = file.Model.parse(&t.vocabulary)
	t.normalizer, errs[1] = parseSteps("normalizer", "normalizers", file.Normalizer, parseNormalizer)
	t.preTokenizers, errs[2] = parseSteps("pre-tokenizer", "pretokenizers", file.PreTokenizer, parsePreTokenizer)
	t.decoders, errs[3] = parseSteps("decoder", "decoders", file.Decoder, parseDecoder)
	t.single, t.pair, errs[4] = parseTemplates(file.PostProcessor)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	return t, t.addTokens(file.Added)
}

// Encode returns the ids of a text, with the special tokens that go round it, and with no padding or truncation.
// Bytes that are not UTF-8 count as U+FFFD.
func (t *Tokenizer) Encode(text string) ([]int, error) {
	e, err := t.encode(0, text)
	return e.ids, err
}

// EncodePair is Encode for two texts that a model reads together. It also returns the type of each token.
func (t *Tokenizer) EncodePair(first, second string) (ids, types []int, err error) {
	e, err := t.encode(0, first, second)
	return e.ids, e.types, err
}

// encode frames one text or two. A limit above 0 cuts their ends, so that the whole has at most so many tokens.
func (t *Tokenizer) encode(limit int, texts ...string) (encoding, error) {
	frame, sequences := t.single, make([][]int, len(texts))
	if len(texts) == 2 {
		frame = t.pair
	}
	for i, text := range texts {
		var err error
		if sequences[i], err = t.bare(text); err != nil {
			return encoding{}, err
		}
	}
	if limit > 0 {
		truncate(sequences, max(limit-frame.specials(), 0))
	}
	return frame.fill(sequences...), nil
}

// bare returns the ids of a text, with nothing round them.
func (t *Tokenizer) bare(text string) (ids []int, err error) {
	for s := range t.raw.split(strings.ToValidUTF8(text, "\ufffd"), nil) {
		if ids, err = t.appendSegment(ids, s, nil); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// appendSegment encodes what lies between the tokens that were looked for first. It takes those in except for plain text.
func (t *Tokenizer) appendSegment(ids []int, s segment, except *addedTokens) ([]int, error) {
	if s.token != nil {
		return append(ids, s.token.ID), nil
	}
	text, err := t.normalizer.apply(s.text)
	if err != nil {
		return nil, err
	}
	for inner := range t.normalized.split(text, except) {
		if inner.token != nil {
			ids = append(ids, inner.token.ID)
		} else if ids, err = t.appendWords(ids, piece{inner.text, s.first && inner.first}, t.preTokenizers); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// appendWords cuts a piece by each of the steps in turn, and has the model encode the words that are left.
func (t *Tokenizer) appendWords(ids []int, p piece, steps []preTokenizer) ([]int, error) {
	if len(steps) == 0 {
		return t.model.appendIDs(ids, p.text)
	}
	pieces, err := steps[0](p)
	for _, p := range pieces {
		if err == nil {
			ids, err = t.appendWords(ids, p, steps[1:])
		}
	}
	return ids, err
}

// Decode returns the text of some ids. It leaves out special tokens, and ids that stand for no token.
func (t *Tokenizer) Decode(ids []int) (text string, err error) {
	var tokens []string
	for _, id := range ids {
		if id >= 0 && id < len(t.tokens) && t.tokens[id] != "" && t.special.byText[t.tokens[id]] == nil {
			tokens = append(tokens, t.tokens[id])
		}
	}
	if len(t.decoders) == 0 {
		return strings.Join(tokens, " "), nil
	}
	for _, step := range t.decoders {
		if tokens, err = step(tokens); err != nil {
			return "", err
		}
	}
	return strings.Join(tokens, ""), nil
}

// name gives an id its token.
func (v *vocabulary) name(id int, token string) error {
	if id < 0 || id >= maxTokens {
		return fmt.Errorf("the token %.60q has the id %d, but the limit is %d", token, id, maxTokens-1)
	} else if len(token) > maxTokenBytes {
		return fmt.Errorf("the token %d is longer than the limit of %d bytes", id, maxTokenBytes)
	}
	if missing := id + 1 - len(v.tokens); missing > 0 {
		v.tokens = slices.Grow(v.tokens, missing)[:id+1]
	}
	v.tokens[id], v.longest = token, max(v.longest, len(token))
	return nil
}

// appendBytes appends the tokens such as <0x0A> that spell text, if the vocabulary has them all.
func (v *vocabulary) appendBytes(ids []int, text string) (_ []int, ok bool) {
	for i := range len(text) {
		id, ok := v.ids[fmt.Sprintf("<0x%02X>", text[i])]
		if !ok {
			return ids[:len(ids)-i], false
		}
		ids = append(ids, id)
	}
	return ids, true
}
