package latte_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/latte/latte"
)

// exported compiles one of the models that bench/peers/sizes.py writes, with nothing declared.
func exported(b *testing.B, name string) (*latte.Net, *latte.Model, *compilations) {
	dir := os.Getenv("LATTE_BENCH_MODELS")
	if dir == "" {
		b.Skip("bench/peers/run sizes runs this")
	}
	log := &compilations{}
	net := closed(b, must(latte.Load(filepath.Join(dir, name+".onnx"), log.option())))
	return net, closed(b, must(net.Compile(b.Context()))), log
}

func allOnes(n int) latte.Tensor { return latte.NewTensor(slices.Repeat([]int64{1}, n), 1, n) }

// BenchmarkTraffic sends an encoder 30 requests, nearly all of different lengths.
func BenchmarkTraffic(b *testing.B) {
	_, model, log := exported(b, "encoder")
	for b.Loop() {
		random := rand.New(rand.NewPCG(1, 2))
		for range 30 {
			n := 4 + random.IntN(200)
			must(model.Run(b.Context(), latte.Tensors{"input_ids": allOnes(n), "attention_mask": allOnes(n)}))
		}
	}
	b.ReportMetric(float64(log.count()), "compilations")
	status, _ := os.ReadFile("/proc/self/status")
	if peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); peak != nil {
		b.ReportMetric(float64(must(strconv.Atoi(string(peak[1]))))*1024/1e6, "peak-MB")
	}
}

// BenchmarkDecoder generates greedily from a decoder that takes and gives its keys and values. The first time, which compiles, is not counted.
func BenchmarkDecoder(b *testing.B) {
	const prompt, tokens = 12, 100
	net, model, log := exported(b, "decoder")
	generate := func() (sum int) {
		inputs, positions := latte.Tensors{}, make([]int64, prompt+tokens)
		for i := range positions {
			positions[i] = int64(i)
		}
		for _, in := range net.Inputs() {
			if strings.HasPrefix(in.Name, "past") {
				inputs[in.Name] = latte.NewTensor([]float32{}, 1, in.Shape[1], 0, in.Shape[3])
			}
		}
		ids := positions[:prompt]
		for end := prompt; end < prompt+tokens; end++ {
			inputs["input_ids"], inputs["attention_mask"] = latte.NewTensor(ids, 1, len(ids)), allOnes(end)
			inputs["position_ids"] = latte.NewTensor(positions[end-len(ids):end], 1, len(ids))
			for name, t := range must(model.Run(b.Context(), inputs)) {
				if layer, is := strings.CutPrefix(name, "present"); is {
					inputs["past_key_values"+layer] = t
					continue
				}
				last := latte.Values[float32](t)[t.Len()-t.Shape()[2]:]
				ids = []int64{int64(slices.Index(last, slices.Max(last)))}
			}
			sum += int(ids[0])
		}
		return sum
	}
	sum := generate()
	for b.Loop() {
		generate()
	}
	b.ReportMetric(float64(log.count()), "compilations")
	b.ReportMetric(float64(sum), "token-sum")
}
