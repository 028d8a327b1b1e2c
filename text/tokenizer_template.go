package text

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// encoding is what a model reads: ids, and for each the type that tells the texts of a pair apart.
type encoding struct{ ids, types []int }

// template says how special tokens frame one text or two, as in [CLS] A [SEP] B [SEP].
type template []slot

// slot holds special tokens, or with none the text of that number.
type slot struct {
	special    []int
	text, kind int
}

func (t template) fill(texts ...[]int) encoding {
	e := encoding{ids: []int{}}
	for _, s := range t {
		ids := s.special
		if ids == nil {
			ids = texts[s.text]
		}
		e.ids, e.types = append(e.ids, ids...), append(e.types, slices.Repeat([]int{s.kind}, len(ids))...)
	}
	return e
}

// specials returns how many tokens it adds.
func (t template) specials() int { return len(t.fill(nil, nil).ids) }

// truncate cuts the ends of one text or two, down to room tokens in all. The longer loses first, and keeps an odd token.
func truncate(texts [][]int, room int) {
	long := &texts[len(texts)-1]
	if len(texts) == 2 {
		short := &texts[0]
		if len(*short) > len(*long) {
			short, long = long, short
		}
		*short = (*short)[:min(len(*short), room/2)]
		room -= len(*short)
	}
	*long = (*long)[:min(len(*long), room)]
}

// parseTemplates reads a post-processor.
func parseTemplates(raw json.RawMessage) (single, pair template, err error) {
	steps, err := parseSteps("post-processor", "processors", raw, parseProcessor)
	steps = slices.DeleteFunc(steps, func(step [2]template) bool { return step[0] == nil })
	switch {
	case err != nil || len(steps) == 0:
		return template{{}}, template{{}, {text: 1, kind: 1}}, err
	case len(steps) > 1:
		return nil, nil, errors.New("a sequence of post-processors in which two add tokens is not supported")
	}
	return steps[0][0], steps[0][1], nil
}

// parseProcessor returns the templates for one text and for two, or none if the step adds no tokens.
func parseProcessor(p part) (templates [2]template, err error) {
	switch p.kind {
	case "ByteLevel":
		return templates, nil // It changes only offsets.
	case "TemplateProcessing":
		return parseTemplateProcessing(p)
	case "BertProcessing", "RobertaProcessing":
		var o struct{ Cls, Sep [2]any }
		err = p.decode(&o)
		first, hasFirst := o.Cls[1].(float64)
		between, hasBetween := o.Sep[1].(float64)
		if err != nil || !hasFirst || !hasBetween {
			return templates, errors.New("cls and sep must each be a token and its id")
		}
		cls, sep := slot{special: []int{int(first)}}, slot{special: []int{int(between)}}
		if p.kind == "RobertaProcessing" {
			return [2]template{{cls, {}, sep}, {cls, {}, sep, sep, {text: 1}, sep}}, nil
		}
		return [2]template{{cls, {}, sep}, {cls, {}, sep, {text: 1, kind: 1}, {special: sep.special, kind: 1}}}, nil
	}
	return templates, errUnsupported
}

func parseTemplateProcessing(p part) (templates [2]template, err error) {
	type entry struct {
		ID   string `json:"id"`
		Type int    `json:"type_id"`
	}
	var o struct {
		Single, Pair []struct{ Sequence, SpecialToken *entry }
		Special      map[string]struct{ IDs []int } `json:"special_tokens"`
	}
	if err := p.decode(&o); err != nil {
		return templates, err
	}
	for i, entries := range [][]struct{ Sequence, SpecialToken *entry }{o.Single, o.Pair} {
		templates[i] = template{}
		for n, e := range entries {
			switch {
			case e.Sequence != nil && e.Sequence.ID == "A":
				templates[i] = append(templates[i], slot{kind: e.Sequence.Type})
			case e.Sequence != nil && e.Sequence.ID == "B" && i == 1:
				templates[i] = append(templates[i], slot{text: 1, kind: e.Sequence.Type})
			case e.SpecialToken != nil && o.Special[e.SpecialToken.ID].IDs != nil:
				templates[i] = append(templates[i], slot{special: o.Special[e.SpecialToken.ID].IDs, kind: e.SpecialToken.Type})
			default:
				return templates, fmt.Errorf("entry %d of its template for %d texts is neither one of those nor one of its special_tokens", n, i+1)
			}
		}
	}
	return templates, nil
}
