package format

import (
	"slices"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

var idxSample = []byte{0, 0, 0x0b, 2, 0, 0, 0, 2, 0, 0, 0, 1, 1, 2, 0xff, 0xfe}

func TestDecode(t *testing.T) {
	if a, err := decodeIDX(nil, idxSample); err != nil || !slices.Equal(a.Shape, []int{2, 1}) || !slices.Equal(a.Floats(), []float64{258, -2}) {
		t.Errorf("got %v, %v", a, err)
	}
	for size := 4; size < len(idxSample); size++ {
		_, err := decodeIDX(nil, idxSample[:size])
		testenv.WantError(t, err, "truncated")
	}
}

func FuzzIDX(f *testing.F) {
	f.Add(idxSample)
	f.Fuzz(func(t *testing.T, data []byte) {
		if a, err := decodeIDX(nil, data); err == nil && len(a.Floats()) > len(data) {
			t.Errorf("%d bytes gave shape %v", len(data), a.Shape)
		}
	})
}
