package format

import (
	"bytes"
	"compress/gzip"
	"errors"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/judge/testenv"
)

func pack(t *testing.T, content string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write([]byte(content)); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func TestContentDecides(t *testing.T) {
	var plain, archive bytes.Buffer
	a := array.Of([]uint8{3, 4}, 2)
	if err := errors.Join(WriteNPY(&plain, a), storage.WriteSafetensors(&archive, map[string]array.Array{"x": a, "y": a}, nil)); err != nil {
		t.Fatal(err)
	}
	for content, kind := range map[string]Kind{
		plain.String(): Plain, "\x00\x00\x08\x01\x00\x00\x00\x02\x03\x04": Plain, archive.String(): Archive,
		pack(t, "3\n4\n"): Table, pack(t, "BMI at rest\n3\n4\n"): Table, pack(t, archive.String()): Archive,
	} {
		path := testenv.Write(t, t.TempDir(), "data", content)
		if got, err := KindOf(path); got != kind {
			t.Errorf("%q is %q, %v", content, got, err)
		}
		f, err := Open(path, Options{DefaultKey: "y"})
		if err != nil {
			t.Fatal(err)
		}
		if f.Kind != kind || !slices.Equal(f.Array.Data, a.Data) || f.Mapped() == isGzip([]byte(content)) {
			t.Errorf("%q: got %+v", content, f)
		}
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	}
	_, err := Decode("w", archive.Bytes(), Options{Key: "z"})
	testenv.WantError(t, err, "w: no array \"z\": set `key` to one of: x, y")
}

func TestErrors(t *testing.T) {
	for _, c := range [][3]string{
		{"a.csv", "", "is empty"},
		{"a.npy", "<html>", "does not start as a .npy file does"},
		{"a.npy", "version https://git-lfs", "Git LFS pointer"},
		{"a.bin", "XY\x00\x00\x00", "unknown format"},
		{"a.TIF", "II*\x00", "convert it to PNG or JPEG"},
		{"a.gz", "\x1f\x8b\x08\x00", "truncated"},
	} {
		path := testenv.Write(t, t.TempDir(), c[0], c[1])
		_, err := Open(path, Options{})
		testenv.WantError(t, err, path, c[2])
	}
}
