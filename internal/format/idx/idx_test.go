package idx

import (
	"slices"
	"testing"

	"github.com/latte/latte/internal/testenv"
)

var sample = []byte{0, 0, 0x0b, 2, 0, 0, 0, 2, 0, 0, 0, 1, 1, 2, 0xff, 0xfe}

func TestDecode(t *testing.T) {
	if a, err := Decode(nil, sample); err != nil || !slices.Equal(a.Shape, []int{2, 1}) || !slices.Equal(a.Floats(), []float64{258, -2}) {
		t.Errorf("got %v, %v", a, err)
	}
	for size := 4; size < len(sample); size++ {
		_, err := Decode(nil, sample[:size])
		testenv.WantError(t, err, "truncated")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, data []byte) {
		if a, err := Decode(nil, data); err == nil && len(a.Floats()) > len(data) {
			t.Errorf("%d bytes gave shape %v", len(data), a.Shape)
		}
	})
}
