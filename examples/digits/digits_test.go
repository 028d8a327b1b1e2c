package digits

import (
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/format"
)

func TestTablesAreWhole(t *testing.T) {
	for name, rows := range map[string]int{"train.csv": 1438, "test.csv": 359} {
		data, err := FS.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if f, err := format.Decode(name, data, format.Options{}); err != nil || !slices.Equal(f.Array.Shape, []int{rows, 65}) {
			t.Errorf("%s does not have %d rows of 65 values: %v", name, rows, err)
		}
	}
}
