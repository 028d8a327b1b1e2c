package serve

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/tensor"
)

func TestSplitCoversEachItem(t *testing.T) {
	for _, sizes := range [][]int{{64, 16, 4, 1}, {16, 4}, {7}} {
		for items := sizes[len(sizes)-1]; items < 300; items++ {
			covered, work := make([]bool, items), 0
			Split(items, sizes, func(size, first int) {
				work += len(covered[first : first+size])
				for i := range size {
					covered[first+i] = true
				}
			})
			if slices.Contains(covered, false) || work > items+max(items/8, sizes[len(sizes)-1]-1) {
				t.Fatalf("%d items in sizes %v: %d were run, covering %v", items, sizes, work, covered)
			}
		}
	}
}

// fake is a Source with an empty plan for each length of the input x.
type fake struct {
	plan.Executable
	open    int
	loading chan bool // if set, Load signals it and then waits to be cancelled
}

// loaded is both an executable and an instance.
type loaded struct{ *fake }

func (f *fake) Route(_ context.Context, inputs Tensors) (*Route, error) {
	return &Route{Parts: []Part{{Variant: strconv.Itoa(inputs["x"].Len())}}}, nil
}

func (f *fake) Load(ctx context.Context, _ string) (*Program, plan.Executable, error) {
	if f.loading != nil {
		f.loading <- true
		<-ctx.Done()
		return nil, nil, ctx.Err()
	}
	f.open++
	return &Program{Plan: &plan.Plan{}}, loaded{f}, nil
}

func (*fake) Close() error                               { return nil }
func (l loaded) Close() error                            { l.open--; return nil }
func (l loaded) NewInstance() (plan.Instance, error)     { return l, nil }
func (loaded) Bind(int, []byte) error                    { return nil }
func (loaded) Run(plan.Range) error                      { return nil }
func (loaded) Profile(plan.Range, []time.Duration) error { return nil }

func call(ctx context.Context, m *Model, length int) error {
	return m.RunInto(ctx, Tensors{"x": tensor.New(make([]float32, length), length)}, Tensors{})
}

func TestEndlessShapesKeepFewVariants(t *testing.T) {
	source := &fake{}
	m := NewModel(source, 2, 0)
	for length := range 100 {
		if err := errors.Join(call(t.Context(), m, length), call(t.Context(), m, 0)); err != nil || source.open > maxVariants {
			t.Fatalf("%d variants are open: %v", source.open, err)
		}
	}
	if err := m.Close(); err != nil || source.open != 0 {
		t.Errorf("%d variants are open after Close: %v", source.open, err)
	}
}

func TestCloseStopsACompilation(t *testing.T) {
	source, done := &fake{loading: make(chan bool)}, make(chan error)
	m := NewModel(source, 2, 0)
	go func() { done <- call(t.Context(), m, 1) }()
	<-source.loading
	waiting, cancel := context.WithCancel(t.Context())
	cancel()
	if err := call(waiting, m, 2); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled call behind a compilation gave %v", err)
	}
	if err := errors.Join(m.Close(), <-done); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v, want ErrClosed", err)
	}
}
