package netfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data/array"
)

// CheckpointStore holds the arrays of a checkpoint's files.
type CheckpointStore interface {
	Has(name string) bool
	Array(name string) (array.Array, error)
}

// paramName splits a name such as body.3.attend.in_proj_weight into body., 3, .attend.in_proj and weight.
var paramName = regexp.MustCompile(`^(?:(\w+\.)(\d+))?(.+)[._](weight|bias)$`)

// olderEndings are what the first checkpoints of BERT call the parameters of a layer norm.
var olderEndings = map[string]string{"weight": "gamma", "bias": "beta"}

// Weight returns the values of one of the net's parameters, which must have the given shape. They may be the store's own.
func (c *Checkpoint) Weight(store CheckpointStore, param string, shape []int) (whole array.Array, err error) {
	if c.converted {
		if whole, err = store.Array(param); err == nil && !slices.Equal(whole.Shape, shape) {
			err = fmt.Errorf("%q has shape %v, but %s describes %v", param, whole.Shape, ConvertedNet, shape)
		}
		return whole, err
	}
	match := paramName.FindStringSubmatch(param)
	if match == nil {
		return whole, fmt.Errorf("%q is not a parameter of the architecture", param)
	}
	key, round, ending := match[3], match[2], match[4]
	if round != "" {
		key = match[1] + "*" + key
	}
	var names []string
	for i, stem := range c.Weights[key] {
		name := c.storedName(store, strings.Replace(stem, "*", round, 1), ending)
		part, err := store.Array(name)
		if err != nil {
			return whole, err
		}
		if names = append(names, name); len(part.Shape) == 2 && slices.Contains(c.Transposed, key) {
			part = transposed(part)
		}
		switch {
		case len(part.Shape) != len(shape) || !slices.Equal(part.Shape[1:], shape[1:]) || !part.DType.IsFloat() || i > 0 && part.DType != whole.DType:
			return whole, fmt.Errorf("%q is %s %v, which does not fit the %v that %s describes", name, part.DType, part.Shape, shape, ConfigFile)
		case i == 0:
			whole = part
		default:
			whole.Data, whole.Shape = slices.Concat(whole.Data, part.Data), slices.Concat([]int{whole.Shape[0] + part.Shape[0]}, shape[1:])
		}
	}
	if !slices.Equal(whole.Shape, shape) {
		return whole, fmt.Errorf("%q has shape %v, but %s describes %v", strings.Join(names, " + "), whole.Shape, ConfigFile, shape)
	}
	return whole, nil
}

// storedName returns the name that the store has an array under, or else the usual one.
func (c *Checkpoint) storedName(store CheckpointStore, stem, ending string) string {
	for _, prefix := range append([]string{""}, c.Prefixes...) {
		for _, ending := range []string{ending, olderEndings[ending]} {
			if name := prefix + stem + "." + ending; store.Has(name) {
				return name
			}
		}
	}
	return stem + "." + ending
}

func transposed(a array.Array) array.Array {
	const band = 16 // rows at a time, so that each line of the cache that is written is filled at once
	rows, columns, size := a.Shape[0], a.Shape[1], a.DType.Size()
	t := array.New(a.DType, columns, rows)
	for first := 0; first < rows; first += band {
		for column := range columns {
			for row := first; row < min(first+band, rows); row++ {
				if to, from := t.Data[(column*rows+row)*size:], a.Data[(row*columns+column)*size:]; size == 4 {
					*(*[4]byte)(to) = [4]byte(from)
				} else {
					copy(to[:size], from)
				}
			}
		}
	}
	return t
}
