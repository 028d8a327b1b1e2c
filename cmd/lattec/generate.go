package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/text"
)

// generation holds the flags of generate.
type generation struct {
	*textFlags
	prompt, system  string
	raw, chat       bool
	maxTokens, topK count
	sampling        text.Sampling
}

func generateCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use: "generate MODEL --prompt TEXT", Short: "Have a language model answer a prompt, or go on from it",
		Example: `  lattec generate hf:HuggingFaceTB/SmolLM2-135M-Instruct --prompt "Why is the sky blue?"` + "\n" +
			`  lattec generate net.yaml --weights w.safetensors --prompt "Once upon"`,
	}
	g, flags := &generation{textFlags: c.addTextModel(cmd), maxTokens: 256}, cmd.Flags()
	_ = flags.MarkHidden("batch")
	flags.Lookup("seed").Usage, flags.Lookup("seed").Hidden = "seed `N` of the draws", false
	flags.StringVar(&g.prompt, "prompt", "", "the `TEXT` to answer, or to go on from")
	flags.StringVar(&g.system, "system", "", "start the chat with `TEXT` as the system's message")
	flags.BoolVar(&g.raw, "raw", false, "go on from the prompt as it is, with no chat template")
	flags.BoolVar(&g.chat, "chat", false, "also answer each line of standard input, in one conversation")
	flags.Var(&g.maxTokens, "max-tokens", "the most tokens of an answer")
	flags.Float64Var(&g.sampling.Temperature, "temperature", 0, "divide the logits by `T`; 0 takes the likeliest token (default: the model's own)")
	flags.Var(&g.topK, "top-k", "draw from only so many of the likeliest tokens")
	flags.Float64Var(&g.sampling.TopP, "top-p", 0, "draw from the fewest tokens whose probabilities add up to `P`")
	flags.StringArrayVar(&g.sampling.Stop, "stop", nil, "end just before `TEXT`; may be repeated")
	flags.BoolVar(&g.sampling.IgnoreEnd, "ignore-end", false, "go on past a token that ends the text")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return g.run(cmd.Context(), args[0]) }
	return cmd
}

// openGenerator reads a language model, which stays open until the command ends.
func (t *textFlags) openGenerator(ctx context.Context, path string) (*text.Generator, error) {
	if exists(filepath.Join(path, "net.yaml")) && !isTextModel(path) {
		path = filepath.Join(path, "net.yaml")
	}
	model, err := text.OpenGenerator(ctx, path, t.options()...)
	if err == nil {
		t.cli.atExit(func() { _ = model.Close() })
	}
	return model, err
}

// settle fills in what the flags leave to the model. To ask for top-k or top-p is to ask for sampling.
func (g *generation) settle(own text.Sampling) {
	s := &g.sampling
	if !g.cmd.Flags().Changed("temperature") {
		if s.Temperature = own.Temperature; g.topK > 0 || s.TopP > 0 {
			s.Temperature = cmp.Or(own.Temperature, 1)
		}
	}
	s.TopK, s.TopP, s.Seed, s.MaxTokens = cmp.Or(int(g.topK), own.TopK), cmp.Or(s.TopP, own.TopP), g.seed, int(g.maxTokens)
}

func (g *generation) run(ctx context.Context, path string) error {
	needsChat := g.chat || g.system != ""
	if g.prompt == "" && !g.chat {
		return usagef("give a text with --prompt, or talk with --chat")
	} else if g.raw && needsChat {
		return usagef("--raw leaves out the chat template, which --chat and --system need")
	}
	model, err := g.openGenerator(ctx, path)
	if err != nil {
		return err
	}
	g.settle(model.Sampling())
	var messages []text.Message
	if g.system != "" {
		messages = []text.Message{{Role: "system", Content: g.system}}
	}
	chat, err := model.Chat(messages...)
	if g.raw || errors.Is(err, text.ErrNoTemplate) && !needsChat {
		prompt, _ := model.Tokenizer().Encode(g.prompt) // Generate meets any error.
		return g.print(model.Generate(ctx, g.prompt, g.sampling), func() []int { return prompt })
	} else if err != nil {
		return err
	}
	defer func() { _ = chat.Close() }()
	if g.prompt != "" {
		err = g.print(chat.Say(ctx, g.prompt, g.sampling), chat.Prompt)
	}
	if err != nil || !g.chat {
		return err
	}
	return eachLine(ctx, func(line string) error { return g.print(chat.Say(ctx, line, g.sampling), chat.Prompt) })
}

// eachLine calls take with each line of standard input that is not blank. It can be interrupted while it waits for one.
func eachLine(ctx context.Context, take func(string) error) error {
	lines, scanned := bufio.NewScanner(os.Stdin), make(chan bool, 1)
	lines.Buffer(nil, maxTexts)
	for {
		go func() { scanned <- lines.Scan() }()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case more := <-scanned:
			if !more {
				return lines.Err()
			}
		}
		if line := strings.TrimSpace(lines.Text()); line != "" {
			if err := take(line); err != nil {
				return err
			}
		}
	}
}

// print writes an answer as it comes, or with --json once it has ended.
func (g *generation) print(tokens iter.Seq2[text.Token, error], prompt func() []int) error {
	var ids []int
	var answer strings.Builder
	var first, last time.Time
	start := time.Now()
	for token, err := range tokens {
		if last = time.Now(); err == nil && !g.cli.json {
			_, err = fmt.Fprint(g.cli.stdout, token)
		}
		if err != nil {
			return err
		}
		first, ids = cmp.Or(first, last), append(ids, token.ID)
		answer.WriteString(token.Text)
	}
	return g.cli.report(object{
		"prompt_ids": prompt(), "ids": ids, "text": answer.String(), "prefill_seconds": first.Sub(start).Seconds(), "decode_seconds": last.Sub(first).Seconds(),
	}, func(p *page) { p.linef("") })
}

// perplexity is eval --text.
func (t *textFlags) perplexity(ctx context.Context, path, file string) error {
	content, err := format.ReadText(file, maxTexts)
	if err != nil {
		return err
	}
	model, err := t.openGenerator(ctx, path)
	if err != nil {
		return err
	}
	perplexity, tokens, err := model.Perplexity(ctx, string(content))
	if err != nil {
		return err
	}
	return t.cli.report(object{"perplexity": number(perplexity), "tokens": tokens}, func(p *page) { p.linef("perplexity %.4g, on %d tokens", perplexity, tokens) })
}
