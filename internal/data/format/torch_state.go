package format

import (
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/nlpodyssey/gopickle/types"
)

// Limits on the search for tensors in what was saved, whose dictionaries may hold each other.
const (
	maxNesting = 16
	maxItems   = 1 << 20
	maxName    = 1024
)

// modelKeys are where training scripts put the model in a checkpoint, the likeliest first.
var modelKeys = []string{"state_dict", "model_state_dict", "model_state", "model", "module", "net", "network", "params", "weights"}

// stateDict returns the tensors of what was saved, by name.
//
//	{"fc.weight": W}                                     gives fc.weight
//	{"epoch": 3, "model": {"fc.weight": W}, "opt": ...}  gives fc.weight, since "model" is in modelKeys
//	{"G": {"fc.weight": W}, "D": {"fc.weight": V}}       gives G.fc.weight and D.fc.weight
//	W                                                    gives tensor
func stateDict(saved any) (map[string]*torchTensor, error) {
	if t, alone := saved.(*torchTensor); alone {
		return map[string]*torchTensor{"tensor": t}, nil
	}
	s := &tensorSearch{found: map[string]*torchTensor{}}
	switch s.checkpoint(saved, 0); {
	case s.items > maxItems:
		return nil, fmt.Errorf("its dictionaries have more than the limit of %d items", maxItems)
	case len(s.found) == 0:
		return nil, errors.New("it holds no dictionary of tensors, and a pickled model is never run: use torch.save(model.state_dict(), path)")
	}
	return s.found, nil
}

type tensorSearch struct {
	found map[string]*torchTensor
	items int
}

// checkpoint takes the tensors under the first of modelKeys that has any, or else all.
func (s *tensorSearch) checkpoint(saved any, depth int) {
	for _, wanted := range modelKeys {
		for key, value := range s.itemsOf(saved, depth) {
			if len(s.found) == 0 && strings.EqualFold(key, wanted) {
				s.checkpoint(value, depth+1)
			}
		}
	}
	if len(s.found) == 0 {
		s.collect(saved, "", depth)
	}
}

func (s *tensorSearch) collect(dict any, prefix string, depth int) {
	for key, value := range s.itemsOf(dict, depth) {
		if t, ok := value.(*torchTensor); ok {
			s.found[prefix+key] = t
		} else if len(prefix)+len(key) < maxName {
			s.collect(value, prefix+key+".", depth+1)
		}
	}
}

// itemsOf yields the items of a dictionary whose keys are names. Any other value has none.
func (s *tensorSearch) itemsOf(dict any, depth int) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		if ordered, ok := dict.(*orderedDict); ok {
			dict = &ordered.Dict
		}
		items, ok := dict.(*types.Dict)
		for i := 0; ok && depth < maxNesting && i < items.Len() && s.items <= maxItems; i++ {
			s.items++
			if name, isName := (*items)[i].Key.(string); isName && len(name) <= maxName {
				ok = yield(name, (*items)[i].Value)
			}
		}
	}
}
