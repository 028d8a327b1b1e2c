package ensemble_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestTheManualsLlama(t *testing.T) {
	page, err := os.ReadFile("../docs/layers.md")
	succeed(t, err)
	_, text, _ := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), "```yaml\nname: llama\n")
	text, _, _ = strings.Cut(text, "```")
	text = strings.Replace(text, "{words: 32000, steps: 256, width: 288}", "{words: 7, steps: 4, width: 12}", 1)
	l := lowerYAML(t, strings.Replace(text, "repeat: 6", "repeat: 2", 1), frontend.Request{Float: ir.F64, Batch: 2, Training: true})
	if got := l.parameter("body.1.attend.in_proj_weight").Tensor.Shape(); !slices.Equal(got, []int{20, 12}) || len(l.Params) != 16 {
		t.Errorf("%d parameters, and projections of shape %v", len(l.Params), got)
	}
	before, after := l.output(feed{"tokens": {1, 2, 3, 4, 0, 0, 0, 0}}), l.output(feed{"tokens": {1, 2, 6, 4, 0, 0, 0, 0}})
	if wantNear(t, "the logits before a changed token", after[:14], before[:14], 0); slices.Equal(after[21:28], before[21:28]) {
		t.Error("a changed token does not reach the next")
	}
	values, wrt := l.randomValues()
	succeed(t, judge.Gradients(l.Program, l.Loss, wrt, values))
}

func TestAQueryThatSeesNoKeyMixesZeros(t *testing.T) {
	l := lowerYAML(t, oneLayer("a: [2, 2], b: {shape: [2], dtype: bool}", "attention, from: [a, b], heads: 1, mask: true"), frontend.Request{Float: ir.F64})
	wantNear(t, "y", l.output(feed{"a": {1, 2, 3, 4}, "b": {0, 0}}), make([]float64, 4), 0)
}

func TestRefusedAttentions(t *testing.T) {
	for options, want := range map[string]string{
		"heads: 3, key_heads: 2":             "key_heads is 2, but must divide the 3 heads",
		"heads: 2, rotary: true":             "a head has 3",
		"heads: 1, rotary_scale: 2":          "rotary_scale needs",
		"heads: 1, rotary_base: 100":         "needs rotary: true",
		"heads: 1, mask: true":               "from: [queries, keys, values, mask], but is given 1",
		"heads: 1, mask: true, from: [a, b]": "which is [1 4 4], but its items have shape [5]",
	} {
		_, err := tryYAML(t, oneLayer("a: [4, 6], b: [5]", "attention, "+options), frontend.Request{})
		testenv.WantError(t, err, want)
	}
}
