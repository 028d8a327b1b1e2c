package ir

import "slices"

// Components groups stages into those that depend on one another, as the stages of a recurrence do. Each group
// comes after those that it needs. Otherwise the groups, and the stages in each, keep their order.
func Components(stages []*Stage, needs func(*Stage) []*Tensor) (groups [][]*Stage) {
	position := make(map[*Tensor]int, len(stages))
	for n, s := range stages {
		position[s.Out] = n
	}
	for _, members := range StronglyConnected(len(stages), func(n int) (next []int) {
		for _, t := range needs(stages[n]) {
			if at, ok := position[t]; ok {
				next = append(next, at)
			}
		}
		return next
	}) {
		group := make([]*Stage, len(members))
		for n, member := range members {
			group[n] = stages[member]
		}
		groups = append(groups, group)
	}
	return groups
}

// StronglyConnected is Components for any graph whose nodes are numbered from 0. It is Tarjan's algorithm.
func StronglyConnected(nodes int, edges func(node int) []int) (groups [][]int) {
	var stack []int
	depth := make([]int, nodes) // on the stack, from 1; beyond any depth once the node is in a group
	var visit func(node int) int
	visit = func(node int) int {
		if depth[node] != 0 {
			return depth[node]
		}
		stack = append(stack, node)
		depth[node] = len(stack)
		lowest := depth[node]
		for _, next := range edges(node) {
			lowest = min(lowest, visit(next))
		}
		if lowest == depth[node] {
			group := slices.Sorted(slices.Values(stack[lowest-1:]))
			for _, member := range group {
				depth[member] = nodes + 1
			}
			stack, groups = stack[:lowest-1], append(groups, group)
		}
		return lowest
	}
	for node := range nodes {
		visit(node)
	}
	return groups
}

// Operands returns the tensor of each of the Reads of s, and then of each of its Sizes.
func (s *Stage) Operands() (tensors []*Tensor) {
	for _, read := range s.Reads() {
		tensors = append(tensors, read.tensor)
	}
	for _, size := range s.Sizes() {
		tensors = append(tensors, size.tensor)
	}
	return tensors
}

// IsCycle reports whether one of the Components is more than a stage that does not read itself.
func IsCycle(group []*Stage) bool {
	return len(group) > 1 || slices.Contains(group[0].Operands(), group[0].Out)
}

// Lag returns how many steps ago the loop made what is read at a position of axis 0, at the least and at the most.
func (l *Loop) Lag(at Index) (least, most int) {
	lag := l.Step.Index().Sub(at)
	if l.Reverse {
		lag = lag.Times(-1)
	}
	if least, most = lag.Bounds(); least < 1 && lag.Plus(-1).IsNonNegative() { // as in t-n+k, with k < n
		least = 1
	}
	return least, most
}

// Unlooped returns a copy of s that is done for all the steps of its loop at once.
func (s *Stage) Unlooped() *Stage {
	whole := *s
	if whole.Loop = nil; s.Kind == Scatter {
		whole.Over = s.Vars()
	}
	return &whole
}

// Runs cuts stages into the runs that are one loop, or else one stage.
func Runs(stages []*Stage) (runs [][]*Stage) {
	for first, end := 0, 1; first < len(stages); first, end = end, end+1 {
		for end < len(stages) && stages[first].Loop != nil && stages[end].Loop == stages[first].Loop {
			end++
		}
		runs = append(runs, stages[first:end:end])
	}
	return runs
}
