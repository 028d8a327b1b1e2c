package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/text"
)

// maxTexts is the limit on the bytes of a file of texts.
const maxTexts = 1 << 30

// readTexts returns the lines of a file, or of a .jsonl file the string on each. The file "-" is standard input.
func readTexts(path string) ([]string, error) {
	if path == "-" {
		path = "/dev/stdin"
	}
	content, err := format.ReadText(path, maxTexts)
	if err != nil {
		return nil, err
	}
	texts, number := []string{}, 0
	for line := range strings.Lines(string(content)) {
		if number, line = number+1, strings.TrimSuffix(line, "\n"); hasExtension(path, ".jsonl") {
			if line = strings.TrimSpace(line); line == "" {
				continue
			} else if line[0] != '"' || json.Unmarshal([]byte(line), &line) != nil {
				return nil, fmt.Errorf(`%s:%d: the line is not one JSON string, such as "some text"`, path, number)
			}
		}
		texts = append(texts, line)
	}
	return texts, nil
}

// isTextModel reports whether a MODEL argument is on the hub, or is a folder in its layout.
func isTextModel(model string) bool {
	return strings.HasPrefix(model, "hf:") || netfile.IsCheckpoint(nil, model)
}

func modelAndFile(cmd *cobra.Command, args []string) error {
	if len(args) != 2 {
		return fmt.Errorf("%s takes a model and a file of texts, but got %d arguments", cmd.Name(), len(args))
	}
	return nil
}

// hubOptions shows warnings, and the progress of downloads.
func (c *cli) hubOptions() []text.Option {
	const worthShowing = 1 << 20
	var shown time.Time
	var last text.Download
	return []text.Option{
		text.WithWarnings(func(message string) { c.notef("warning: %s", message) }),
		text.WithProgress(func(d text.Download) {
			if d.Total > worthShowing && (d.File != last.File || time.Since(shown) > lineInterval) {
				c.notef("downloading %s: %d%% of %s", printable(d.File), 100*d.Done/max(d.Total, 1), message.Bytes(d.Total))
				shown = time.Now()
			}
			last = d
		}),
	}
}

// textFlags are the flags of the commands that run a text model.
type textFlags struct {
	*modelFlags
	context count
}

func (c *cli) addTextModel(cmd *cobra.Command) *textFlags {
	t := c.addModel(cmd).addContext(cmd)
	for _, idle := range []string{"shape", "data-dir", "partial", "cut", "seed"} {
		_ = cmd.Flags().MarkHidden(idle)
	}
	return t
}

func (m *modelFlags) addContext(cmd *cobra.Command) *textFlags {
	t := &textFlags{modelFlags: m}
	cmd.Flags().Var(&t.context, "context", "the most tokens that a text model reads at once (default: the model's own)")
	return t
}

func (t *textFlags) options() []text.Option {
	return append(t.cli.hubOptions(), text.With(t.placement()...), text.With(t.weightOptions()...),
		text.WithBatch(int(t.batch)), text.WithContext(int(t.context)))
}

func tokenizeCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use: "tokenize MODEL FILE", Short: "Print the ids of the tokens of each line of a file", Args: modelAndFile,
		Example: "  lattec tokenize hf:openai-community/gpt2 lines.txt",
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		texts, err := readTexts(args[1])
		if err != nil {
			return err
		}
		tokenizer, err := text.OpenTokenizer(cmd.Context(), args[0], c.hubOptions()...)
		if err != nil {
			return err
		}
		ids := make([][]int, len(texts))
		for i := range texts {
			if ids[i], err = tokenizer.Encode(texts[i]); err != nil || cmd.Context().Err() != nil {
				return cmp.Or(cmd.Context().Err(), fmt.Errorf("%s: text %d: %w", args[1], i+1, err))
			}
		}
		return c.report(object{"ids": ids}, func(p *page) {
			for _, row := range ids {
				p.linef("%s", strings.Trim(fmt.Sprint(row), "[]"))
			}
		})
	}
	return cmd
}

func embedCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use: "embed MODEL FILE -o OUT.npy", Short: "Write a vector for each line of a file",
		Example: "  lattec embed hf:sentence-transformers/all-MiniLM-L6-v2 lines.txt -o vectors.npy",
	}
	flags, out := c.addTextModel(cmd), cmd.Flags().StringP("output", "o", "", "write the vectors to `FILE`, a row for each text")
	cmd.Args, cmd.RunE = modelAndFile, func(cmd *cobra.Command, args []string) error {
		if *out == "" {
			return usagef("name a file for the vectors, as in -o vectors.npy")
		} else if err := arrayFile.mayReplace(*out); err != nil {
			return err
		} else if folder := filepath.Dir(*out); !exists(folder) {
			return fmt.Errorf("cannot write %s: there is no folder %s", *out, folder)
		}
		texts, err := readTexts(args[1])
		if err != nil || len(texts) == 0 {
			return cmp.Or(err, fmt.Errorf("%s: has no texts", args[1]))
		}
		model, err := text.OpenEmbedder(cmd.Context(), args[0], flags.options()...)
		if err != nil {
			return err
		}
		c.atExit(func() { _ = model.Close() })
		start := time.Now()
		vectors, err := model.Embed(cmd.Context(), texts)
		seconds, tokens := time.Since(start).Seconds(), 0
		if err != nil {
			return err
		}
		if err := format.WriteNPYFile(*out, array.Of(slices.Concat(vectors...), len(vectors), len(vectors[0]))); err != nil {
			return err
		}
		for _, line := range texts {
			ids, _ := model.Tokens(line) // Embed has met any error.
			tokens += len(ids)
		}
		return c.report(object{"items": len(texts), "tokens": tokens, "seconds": seconds}, func(p *page) {
			p.linef("Wrote %s: %d vectors of %d, from %d tokens in %.3g s", *out, len(vectors), len(vectors[0]), tokens, seconds)
		})
	}
	return cmd
}

func rerankCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use: "rerank MODEL FILE --query TEXT", Short: "Print the lines of a file that answer a query best",
		Example: `  lattec rerank hf:cross-encoder/ms-marco-MiniLM-L6-v2 lines.txt --query "How do bees find flowers?" --top 5`,
	}
	var top count
	flags, query := c.addTextModel(cmd), cmd.Flags().String("query", "", "the `TEXT` that each line is scored against")
	cmd.Flags().Var(&top, "top", "print only the best (default: all)")
	cmd.Args, cmd.RunE = modelAndFile, func(cmd *cobra.Command, args []string) error {
		if *query == "" {
			return usagef("give the question with --query")
		}
		texts, err := readTexts(args[1])
		if err != nil {
			return err
		}
		model, err := text.OpenReranker(cmd.Context(), args[0], flags.options()...)
		if err != nil {
			return err
		}
		c.atExit(func() { _ = model.Close() })
		start := time.Now()
		scores, err := model.Score(cmd.Context(), *query, texts)
		if err != nil {
			return err
		}
		seconds, order, numbers := time.Since(start).Seconds(), make([]int, len(texts)), make([]any, len(texts))
		for i, score := range scores {
			order[i], numbers[i] = i, number(float64(score))
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
		order = order[:min(len(order), cmp.Or(int(top), len(order)))]
		return c.report(object{"scores": numbers, "order": order, "seconds": seconds}, func(p *page) {
			for _, i := range order {
				p.row(strconv.FormatFloat(float64(scores[i]), 'f', 4, 32), i+1, texts[i])
			}
		})
	}
	return cmd
}
