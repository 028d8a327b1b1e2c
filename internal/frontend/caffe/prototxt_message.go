package caffe

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/message"
)

// file keeps the first error of any of its messages, so that a reader need check only once.
type file struct {
	path string
	err  error
}

// textMessage is a list of named fields. Asking for one in a way that does not suit
// its value records an error, which Err returns, and gives a default.
type textMessage struct {
	// Label, if set, starts the errors of the message and of those inside it.
	Label string

	file   *file
	parent *textMessage
	name   string
	line   int
	fields []*field
	asked  []string
}

type field struct {
	name    string
	line    int
	value   token
	message *textMessage // nil for a scalar
	read    bool
}

// Path returns the path of the message's file.
func (m *textMessage) Path() string { return m.file.path }

// Line returns the line that the message starts on.
func (m *textMessage) Line() int { return m.line }

// Err returns the first error in the message's file.
func (m *textMessage) Err() error { return m.file.err }

// Failf records an error on the line of the named field, or else of the message.
func (m *textMessage) Failf(name, format string, args ...any) {
	if m.file.err != nil {
		return
	}
	line := m.line
	if f := m.first(name); f != nil {
		line = f.line
	}
	m.failOn(line, format, args...)
}

func (m *textMessage) failOn(line int, format string, args ...any) {
	if m.file.err != nil {
		return
	}
	err := fmt.Errorf(format, args...)
	for outer := m; outer != nil; outer = outer.parent {
		if outer.Label != "" {
			err = fmt.Errorf("%s: %w", outer.Label, err)
		}
	}
	m.file.err = fmt.Errorf("%s:%d: %w", m.file.path, line, err)
}

func (m *textMessage) first(name string) *field {
	if i := slices.IndexFunc(m.fields, func(f *field) bool { return f.name == name }); i >= 0 {
		return m.fields[i]
	}
	return nil
}

// Has reports whether any of the names is a field's.
func (m *textMessage) Has(names ...string) bool {
	m.asked = append(m.asked, names...)
	return slices.ContainsFunc(names, func(name string) bool { return m.first(name) != nil })
}

// all marks the fields of a name as read, and returns them.
func (m *textMessage) all(name string) (fields []*field) {
	m.asked = append(m.asked, name)
	for _, f := range m.fields {
		if f.name == name {
			f.read, fields = true, append(fields, f)
		}
	}
	return fields
}

// one is all for a field that may not be repeated.
func (m *textMessage) one(name string) []*field {
	fields := m.all(name)
	if len(fields) > 1 {
		m.failOn(fields[1].line, "%s is given twice, first on line %d", name, fields[0].line)
	}
	return fields
}

// Messages returns the values of a repeated field of messages.
func (m *textMessage) Messages(name string) []*textMessage { return convert(m, m.all(name), messages) }

// Message returns a field's message, which is empty if there is no such field.
func (m *textMessage) Message(name string) *textMessage {
	return single(m, name, messages, &textMessage{file: m.file, parent: m, name: name, line: m.line})
}

// Ignore accepts fields, whatever they hold.
func (m *textMessage) Ignore(names ...string) {
	for _, name := range names {
		for _, f := range m.all(name) {
			if f.message != nil {
				f.message.IgnoreRest()
			}
		}
	}
}

// IgnoreRest accepts every field, at any depth.
func (m *textMessage) IgnoreRest() {
	for _, f := range m.fields {
		if f.read = true; f.message != nil {
			f.message.IgnoreRest()
		}
	}
}

// Finish refuses the first field, at any depth, that nothing has asked for. It returns Err.
func (m *textMessage) Finish() error {
	for _, f := range m.fields {
		switch {
		case m.Err() != nil:
			return m.Err()
		case !f.read:
			inside := ""
			if m.parent != nil && m.Label == "" {
				inside = " in " + m.name
			}
			m.failOn(f.line, "unknown or unsupported field %.*q%s%s", longestQuote, f.name, inside, message.DidYouMean(f.name, m.asked))
		case f.message != nil:
			_ = f.message.Finish() // The error is the file's.
		}
	}
	return m.Err()
}

// Same reports whether two messages have the same fields in the same order, apart from some names at any depth.
func (m *textMessage) Same(other *textMessage, except ...string) bool {
	kept := func(m *textMessage) []*field {
		return slices.DeleteFunc(slices.Clone(m.fields), func(f *field) bool { return slices.Contains(except, f.name) })
	}
	return slices.EqualFunc(kept(m), kept(other), func(a, b *field) bool {
		if a.message == nil || b.message == nil {
			return a.name == b.name && a.message == b.message && a.value.text == b.value.text
		}
		return a.name == b.name && a.message.Same(b.message, except...)
	})
}
