package message

import "testing"

func TestNearest(t *testing.T) {
	known := []string{"relu", "gelu", "max_pool", "conv", "filters", "lr", "x"}
	for word, want := range map[string]string{
		"ReLU": "relu", "rleu": "relu", "MaxPool": "max_pool", "convolution": "conv", "filter": "filters",
		"selu": "gelu", "banana": "", "": "", "y": "",
	} {
		if got := nearest(word, known); got != want {
			t.Errorf("nearest(%q) = %q, want %q", word, got, want)
		}
	}
	if got := DidYouMean("cnov", known) + DidYouMean("banana", known); got != ` (did you mean "conv"?)` {
		t.Errorf("got %q", got)
	}
}
