package inflate

import (
	"bytes"
	"compress/gzip"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/latte/latte/internal/spill"
	"github.com/latte/latte/internal/testenv"
)

func pack(t testing.TB, content []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write(content); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func TestMembersAreJoined(t *testing.T) {
	if got, err := Gzip(nil, append(pack(t, []byte("first ")), pack(t, []byte("last"))...)); string(got) != "first last" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestDamage(t *testing.T) {
	packed := pack(t, []byte("some content"))
	for size := range packed {
		_, err := Gzip(nil, packed[:size])
		testenv.WantError(t, err, "truncated")
	}
	packed[len(packed)-5]++
	_, err := Gzip(nil, packed)
	testenv.WantError(t, err, "damaged", "checksum")
}

// A bomb whose tail does not compress has a ratio that the limit allows, taken as a whole.
func TestBombStopsAtTheAllowance(t *testing.T) {
	noise := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var store spill.Store
	defer func() { _ = store.Close() }()
	_, err := Gzip(&store, append(slices.Repeat(pack(t, make([]byte, 1<<20)), 150), pack(t, noise)...))
	testenv.WantError(t, err, "more than the limit of 134217728")
}

func FuzzGzip(f *testing.F) {
	f.Add(pack(f, []byte("some content")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if content, _ := Gzip(nil, data); len(content) > deflateRatio*len(data) {
			t.Errorf("%d bytes gave %d", len(data), len(content))
		}
	})
}
