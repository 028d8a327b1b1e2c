// Package digits embeds an example: a small convolutional net and handwritten digits to train it on.
package digits

import "embed"

// FS holds net.yaml, train.csv, test.csv, and a README.md that credits the data.
//
//go:embed net.yaml train.csv test.csv README.md
var FS embed.FS
