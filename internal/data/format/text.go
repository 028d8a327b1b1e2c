package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/latte/latte/internal/data/storage"
)

// ReadText returns the decoded content of a file of at most limit bytes. Errors name the file.
func ReadText(path string, limit int) ([]byte, error) { return ReadTextIn(nil, path, limit) }

// ReadTextIn is ReadText for a file of files, or with nil of the system.
func ReadTextIn(files fs.FS, path string, limit int) (_ []byte, err error) {
	var f fs.File
	if files == nil {
		f, err = os.Open(path)
	} else {
		f, err = files.Open(path)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, fmt.Errorf("%s: the file is larger than the limit of %d bytes", path, limit)
	}
	if data, err = DecodeText(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

// DecodeText returns data as UTF-8 with no byte order mark and "\n" ending its lines.
// It reads UTF-8 and UTF-16, takes anything else for Windows-1252, and refuses binary data.
// The result shares data's memory when nothing has to change.
func DecodeText(data []byte) ([]byte, error) { return decodeTextIn(nil, data) }

// decodeTextIn is DecodeText with changed text kept in store.
func decodeTextIn(store *storage.Spill, data []byte) ([]byte, error) {
	if from := decoderOf(data); from != nil || bytes.IndexByte(data, '\r') >= 0 {
		var source io.Reader = bytes.NewReader(data)
		if from != nil {
			source = transform.NewReader(source, from)
		}
		w := store.Create(len(data))
		_, err := io.Copy(&lineEnds{to: w}, source)
		if err == nil {
			data, err = w.Finish()
		}
		if err != nil {
			return nil, err
		}
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("not a text file in UTF-8 or UTF-16: it holds zero bytes")
	}
	for bytes.HasPrefix(data, byteOrderMark) {
		data = data[len(byteOrderMark):]
	}
	return bytes.TrimSuffix(data, []byte{dosEndOfFile}), nil
}

// lineEnds writes "\n" in place of "\r\n" and of "\r".
type lineEnds struct {
	to          *storage.SpillWriter
	afterReturn bool
}

var newline = []byte("\n")

func (l *lineEnds) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0 && l.to.Err() == nil; {
		if l.afterReturn {
			rest = bytes.TrimPrefix(rest, newline)
		}
		var line []byte
		line, rest, l.afterReturn = bytes.Cut(rest, []byte("\r"))
		_, _ = l.to.Write(line)
		if l.afterReturn {
			_, _ = l.to.Write(newline)
		}
	}
	return len(data), l.to.Err()
}

var byteOrderMark = []byte("\ufeff")

const dosEndOfFile = 0x1a

// decoderOf returns nil for UTF-8. UTF-16 without a mark shows in the zero halves of its ASCII.
func decoderOf(data []byte) transform.Transformer {
	ascii := func(at int) bool {
		return len(data) >= 4 && data[at] != 0 && data[at+2] != 0 && data[1-at] == 0 && data[3-at] == 0
	}
	switch {
	case ascii(0):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case ascii(1):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case utf8.Valid(data):
		return nil
	}
	return transform.Chain(unicode.BOMOverride(charmap.Windows1252.NewDecoder()), runes.ReplaceIllFormed())
}
