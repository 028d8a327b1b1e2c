package latte_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/latte/latte"
)

// BenchmarkStreams times a step of one position, early and late in a stream.
func BenchmarkStreams(b *testing.B) {
	nets := map[string]string{
		"attention":   "{name: y, type: attention, heads: 4, causal: true}",
		"window":      "{name: y, type: attention, heads: 4, causal: true, window: 128}",
		"lstm":        "{name: y, type: lstm, units: 256}",
		"convolution": `{name: y, type: ensemble, neuron: Taps, shape: {t: 23, o: 256}, connect: {inputs: "wide[t-4:t+1, :]"}, share: {weight: [t]}}`,
	}
	const span = 100 // of positions over which the time is averaged
	for _, name := range slices.Sorted(maps.Keys(nets)) {
		net := causalNet(b, "{name: wide, type: dense, units: 256, last_axis: true}, "+nets[name])
		start := closed(b, must(net.Compile(b.Context(), latte.WithStreams(latte.Streams{})))).NewStream()
		inputs, outputs := latte.Tensors{"x": positions(sequence(1, 1), 0, 1)}, latte.Tensors{}
		for _, position := range []int{200, 3900} {
			for start.Position() < position {
				ok(b, start.Feed(b.Context(), inputs, outputs))
			}
			b.Run(fmt.Sprint(name, "/", position), func(b *testing.B) {
				s := must(start.Clone())
				for b.Loop() {
					if s.Position() == position+span {
						b.StopTimer()
						ok(b, s.Close())
						s = must(start.Clone())
						b.StartTimer()
					}
					ok(b, s.Feed(b.Context(), inputs, outputs))
				}
				ok(b, s.Close())
			})
		}
	}
}
