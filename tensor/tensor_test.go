package tensor

import (
	"slices"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func TestSharesMemory(t *testing.T) {
	values := []int32{1, 2, 3, 4}
	x := New(values, 2, 2)
	Values[int32](x)[3] = 9
	if values[3] != 9 || x.String() != "int32[2 2]" || !slices.Equal(x.Floats(), []float64{1, 2, 3, 9}) {
		t.Errorf("got %v with %v", x, x.Floats())
	}
}

func TestFromBytesRefusesWhatKernelsCouldNotRead(t *testing.T) {
	data := New(make([]int64, 2), 2).Bytes()
	for _, shape := range [][]int{{3}, {-1, -4}, {1 << 62, 4, 1}, nil} {
		_, err := FromBytes(ir.F32, data, shape...)
		testenv.WantError(t, err, "4 values of float32 do not fit")
	}
	_, err := FromBytes(ir.F32, data[1:5])
	testenv.WantError(t, err, "not aligned")
}
