package text

import (
	"cmp"
	"os"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/judge/testenv"
)

// billion describes a Llama of 1.24 billion weights, each of which a token reads once.
const billion = `{"model_type": "llama", "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16,
	"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256, "tie_word_embeddings": true}`

// BenchmarkBandwidth gives how fast the step for one token goes through random bf16 weights, 256 tokens into a
// text, and what share that is of the bandwidth that the device was measured to have. LATTE_TEST_BACKEND is cuda by default.
func BenchmarkBandwidth(b *testing.B) {
	const weightBytes = 2
	path := testenv.Write(b, b.TempDir(), "net.yaml", string(must(netfile.DescribeCheckpoint([]byte(billion))).YAML))
	net := must(latte.Load(path, latte.WithBackend(cmp.Or(os.Getenv("LATTE_TEST_BACKEND"), "cuda")), latte.WithPrecision("bf16")))
	defer func() { _ = net.Close() }()
	result, err := net.Bench(b.Context(), latte.Feed, latte.WithProfile())
	if err != nil {
		b.Fatal(err)
	}
	rate := float64(result.Summary.Parameters*weightBytes) / float64(result.Median.Nanoseconds())
	b.ReportMetric(float64(result.Median.Nanoseconds()), "ns/op")
	b.ReportMetric(rate, "GB/s")
	b.ReportMetric(100*rate/result.Peak.GBPerSecond, "%bandwidth")
	b.ReportMetric(float64(len(result.Profile)), "launches")
}
