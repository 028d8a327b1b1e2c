package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestComparison(t *testing.T) {
	s := settings{shapes: "5x19x7", dtypes: "f32,f64", library: "libopenblas.so.0", threads: 1, duration: time.Millisecond}
	_, err := loadOpenBLAS(s.library, s.threads)
	testenv.Require(t, err)
	var out strings.Builder
	if err := s.compareAll(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	testenv.WantError(t, errors.New(strings.ToLower(out.String())), "| f32  | 5x19x7", "| f64  | 5x19x7", "geometric mean", strings.ToLower(coreType()))
	s.shapes = "5x19"
	testenv.WantError(t, s.compareAll(t.Context(), &out), "MxNxK")
}
