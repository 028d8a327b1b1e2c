package text

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A decoder is one step from tokens back to text. It may change the list in place.
type decoder func(tokens []string) ([]string, error)

// eachToken makes a decoder that changes each token by itself, knowing whether it is the first or the last.
func eachToken(change func(token string, first, last bool) string) decoder {
	return func(tokens []string) ([]string, error) {
		for i, token := range tokens {
			tokens[i] = change(token, i == 0, i == len(tokens)-1)
		}
		return tokens, nil
	}
}

func parseDecoder(p part) (decoder, error) {
	var o struct {
		Prefix, Suffix, Content string
		Cleanup                 bool
		Start, Stop             uint16
	}
	if err := p.decode(&o); err != nil {
		return nil, err
	}
	switch p.kind {
	case "ByteLevel":
		return unspellBytes, nil
	case "ByteFallback":
		return joinBytes, nil
	case "Fuse":
		return func(tokens []string) ([]string, error) { return []string{strings.Join(tokens, "")}, nil }, nil
	case "WordPiece":
		return eachToken(func(token string, first, _ bool) string { return joinWordPiece(token, o.Prefix, first, o.Cleanup) }), nil
	case "BPEDecoder":
		return eachToken(func(token string, _, last bool) string { return strings.ReplaceAll(token, o.Suffix, spaceUnless(last)) }), nil
	case "Metaspace":
		m, err := parseMetaspace(p)
		return eachToken(func(token string, first, _ bool) string {
			return strings.ReplaceAll(token, m.Mark, spaceUnless(first && m.Scheme != "never"))
		}), err
	case "Strip":
		return eachToken(func(token string, _, _ bool) string {
			for range o.Start {
				token = strings.TrimPrefix(token, o.Content)
			}
			for range o.Stop {
				token = strings.TrimSuffix(token, o.Content)
			}
			return token
		}), nil
	case "Replace":
		replace, err := parseReplace(p)
		return func(tokens []string) (_ []string, err error) {
			for i := 0; i < len(tokens) && err == nil; i++ {
				tokens[i], err = replace(tokens[i])
			}
			return tokens, err
		}, err
	}
	return nil, errUnsupported
}

func spaceUnless(none bool) string {
	if none {
		return ""
	}
	return " "
}

// tidy closes up punctuation and contractions.
var tidy = strings.NewReplacer(" .", ".", " ?", "?", " !", "!", " ,", ",", " ' ", "'", " n't", "n't", " 'm", "'m", " do not", " don't",
	" 's", "'s", " 've", "'ve", " 're", "'re")

func joinWordPiece(token, prefix string, first, cleanup bool) string {
	if rest, continues := strings.CutPrefix(token, prefix); !first && continues {
		token = rest
	} else if !first {
		token = " " + token
	}
	if cleanup {
		return tidy.Replace(token)
	}
	return token
}

// unspellBytes undoes spellBytes. A token with other characters, as an added one may have, stands for itself.
func unspellBytes(tokens []string) ([]string, error) {
	var bytes []byte
	for _, token := range tokens {
		before := len(bytes)
		for _, r := range token {
			b, known := letterBytes[r]
			if bytes = append(bytes, b); !known {
				bytes = append(bytes[:before], token...)
				break
			}
		}
	}
	return []string{mendUTF8(bytes)}, nil
}

// mendUTF8 puts one U+FFFD for each character that is cut short, and for each stray byte.
func mendUTF8(bytes []byte) string {
	var out []byte
	for len(bytes) > 0 {
		r, size := utf8.DecodeRune(bytes)
		for r == utf8.RuneError && size < len(bytes) && !utf8.FullRune(bytes[:size+1]) {
			size++
		}
		out, bytes = utf8.AppendRune(out, r), bytes[size:]
	}
	return string(out)
}

// joinBytes makes text of each run of tokens such as <0xE2>. If a run is not UTF-8, each of its bytes gives U+FFFD.
func joinBytes(tokens []string) (joined []string, _ error) {
	var run []byte
	finish := func() {
		if !utf8.Valid(run) {
			run = []byte(strings.Repeat("\ufffd", len(run)))
		}
		if len(run) > 0 {
			joined, run = append(joined, string(run)), nil
		}
	}
	for _, token := range tokens {
		if len(token) == len("<0x00>") && strings.HasPrefix(token, "<0x") && token[5] == '>' {
			if b, err := strconv.ParseUint(token[3:5], 16, 8); err == nil {
				run = append(run, byte(b))
				continue
			}
		}
		finish()
		joined = append(joined, token)
	}
	finish()
	return joined, nil
}
