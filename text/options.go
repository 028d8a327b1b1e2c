// Package text runs pretrained text models: it embeds texts, reranks them, and generates them.
//
//	model, err := text.OpenEmbedder(ctx, "hf:sentence-transformers/all-MiniLM-L6-v2")
//	vectors, err := model.Embed(ctx, texts)
//
// A model is a folder in Hugging Face's layout, or one that [Convert] or [WriteBundle] wrote, or hf:OWNER/NAME[@REVISION].
// Only the last kind of name leads to the network. Its files are kept in the cache of the Python library, and
// HF_HOME, HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE mean what they do there.
//
// Each architecture is a net of package latte's own layers, which its compiler turns into kernels like any other.
// docs/text.md is the manual.
package text

import (
	"io/fs"
	"slices"

	"github.com/latte/latte"
)

// An Option changes a default. A call ignores those that do not concern it.
type Option func(*settings)

type settings struct {
	net []latte.Option
	limits
	within   fs.FS
	progress func(Download)
	warn     func(string)
}

func settingsOf(options []Option) *settings {
	s := &settings{progress: func(Download) {}, warn: func(string) {}}
	for _, option := range options {
		option(s)
	}
	return s
}

// With passes options to the compiler, such as [latte.WithPrecision], [latte.WithThreads] and [latte.WithBackend].
func With(options ...latte.Option) Option {
	options = slices.Clone(options)
	return func(s *settings) { s.net = append(s.net, options...) }
}

// WithBatch sets the most texts that are embedded or scored in one step. The default is 32.
func WithBatch(texts int) Option { return func(s *settings) { s.batch = texts } }

// WithContext sets the most tokens that the model reads at once, in place of what its files say.
// A longer text is cut for embedding or scoring, and is an error as a prompt.
func WithContext(tokens int) Option { return func(s *settings) { s.context = tokens } }

// WithFS has the model's name stand for a folder of files, such as an embed.FS. Its root is ".".
func WithFS(files fs.FS) Option { return func(s *settings) { s.within = files } }

// WithProgress has report called as each file comes from the hub.
func WithProgress(report func(Download)) Option { return func(s *settings) { s.progress = report } }

// WithWarnings has warnings, such as that the hub is out of reach and the cache is used, passed to warn. Without it they are dropped.
func WithWarnings(warn func(message string)) Option {
	return func(s *settings) { s.warn, s.net = warn, append(s.net, latte.WithWarnings(warn)) }
}
