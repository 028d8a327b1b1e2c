package main

import (
	"math"
	"testing"
)

func TestTheCentreSettlesAtTheMeanOfTheEdges(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	main()
	single, err := centre[float32](17, 2000)
	if err != nil || math.Abs(float64(single)-25) > 1e-3 {
		t.Error(single, err)
	}
	double, err := centre[float64](33, 8000)
	if err != nil || math.Abs(double-25) > 1e-9 {
		t.Error(double, err)
	}
}
