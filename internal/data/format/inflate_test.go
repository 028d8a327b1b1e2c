package format

import (
	"bytes"
	"compress/gzip"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/judge/testenv"
)

func gzipped(t testing.TB, content []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write(content); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func TestMembersAreJoined(t *testing.T) {
	if got, err := gunzip(nil, append(gzipped(t, []byte("first ")), gzipped(t, []byte("last"))...)); string(got) != "first last" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestDamage(t *testing.T) {
	packed := gzipped(t, []byte("some content"))
	for size := range packed {
		_, err := gunzip(nil, packed[:size])
		testenv.WantError(t, err, "truncated")
	}
	packed[len(packed)-5]++
	_, err := gunzip(nil, packed)
	testenv.WantError(t, err, "damaged", "checksum")
}

// A bomb whose tail does not compress has a ratio that the limit allows, taken as a whole.
func TestBombStopsAtTheAllowance(t *testing.T) {
	noise := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var store storage.Spill
	defer func() { _ = store.Close() }()
	_, err := gunzip(&store, append(slices.Repeat(gzipped(t, make([]byte, 1<<20)), 150), gzipped(t, noise)...))
	testenv.WantError(t, err, "more than the limit of 134217728")
}

func FuzzGzip(f *testing.F) {
	f.Add(gzipped(f, []byte("some content")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if content, _ := gunzip(nil, data); len(content) > deflateRatio*len(data) {
			t.Errorf("%d bytes gave %d", len(data), len(content))
		}
	})
}
