package distribute

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/ir"
)

// Whole numbers keep every sum here exact, in any order.

func TestSynchronousModesApplyTheSum(t *testing.T) {
	onRanks(t, 3, func(g *Group) {
		for _, mode := range []string{AllReduce, Tree, Sharded} {
			for _, length := range []int{1, 100_003} { // With one element, some shards are empty.
				stepOnce(t, g, mode, ir.F32, length)
				stepOnce(t, g, mode, ir.F64, length)
			}
		}
	})
}

func stepOnce(t *testing.T, g *Group, mode string, dtype ir.DType, length int) {
	const common = 2
	sums, params := array.New(dtype, common+length), array.New(dtype, length)
	for i := range sums.Len() {
		sums.Set(i, float64(i*(g.Rank+1)))
	}
	sync := g.NewSync(mode, Arrays{Sums: sums, Common: common, Params: params.Data})
	for _, bucket := range Buckets(sums.Len(), dtype.Size(), []int{common, common + length/3}) {
		sync.Offer(bucket)
	}
	ok(t, sync.Collect())
	own := Whole(params)
	if mode == Sharded {
		own = Shard(length, g.Rank, g.Size)
	} else if mode == Tree && !g.Root() {
		own = Span{}
	}
	copy(own.Of(params).Data, Span{common + own.Lo, common + own.Hi}.Of(sums).Data)
	ok(t, sync.Publish())
	for i, got := range append(sums.Floats()[:common], params.Floats()...) {
		if got != float64(6*i) {
			t.Fatalf("%s of %d %s: element %d is %v on rank %d", mode, length, dtype, i, got, g.Rank)
		}
	}
}

func TestBucketsCoverTheArrayBackwards(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		starts, length := []int{}, random.IntN(64)
		for range 1 + random.IntN(30) {
			starts, length = append(starts, length), length+1+random.IntN(1<<random.IntN(22))
		}
		end := length
		for _, bucket := range Buckets(length, 4, starts) {
			if bucket.Hi != end || bucket.Len() < 1 || bucket.Lo > 0 && (!slices.Contains(starts, bucket.Lo) || 4*bucket.Len() < smallestBucket) {
				t.Fatalf("bucket %v after %d, with tensors at %v", bucket, end, starts)
			}
			end = bucket.Lo
		}
		if end != 0 {
			t.Fatalf("the buckets stop at %d", end)
		}
	}
}

func TestAsyncLosesAndRepeatsNoDelta(t *testing.T) {
	onRanks(t, 3, func(g *Group) {
		for _, length := range []int{2, 300_001} {
			weights, random := make([]float32, length), rand.New(rand.NewPCG(uint64(g.Rank), 0))
			a := g.NewAsync(array.Of(weights, length))
			for round := 1; round <= 2; round++ {
				for range 10 * (g.Rank + 1) {
					for i := range weights {
						weights[i] += float32(i%7 + g.Rank)
					}
					ok(t, a.Exchange())
					time.Sleep(time.Duration(random.IntN(1000)) * time.Microsecond)
				}
				ok(t, a.Drain(false))
				for i, got := range weights {
					if want := float32(round * (60*(i%7) + 80)); got != want {
						t.Fatalf("round %d: element %d of %d is %v on rank %d, want %v", round, i, length, got, g.Rank, want)
					}
				}
			}
		}
	})
}

func TestAsyncSpreadsDeltasAndStopsWithNoBarrier(t *testing.T) {
	onRanks(t, 2, func(g *Group) {
		weights := make([]float64, 2)
		a := g.NewAsync(array.Of(weights, 2))
		weights[0], weights[1] = float64(1+g.Rank), float64(1+g.Rank)
		// Rank 0 goes on until it has the other's progress in both chunks, and rank 1 until it hears of that.
		for g.Root() && !slices.Equal(weights, []float64{3, 3}) || !g.Root() && !a.Stopping {
			ok(t, a.Exchange())
		}
		if ok(t, a.Drain(g.Root())); !slices.Equal(weights, []float64{3, 3}) {
			t.Errorf("rank %d ends with %v", g.Rank, weights)
		}
	})
}

func TestReplicasTradeWithSharedValues(t *testing.T) {
	shared, first, second := []float32{1, 1, 1}, []float32{1, 1, 1}, []float32{1, 1, 1}
	a, b := NewReplica(array.Of(first, 3)), NewReplica(array.Of(second, 3))
	first[0], second[0], second[2] = 3, 11, 0
	for _, r := range []*Replica{a, b, a, b} {
		r.Trade(array.Of(shared, 3))
	}
	for _, got := range [][]float32{shared, first, second} {
		if !slices.Equal(got, []float32{13, 1, 0}) {
			t.Errorf("got %v", got)
		}
	}
}
