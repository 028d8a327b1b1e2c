package ensemble

import (
	"fmt"
	"math"
	"strings"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/message"
)

// rule overrides what a layer says about the parameters that match a pattern.
type rule struct {
	key     string // its name in net.yaml
	pattern string
	init    Init
	tie     string
	factor  float64
}

const (
	ruleFrozen = "frozen"
	ruleInit   = "init"
	ruleRate   = "rate_factor"
	ruleDecay  = "decay_factor"
	ruleTie    = "tie"
)

// Freeze keeps training from changing the layer's parameters that match a
// pattern: a name such as "weight", in which * stands for any text. The pattern
// "*" alone also builds the layer as for inference, so that its running statistics stay.
func (n *Node) Freeze(pattern string) *Node { return n.with(rule{key: ruleFrozen, pattern: pattern}) }

// Init sets the first values of the parameters that match a pattern.
func (n *Node) Init(pattern string, init Init) *Node {
	return n.with(rule{key: ruleInit, pattern: pattern, init: init})
}

// RateFactor multiplies the solver's learning rate for the parameters that match a pattern.
func (n *Node) RateFactor(pattern string, factor float64) *Node {
	return n.with(rule{key: ruleRate, pattern: pattern, factor: factor})
}

// DecayFactor multiplies the solver's weight decay for the parameters that match a pattern.
func (n *Node) DecayFactor(pattern string, factor float64) *Node {
	return n.with(rule{key: ruleDecay, pattern: pattern, factor: factor})
}

// Tie makes the layer use an earlier layer's weights in place of those of its own that
// match a pattern. The owner is a parameter, as in "encoder.weight", or a layer,
// which stands for its parameter of the same name. Running statistics are never tied.
func (n *Node) Tie(pattern, owner string) *Node {
	return n.with(rule{key: ruleTie, pattern: pattern, tie: owner})
}

func (n *Node) with(r rule) *Node {
	n.rules = append(n.rules, r)
	return n
}

func (n *Node) frozen() bool {
	for _, r := range n.rules {
		if r.key == ruleFrozen && r.pattern == "*" {
			return true
		}
	}
	return false
}

// apply changes a parameter as the rule says.
func (r rule) apply(p *frontend.Param) error {
	if !(r.factor >= 0) || math.IsInf(r.factor, 0) {
		return fmt.Errorf("%s is %v, but must be finite and at least 0", r.key, r.factor)
	}
	switch r.key {
	case ruleFrozen:
		p.Trained = false
	case ruleInit:
		p.Initial, p.Stored = r.init.initial(p.Tensor), false
	case ruleRate:
		p.Rate = r.factor
	case ruleDecay:
		p.Decay = r.factor
	}
	return nil
}

// unmatched explains that the rule names none of the layer's parameters.
func (r rule) unmatched(names []string) error {
	const listed = 8
	has := "none of its own"
	if len(names) > 0 {
		has = strings.Join(names[:min(len(names), listed)], ", ")
	}
	if len(names) > listed {
		has += fmt.Sprintf(" and %d more", len(names)-listed)
	}
	return fmt.Errorf("%s: no parameter matches %q%s; the layer has %s", r.key, r.pattern, message.DidYouMean(r.pattern, names), has)
}

// matches reports whether name fits a pattern in which * stands for any text.
func matches(pattern, name string) bool {
	parts := strings.Split(pattern, "*")
	rest, ok := strings.CutPrefix(name, parts[0])
	if len(parts) == 1 || !ok {
		return ok && rest == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, rest, ok = strings.Cut(rest, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[len(parts)-1])
}
