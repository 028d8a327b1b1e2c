package serve

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/latte/latte/internal/judge/testenv"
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
	open, loads atomic.Int64
	// compile, if set, is what loading a variant waits for.
	compile func(ctx context.Context, length int) error
}

// loaded is both an executable and an instance.
type loaded struct{ *fake }

func (f *fake) Route(inputs Tensors) (*Route, error) {
	length := inputs["x"].Len()
	return &Route{Parts: []Part{{Variant: strconv.Itoa(length), Load: func(ctx context.Context) (*Program, plan.Executable, error) {
		if f.loads.Add(1); f.compile != nil {
			if err := f.compile(ctx, length); err != nil {
				return nil, nil, err
			}
		}
		f.open.Add(1)
		return &Program{Plan: &plan.Plan{}}, loaded{f}, nil
	}}}}, nil
}

func (*fake) Close() error                               { return nil }
func (l loaded) Close() error                            { l.open.Add(-1); return nil }
func (l loaded) NewInstance() (plan.Instance, error)     { return l, nil }
func (loaded) Bind(int, []byte) error                    { return nil }
func (loaded) Run(plan.Range) error                      { return nil }
func (loaded) Profile(plan.Range, []time.Duration) error { return nil }

func call(ctx context.Context, m *Model, length int) error {
	return m.RunInto(ctx, Tensors{"x": tensor.New(make([]float32, length), length)}, Tensors{})
}

func TestEndlessShapesKeepFewVariants(t *testing.T) {
	var log strings.Builder
	source := &fake{}
	m := NewModel(source, Options{Instances: 2, Log: slog.New(slog.NewTextHandler(&log, nil))})
	for length := range 100 {
		if err := errors.Join(call(t.Context(), m, length), call(t.Context(), m, 0)); err != nil || source.open.Load() > maxVariants {
			t.Fatalf("%d variants are open: %v", source.open.Load(), err)
		}
	}
	if evictions := strings.Count(log.String(), "msg=evicted"); evictions != 100-maxVariants || source.loads.Load() != 100 {
		t.Errorf("%d loads, and %d evictions in the log", source.loads.Load(), evictions)
	}
	if err := m.Close(); err != nil || source.open.Load() != 0 {
		t.Errorf("%d variants are open after Close: %v", source.open.Load(), err)
	}
}

func TestManyCallersOfManyShapes(t *testing.T) {
	source := &fake{compile: func(context.Context, int) error { runtime.Gosched(); return nil }}
	m := NewModel(source, Options{Instances: 2})
	var callers sync.WaitGroup
	for caller := range 40 {
		callers.Go(func() {
			for n := range 50 {
				if err := call(t.Context(), m, (caller+n)%60); err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	if err := m.Close(); err != nil || source.open.Load() != 0 {
		t.Errorf("%d variants are open after Close: %v", source.open.Load(), err)
	}
}

func TestACompilationOutlivesItsCallAndBlocksNoOther(t *testing.T) {
	const slow = 7
	ctx, giveUp := context.WithCancel(t.Context())
	finish := make(chan struct{})
	source := &fake{compile: func(ctx context.Context, length int) error {
		if length == slow {
			giveUp()
			<-finish
		}
		return ctx.Err()
	}}
	m := NewModel(source, Options{Instances: 1})
	if err := call(ctx, m, slow); !errors.Is(err, context.Canceled) {
		t.Errorf("the call that gave up got %v", err)
	}
	meanwhile := call(t.Context(), m, 1)
	close(finish)
	if err := errors.Join(meanwhile, call(t.Context(), m, slow), m.Close()); err != nil || source.loads.Load() != 2 {
		t.Errorf("%d loads for two shapes: %v", source.loads.Load(), err)
	}
}

func TestAFailedCompilationIsTriedAgain(t *testing.T) {
	source := &fake{compile: func(context.Context, int) error { panic("no luck") }}
	m := NewModel(source, Options{Instances: 1})
	testenv.WantError(t, call(t.Context(), m, 1), "internal error: no luck")
	source.compile = nil
	if err := errors.Join(call(t.Context(), m, 1), m.Close()); err != nil {
		t.Error(err)
	}
}

func TestCloseStopsACompilation(t *testing.T) {
	begun, done := make(chan bool), make(chan error)
	m := NewModel(&fake{compile: func(ctx context.Context, _ int) error {
		begun <- true
		<-ctx.Done()
		return ctx.Err()
	}}, Options{Instances: 2})
	go func() { done <- call(t.Context(), m, 1) }()
	<-begun
	if err := errors.Join(m.Close(), <-done); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v, want ErrClosed", err)
	}
}
