package host

import (
	"math"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func FuzzParseSize(f *testing.F) {
	for text, want := range map[string]int64{
		"123": 123, "500MB": 500e6, " 1.5 g ": 1.5e9, "2GiB": 2 << 30, "4Ki": 4096, "Unlimited": math.MaxInt64, "99999999999999TB": 1 << 62,
		"0": 0, "-1": 0, "GB": 0, "1 XB": 0, "1,5G": 0, "NaN": 0,
	} {
		if got, valid := parseSize(text); got != want || valid != (want > 0) {
			f.Errorf("%q gave %d, %t", text, got, valid)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, valid := parseSize(text); valid && got < 1 {
			t.Errorf("%q gave %d", text, got)
		}
	})
}

func TestSizesAreSettings(t *testing.T) {
	testenv.WantError(t, CheckMemory("a net", 1<<60), "is available", "set LATTE_MEMORY_LIMIT")
	t.Setenv("LATTE_MEMORY_LIMIT", "unlimited")
	if err := CheckMemory("a net", 1<<60); err != nil {
		t.Error(err)
	}
	t.Setenv("LATTE_MEMORY_LIMIT", "1MB")
	testenv.WantError(t, CheckMemory("a net", 2e6), "needs 2.0 MB", "LATTE_MEMORY_LIMIT allows only 1.0 MB")
	t.Setenv("LATTE_MEMORY_LIMIT", "lots")
	testenv.WantError(t, CheckMemory("a net", 1), `LATTE_MEMORY_LIMIT is "lots"`)
	t.Setenv("LATTE_CACHE_SIZE", "0")
	_, err := DefaultCache()
	testenv.WantError(t, err, `LATTE_CACHE_SIZE is "0"`, "unlimited")
}
