package text

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// characterMap is SentencePiece's compiled normalizer: a trie of texts, and their replacements, each ended by a zero.
//
// The trie is a double array. The child of a node for the byte c is the unit at base ^ c, if that unit has
// c for its label. A unit's own base is its place ^ its offset, and if it ends a text, the unit there has the value.
type characterMap struct {
	units        []uint32
	replacements string
}

func parseCharacterMap(blob []byte) (m characterMap, err error) {
	if len(blob) == 0 {
		return m, nil
	}
	if len(blob) < 8 || int64(binary.LittleEndian.Uint32(blob)) > int64(len(blob)-4) {
		return m, errors.New("its precompiled_charsmap is cut short")
	}
	m.units = make([]uint32, binary.LittleEndian.Uint32(blob)/4)
	if m.replacements = string(blob[4+4*len(m.units):]); !utf8.ValidString(m.replacements) {
		return m, errors.New("its precompiled_charsmap has text that is not UTF-8")
	}
	_, err = binary.Decode(blob[4:], binary.LittleEndian, m.units)
	return m, err
}

// unit reads past the end of a damaged trie as a unit that no byte leads to.
func (m characterMap) unit(at uint32) uint32 {
	if int(at) >= len(m.units) {
		return 1 << 31
	}
	return m.units[at]
}

// lookUp returns the replacement of the shortest prefix of key that has one.
func (m characterMap) lookUp(key string) (replacement string, found bool) {
	const labelBits, endsText, valueBits = 1<<31 | 0xff, 1 << 8, 1<<31 - 1
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit & (1 << 9) >> 6) }
	at := offset(m.unit(0))
	for i := 0; i < len(key) && key[i] != 0; i++ {
		at ^= uint32(key[i])
		unit := m.unit(at)
		if unit&labelBits != uint32(key[i]) {
			break
		}
		if at ^= offset(unit); unit&endsText != 0 {
			replacement, _, _ = strings.Cut(m.replacements[min(int(m.unit(at)&valueBits), len(m.replacements)):], "\x00")
			return replacement, utf8.ValidString(replacement)
		}
	}
	return "", false
}

// apply follows the library, and not SentencePiece: a grapheme of under six bytes is replaced whole, even if only its start is in the map.
func (m characterMap) apply(text string) string {
	var out strings.Builder
	for state := -1; text != ""; {
		var grapheme string
		if len(text) > 1 && text[0] != '\r' && text[0]|text[1] < utf8.RuneSelf {
			grapheme, text, state = text[:1], text[1:], -1
		} else {
			grapheme, text, _, state = uniseg.FirstGraphemeClusterInString(text, state)
		}
		if replacement, found := m.lookUp(grapheme); found && len(grapheme) < 6 {
			out.WriteString(replacement)
			continue
		}
		for _, r := range grapheme {
			if replacement, found := m.lookUp(string(r)); found {
				out.WriteString(replacement)
			} else {
				out.WriteRune(r)
			}
		}
	}
	return out.String()
}
