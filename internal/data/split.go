package data

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// OpenTraining is Open for training data. It holds a fraction of the rows out of the set, and out of what
// standardize learns. Each input that is a picture gets the augmentation, in what its own source leaves out.
func OpenTraining(inputs []Input, holdOut float64, augment Augmentation) (*Set, error) {
	if !(holdOut >= 0 && holdOut < 1) {
		return nil, fmt.Errorf("the fraction of the data for validation is %v, but must be between 0 and 1", holdOut)
	}
	inputs, pictures := slices.Clone(inputs), 0
	for i := range inputs {
		if in := &inputs[i]; isPictureShape(in.Shape) {
			in.Source.Augmentation = in.Source.or(augment)
			pictures++
		}
	}
	if pictures == 0 && augment != (Augmentation{}) {
		return nil, errors.New("random crops and flips are for pictures, and no input has items of two or three axes")
	}
	s := &Set{holdOut: holdOut}
	if err := s.open(inputs, nil); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// splitSeed is fixed, so that runs with different seeds are validated on the same rows.
const splitSeed = 0x76616c6964617465

// split moves rows to a set of their own. They are drawn from all over the files, since those are often sorted by class.
func (s *Set) split() error {
	if s.holdOut == 0 {
		return nil
	}
	count := max(int(math.Round(s.holdOut*float64(s.len))), 1)
	if count >= s.len {
		return fmt.Errorf("%s: holding out %v of its %d rows for validation leaves none to train on", s.feeds[0].origin(), s.holdOut, s.len)
	}
	order := make([]int, s.len)
	permute(order, rand.NewPCG(splitSeed, 0))
	for i := range order {
		order[i] = s.row(order[i])
	}
	slices.Sort(order[:count])
	slices.Sort(order[count:])
	s.held = &Set{feeds: s.feeds, len: count, chosen: order[:count], borrowed: true}
	s.chosen, s.len = order[count:], s.len-count
	return nil
}

// HeldOut returns the rows that OpenTraining kept for validation, or nil. They can be read until s is closed.
func (s *Set) HeldOut() *Set { return s.held }

// permute fills order with the numbers from 0. It is written out, since checkpoints rely on an order that no release of Go may change.
func permute(order []int, random *rand.PCG) {
	for i := range order {
		j := random.Uint64() % uint64(i+1)
		order[i] = order[j]
		order[j] = i
	}
}
