package text

import (
	"slices"
	"strings"
)

// maxUnfinished is how many tokens may pass while the text ends in half a character, before it is taken to be broken.
const maxUnfinished = 16

// detokenizer turns tokens into text as they come. A token's text can depend on those before it, as a leading
// space does, so it decodes a window that starts with the tokens of the last text that it gave.
// It holds back half a character, and whatever may become a stop string:
//
//	stop "ab"   tokens   "xa"  "c"   "\xc3"  "\xa9a"  "b"
//	            gives    "x"   "ac"  ""      "é"      "", and has stopped
type detokenizer struct {
	tokenizer *Tokenizer
	stop      []string

	window []int
	given  int    // the tokens of the window whose text has been taken
	known  string // that text
	held   string
}

// newDetokenizer gives the text that follows some tokens.
func newDetokenizer(t *Tokenizer, before []int, stop []string) (*detokenizer, error) {
	known, err := t.Decode(before)
	return &detokenizer{tokenizer: t, stop: stop, window: slices.Clone(before), given: len(before), known: known}, err
}

// add returns the text that one more token makes certain. After the last token nothing is held back, and half a character is dropped.
func (d *detokenizer) add(id int, last bool) (text string, stopped bool, err error) {
	d.window = append(d.window, id)
	whole, err := d.tokenizer.Decode(d.window)
	if err != nil {
		return "", false, err
	}
	finished := strings.TrimRight(whole, "\ufffd")
	if last {
		whole = finished
	}
	if len(whole) > len(d.known) && (whole == finished || len(d.window)-d.given >= maxUnfinished) {
		d.held += strings.ToValidUTF8(whole[len(d.known):], "")
		d.window = d.window[d.given:]
		d.given = len(d.window)
		if d.known, err = d.tokenizer.Decode(d.window); err != nil {
			return "", false, err
		}
	}
	end, stopped := d.certain(last)
	text, d.held = d.held[:end], d.held[end:]
	return text, stopped, nil
}

// certain returns how much of the held text no stop string can take back, and whether one starts there.
func (d *detokenizer) certain(last bool) (end int, stopped bool) {
	for end := range len(d.held) {
		if slices.ContainsFunc(d.stop, func(stop string) bool { return strings.HasPrefix(d.held[end:], stop) }) {
			return end, true
		}
	}
	for end := range len(d.held) {
		if !last && slices.ContainsFunc(d.stop, func(stop string) bool { return strings.HasPrefix(stop, d.held[end:]) }) {
			return end, false
		}
	}
	return len(d.held), false
}
