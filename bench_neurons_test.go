package latte_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/latte/latte"
)

func loadNet(tb testing.TB, name string) *latte.Net {
	tb.Helper()
	net, err := latte.Load(filepath.Join("bench", "nets", name+".yaml"))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = net.Close() })
	return net
}

// BenchmarkNeurons reports the median training step of a convolution, built in and as a neuron, and of the distance nets.
func BenchmarkNeurons(b *testing.B) {
	for _, name := range []string{"conv", "weighted", "distance", "dense_distance"} {
		b.Run(name, func(b *testing.B) {
			net := loadNet(b, name)
			for b.Loop() {
				timed, err := net.Bench(b.Context(), latte.Train, latte.WithDuration(2*time.Second))
				if err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(float64(timed.Median.Nanoseconds()), "ns/op")
				b.ReportMetric(float64(timed.Summary.Memory.Work)/1e6, "work-MB")
			}
		})
	}
}

func TestDistanceNeverHoldsItsDifferences(t *testing.T) {
	const differences = 64 * 256 * 784 // bytes, were each a single one
	for _, name := range []string{"distance", "dense_distance"} {
		summary, err := loadNet(t, name).Build(t.Context(), latte.Train)
		if err != nil {
			t.Fatal(err)
		}
		if summary.Memory.Work >= differences {
			t.Errorf("%s plans %d bytes of temporaries", name, summary.Memory.Work)
		}
	}
}
