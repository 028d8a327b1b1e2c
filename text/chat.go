package text

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// Message is one turn of a conversation. Its Role is "system", "user" or "assistant".
type Message struct{ Role, Content string }

// chatTemplate writes a conversation out as the text that a model was trained on.
type chatTemplate struct {
	source string
	// tokens has the special tokens that a template may use, under names such as eos_token.
	tokens map[string]string
}

// readChatTemplate reads the template, whose source is empty if the model has none.
func readChatTemplate(ctx context.Context, f *folder) (chatTemplate, error) {
	var config map[string]json.RawMessage
	c := chatTemplate{tokens: map[string]string{}}
	if err := f.optional(ctx, tokenizerConfigFile, &config); err != nil {
		return c, err
	}
	for key, raw := range config {
		var token struct{ Content string }
		if strings.HasSuffix(key, "_token") && (json.Unmarshal(raw, &token.Content) == nil || json.Unmarshal(raw, &token) == nil) {
			c.tokens[key] = token.Content
		}
	}
	var named []struct{ Name, Template string }
	if raw := config["chat_template"]; raw != nil && json.Unmarshal(raw, &c.source) != nil && json.Unmarshal(raw, &named) != nil {
		return c, f.errorf("%s: chat_template is neither a text nor a list of named ones", tokenizerConfigFile)
	}
	for _, entry := range named {
		if entry.Name == "default" {
			c.source = entry.Template
		}
	}
	source, err := f.text(ctx, chatTemplateFile, maxSettingsBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	c.source = string(source)
	return c, err
}

// render returns the messages, followed by the start of the assistant's answer.
func (c chatTemplate) render(messages []Message) (text string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	// Jinja drops one newline at the end of a template.
	template, err := jinja.Compile(strings.TrimSuffix(c.source, "\n"))
	if err != nil {
		return "", err
	}
	list := make([]any, len(messages))
	for i, m := range messages {
		list[i] = map[string]any{"role": m.Role, "content": m.Content}
	}
	values := map[string]any{"messages": list, "add_generation_prompt": true, "tools": nil, "documents": nil}
	for name, token := range c.tokens {
		values[name] = token
	}
	return template.Render(values)
}

// encode returns the ids of a conversation. Special tokens come from the template alone: a message
// that spells one is masked while the template's are looked for, and then encoded as plain text.
//
//	message    "say <s>"
//	masked     "say \ufdd060;s>"
//	rendered   <s>  "user\nsay \ufdd060;s>"  </s>
//	unmasked   <s>  "user\nsay <s>"  </s>
func (c chatTemplate) encode(t *Tokenizer, messages []Message) (ids []int, err error) {
	masked := make([]Message, len(messages))
	for i, m := range messages {
		masked[i] = Message{mask(m.Role, &t.special), mask(m.Content, &t.special)}
	}
	text, err := c.render(masked)
	if err != nil {
		return nil, fmt.Errorf("the chat template: %w", err)
	}
	for outer := range t.special.split(strings.ToValidUTF8(text, "\ufffd"), nil) {
		if outer.token != nil {
			ids = append(ids, outer.token.ID)
			continue
		}
		for s := range t.raw.split(unmask(outer.text), &t.special) {
			s.first = s.first && outer.first
			if ids, err = t.appendSegment(ids, s, &t.special); err != nil {
				return nil, err
			}
		}
	}
	return ids, nil
}

// maskMark is a noncharacter, which Unicode keeps for a program's own use.
const maskMark = "\ufdd0"

var maskedCharacter = regexp.MustCompile(maskMark + `\d{1,7};`)

// mask writes by its number each character that starts a token, and each mark.
func mask(text string, tokens *addedTokens) string {
	var out strings.Builder
	for at, r := range text {
		if token, _ := tokens.prefix(text[at:]); token != nil || string(r) == maskMark {
			fmt.Fprintf(&out, "%s%d;", maskMark, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func unmask(text string) string {
	return maskedCharacter.ReplaceAllStringFunc(text, func(masked string) string {
		number, _ := strconv.Atoi(masked[len(maskMark) : len(masked)-1])
		return string(rune(number))
	})
}
