package format

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/latte/latte/internal/judge/testenv"
)

var textSpellings = map[string]string{
	"plain": "ab\né\n", "mark": "\ufeffab\né\n", "CRLF": "ab\r\né\r\n", "CR": "ab\ré\r", "DOS": "ab\r\né\r\n\x1a",
	"Windows-1252":    "ab\n\xe9\n",
	"UTF-16LE":        "\xff\xfea\x00b\x00\r\x00\n\x00\xe9\x00\n\x00",
	"UTF-16BE":        "\xfe\xff\x00a\x00b\x00\n\x00\xe9\x00\n",
	"unmarked UTF-16": "a\x00b\x00\n\x00\xe9\x00\n\x00",
}

func TestTextSpellings(t *testing.T) {
	for name, spelling := range textSpellings {
		if got, err := ReadText(testenv.Write(t, t.TempDir(), "f", spelling), 100); string(got) != "ab\né\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestLineEndAcrossChunks(t *testing.T) {
	for pad := range 3 {
		start := strings.Repeat("a", pad)
		got, err := DecodeText([]byte(start + strings.Repeat("\xe9\r\n", 20000) + "\r\r\n"))
		if string(got) != start+strings.Repeat("é\n", 20000)+"\n\n" {
			t.Errorf("padded by %d: got %d bytes, %v", pad, len(got), err)
		}
	}
}

func TestTextErrors(t *testing.T) {
	path := testenv.Write(t, t.TempDir(), "f", "abc\x00\x00")
	_, err := ReadText(path, 4)
	testenv.WantError(t, err, path, "limit of 4 bytes")
	_, err = ReadText(path, 5)
	testenv.WantError(t, err, path, "not a text file")
}

func FuzzText(f *testing.F) {
	for _, spelling := range textSpellings {
		f.Add([]byte(spelling))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, _ := DecodeText(data); !utf8.Valid(got) || bytes.ContainsAny(got, "\r\x00") {
			t.Errorf("got %q", got)
		}
	})
}
