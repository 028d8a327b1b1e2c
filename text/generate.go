package text

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
)

var (
	// ErrTooLong is in the error for a prompt, or a conversation, that leaves no room in the model's context for an answer.
	ErrTooLong = errors.New("the text is too long for the model")
	// ErrNoTemplate is in the error of [Generator.Chat] for a model that has no chat template.
	ErrNoTemplate = errors.New("it has no chat template")
)

// Token is one step of a generated text. Its Text is whole characters, and no part of a stop string. So it may
// be empty, or hold what earlier tokens left open.
type Token struct {
	ID   int
	Text string
}

// String returns the text.
func (t Token) String() string { return t.Text }

// Generate goes on from a prompt, as it is, with no chat template. The text ends with the model's end token, or where
// the sampling says, or when the context is full. An error, such as that of a cancelled ctx, is the last thing yielded.
//
//	for token, err := range model.Generate(ctx, "Once upon a time", text.Sampling{MaxTokens: 50}) {
//		if err != nil {
//			return err
//		}
//		fmt.Print(token)
//	}
func (g *Generator) Generate(ctx context.Context, prompt string, sampling Sampling) iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		s := g.newSequence()
		defer func() { _ = s.close() }()
		ids, err := g.tokenizer.Encode(prompt)
		if err == nil {
			err = s.generate(ctx, ids, ids, sampling, func(t Token) bool { return yield(t, nil) })
		}
		if err != nil {
			yield(Token{}, err)
		}
	}
}

// generate yields the tokens that follow ids. Their text follows that of shown.
func (s *sequence) generate(ctx context.Context, ids, shown []int, sampling Sampling, yield func(Token) bool) error {
	if len(ids) == 0 {
		return fmt.Errorf("%s: the prompt has no tokens", s.name)
	} else if len(ids) > s.context && !s.slides {
		return fmt.Errorf("%s: %w: it has %d tokens, and the context is %d", s.name, ErrTooLong, len(ids), s.context)
	}
	text, err := newDetokenizer(s.tokenizer, shown, sampling.Stop)
	if err = cmp.Or(sampling.check(), err); err != nil {
		return err
	}
	ids = slices.Clone(ids[max(len(ids)-s.context, 0):])
	for count, sampler := 1, newSampler(sampling); ; count++ {
		logits, err := s.predict(ctx, ids)
		if err != nil {
			return err
		}
		id, err := sampler.draw(logits)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		full := len(ids) == s.context
		last := count == sampling.MaxTokens || full && !s.slides || slices.Contains(s.ends, id) && !sampling.IgnoreEnd
		piece, stopped, err := text.add(id, last)
		if err != nil || !yield(Token{id, piece}) || last || stopped {
			return err
		}
		if ids = append(ids, id); full {
			ids = ids[len(ids)/2:]
		}
	}
}

// Conversation is a chat that keeps its stream between turns, so that only what is new is read. One goroutine may use it at a time.
type Conversation struct {
	sequence *sequence
	messages []Message
	prompt   []int
}

// Chat starts a conversation, which must be closed. It may start from some messages, such as one of the system.
func (g *Generator) Chat(messages ...Message) (*Conversation, error) {
	if g.template.source == "" {
		return nil, fmt.Errorf("%s: %w", g.name, ErrNoTemplate)
	}
	return &Conversation{sequence: g.newSequence(), messages: slices.Clone(messages)}, nil
}

// Say adds a message of the user, and yields the answer as [Generator.Generate] does. As much of the answer
// as was yielded becomes the next message. If none was, the conversation stays as it was.
// Whatever a message spells, it is plain text to the model: special tokens come from the template alone.
func (c *Conversation) Say(ctx context.Context, message string, sampling Sampling) iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		s, messages, answer := c.sequence, append(c.Messages(), Message{"user", message}), strings.Builder{}
		prompt, err := s.template.encode(s.tokenizer, messages)
		if err != nil {
			yield(Token{}, fmt.Errorf("%s: %w", s.name, err))
			return
		}
		messages = append(messages, Message{Role: "assistant"})
		if err := s.generate(ctx, prompt, nil, sampling, func(t Token) bool {
			answer.WriteString(t.Text)
			c.prompt, c.messages, messages[len(messages)-1].Content = prompt, messages, answer.String()
			return yield(t, nil)
		}); err != nil {
			yield(Token{}, err)
		}
	}
}

// Messages returns the conversation so far.
func (c *Conversation) Messages() []Message { return slices.Clone(c.messages) }

// Prompt returns the ids that the last answer followed: those of all the messages before it, in the chat template.
func (c *Conversation) Prompt() []int { return slices.Clone(c.prompt) }

// Close frees the stream.
func (c *Conversation) Close() error { return c.sequence.close() }

// Perplexity returns e to the mean loss of predicting each token of a text but the first. A text longer than
// the context is read in windows, each of which starts afresh from the last token of the one before.
func (g *Generator) Perplexity(ctx context.Context, text string) (perplexity float64, tokens int, err error) {
	ids, err := g.tokenizer.Encode(text)
	if err != nil {
		return 0, 0, err
	} else if len(ids) < 2 {
		return 0, 0, fmt.Errorf("%s: the text has %d tokens, which leaves none to predict", g.name, len(ids))
	}
	s, loss := g.newSequence(), 0.0
	defer func() { err = errors.Join(err, s.close()) }()
	for window := range slices.Chunk(ids[:len(ids)-1], g.context) {
		err := s.predictEach(ctx, window, func(logits []float32) error {
			if tokens++; ids[tokens] >= len(logits) {
				return fmt.Errorf("%s: the text has the token %d, but the model predicts only %d", g.name, ids[tokens], len(logits))
			}
			loss += logSumExp(logits) - float64(logits[ids[tokens]])
			return nil
		})
		if err != nil {
			return 0, 0, err
		}
	}
	return math.Exp(loss / float64(tokens)), tokens, nil
}

func logSumExp(logits []float32) float64 {
	highest, sum := slices.Max(logits), 0.0
	for _, x := range logits {
		sum += math.Exp(float64(x - highest))
	}
	return float64(highest) + math.Log(sum)
}
