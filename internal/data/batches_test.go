package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

// counting returns a set whose two inputs both hold the numbers from 1 to n.
func counting(t *testing.T, n int) *Set {
	values := make([]int32, n)
	for i := range values {
		values[i] = int32(i + 1)
	}
	return open(t, nil, Input{"x", nil, ir.F32, inMemory(values, n)}, Input{"y", nil, ir.I64, inMemory(values, n)})
}

func start(t testing.TB, begin func(context.Context, Order) (*Batches, error), o Order) *Batches {
	t.Helper()
	b, err := begin(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b
}

// take returns the values of the next n batches, and their counts of valid rows.
func take(t *testing.T, b *Batches, n int) (values []float64, valid []int) {
	t.Helper()
	for range n {
		batch, err := b.Next()
		if err != nil {
			t.Fatal(err)
		}
		if x, y := batch.Arrays[0].Floats(), batch.Arrays[1].Floats(); !slices.Equal(x, y) {
			t.Fatalf("the inputs are out of step: %v and %v", x, y)
		}
		values, valid = append(values, batch.Arrays[0].Floats()...), append(valid, batch.Valid)
	}
	return values, valid
}

func TestShortLastBatch(t *testing.T) {
	s := counting(t, 7)
	if got := fmt.Sprint(take(t, start(t, s.Train, Order{Batch: 3}), 3)); got != "[1 2 3 4 5 6 1 2 3] [3 3 3]" {
		t.Errorf("training got %s", got)
	}
	for part, want := range map[Part]string{{0, 2}: "[1 2 3 4 5 6 7 0] [2 2 2 1]", {1, 2}: "[2 4 6 0] [1 1 1 0]", {0, 0}: "[] [0 0 0 0]"} {
		b := start(t, s.Evaluate, Order{Batch: 2, Part: &part})
		if got := fmt.Sprint(take(t, b, 4)); got != want {
			t.Errorf("part %v got %s", part, got)
		}
		if _, err := b.Next(); !errors.Is(err, io.EOF) {
			t.Errorf("after the last: %v", err)
		}
	}
	_, err := s.Train(t.Context(), Order{Batch: 8})
	testenv.WantError(t, err, "a batch is 8 rows, but there are only 7")
	_, err = s.Train(t.Context(), Order{})
	testenv.WantError(t, err, "batches of 0")
}

func TestAWholeSetInOrderRepeats(t *testing.T) {
	for order, repeats := range map[*Order]bool{{Batch: 3, Start: 4}: true, {Batch: 3, Start: 4, Shuffle: true}: false, {Batch: 2, Start: 4}: false} {
		b := start(t, counting(t, 3).Train, *order)
		for n := range 3 {
			if batch, err := b.Next(); err != nil || batch.Step != 4+n || batch.Epoch != 4+n || batch.Repeated != (repeats && n > 0) {
				t.Errorf("%+v: batch %d is %+v, %v", *order, n, batch, err)
			}
		}
	}
}

// Checkpoints of every release rely on this order.
func TestShuffleIsFixed(t *testing.T) {
	got, _ := take(t, start(t, counting(t, 6).Train, Order{Batch: 6, Shuffle: true, Seed: 1}), 2)
	if fmt.Sprint(got) != "[6 1 3 5 2 4 4 5 6 1 3 2]" {
		t.Errorf("got %v", got)
	}
}

func TestBatchDependsOnlyOnSeedAndStep(t *testing.T) {
	const size, steps = 5, 12
	s, order := counting(t, 20), Order{Batch: size, Shuffle: true, Seed: 7}
	whole, _ := take(t, start(t, s.Train, order), steps)
	for epoch := range slices.Chunk(whole, s.Len()) {
		if len(slices.Compact(slices.Sorted(slices.Values(epoch)))) != s.Len() || slices.IsSorted(epoch) {
			t.Errorf("an epoch is %v", epoch)
		}
	}
	order.Part = &Part{2, 5}
	for order.Start = range steps {
		if got, _ := take(t, start(t, s.Train, order), 1); !slices.Equal(got, whole[order.Start*size:][2:5]) {
			t.Errorf("step %d resumes with %v", order.Start, got)
		}
	}
	if other, _ := take(t, start(t, s.Train, Order{Batch: size, Shuffle: true, Seed: 8}), steps); slices.Equal(other, whole) {
		t.Error("the seed changes nothing")
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	b := start(t, counting(t, 20).Train, Order{Batch: 8, Shuffle: true})
	if n := testing.AllocsPerRun(1000, func() { _, _ = b.Next() }); n != 0 {
		t.Errorf("%v allocations a batch", n)
	}
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	b, err := counting(t, 4).Train(ctx, Order{Batch: 2})
	if err != nil {
		t.Fatal(err)
	}
	take(t, b, 5)
	cancel()
	for range 2 {
		if _, err := b.Next(); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		b.Close()
	}
}

func BenchmarkPictureBatches(b *testing.B) {
	source := inMemory(make([]uint8, 10000*784), 10000, 784)
	source.Scale = []float64{1.0 / 255}
	batches := start(b, open(b, nil, Input{"x", []int{1, 28, 28}, ir.F32, source}).Train, Order{Batch: 64, Shuffle: true})
	for b.Loop() {
		if _, err := batches.Next(); err != nil {
			b.Fatal(err)
		}
	}
}
